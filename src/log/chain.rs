//! The segments of a log, from the oldest that is still needed to those made in advance.
#![allow(unsafe_code)]

use std::ptr;

use super::frame::{Header, Offset, Status};
use super::segment::Segment;
use crate::reclaim::{Garbage, Guard};
use crate::sync::Ordering::{AcqRel, Acquire, SeqCst};
use crate::sync::{AtomicPtr, AtomicU64};
use crate::tuning::HEAVY_GARBAGE_BYTES;

// Acquire loads pair with the exchanges, which publish segments.
pub struct Chain {
    /// The segment that records go into, or one that has just ended.
    tail: AtomicPtr<Segment>,
    oldest: AtomicPtr<Segment>,
    /// The *decided point*: every record before it is committed or cancelled.
    decided: AtomicU64,
}

impl Chain {
    pub fn new(first: Segment) -> Self {
        let (decided, first) = (AtomicU64::new(first.start), Box::into_raw(Box::new(first)));
        Chain { tail: AtomicPtr::new(first), oldest: AtomicPtr::new(first), decided }
    }

    #[inline]
    fn load<'g>(&'g self, link: &AtomicPtr<Segment>, _: &'g Guard) -> Option<&'g Segment> {
        // SAFETY: segments are retired oldest first, and only once neither end leads to them.
        unsafe { link.load(Acquire).as_ref() }
    }

    #[inline]
    pub fn tail<'g>(&'g self, guard: &'g Guard) -> &'g Segment {
        self.load(&self.tail, guard).expect("there is a segment")
    }

    pub fn oldest<'g>(&'g self, guard: &'g Guard) -> &'g Segment {
        self.load(&self.oldest, guard).expect("there is a segment")
    }

    pub fn after<'g>(&'g self, segment: &'g Segment, guard: &'g Guard) -> Option<&'g Segment> {
        self.load(&segment.next, guard)
    }

    /// `None` if the offset has been trimmed away, or its segment is yet to be made.
    #[inline]
    pub fn segment_at<'g>(&'g self, offset: Offset, guard: &'g Guard) -> Option<&'g Segment> {
        let tail = self.tail(guard);
        let mut segment = if offset >= tail.start { tail } else { self.oldest(guard) };
        while offset >= segment.end {
            segment = self.after(segment, guard)?;
        }
        (offset >= segment.start).then_some(segment)
    }

    /// Makes `new` the successor of `segment`, unless it has one by now, and returns the successor.
    pub fn extend<'g>(&'g self, segment: &'g Segment, new: Segment, guard: &'g Guard) -> &'g Segment {
        let new = Box::into_raw(Box::new(new));
        if segment.next.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire).is_err() {
            // SAFETY: nobody else has seen it.
            drop(unsafe { Box::from_raw(new) });
        }
        self.after(segment, guard).expect("it has a successor now")
    }

    /// Moves the tail on from a segment that has ended, and that has a successor.
    pub fn leave(&self, ended: &Segment) {
        let _ = self.tail.compare_exchange(ptr::from_ref(ended).cast_mut(), ended.next.load(Acquire), SeqCst, Acquire);
    }

    /// An offset after every record that has been claimed.
    pub fn end(&self, guard: &Guard) -> Offset {
        let mut segment = self.tail(guard);
        loop {
            match (segment.first_unclaimed(), self.after(segment, guard)) {
                (Some(offset), _) => return offset,
                (None, Some(next)) => segment = next,
                (None, None) => return segment.end,
            }
        }
    }

    /// Moves the decided point on, over about a segment at most, and returns it and whether it could go further.
    pub fn advance_decided(&self, guard: &Guard) -> (Offset, bool) {
        let mut offset = self.decided.load(Acquire);
        let Some(segment) = self.segment_at(offset, guard) else {
            return (offset, offset < self.decided.load(Acquire));
        };
        // Pages that the disk refused may come back as zeros, and must not stop the log for good.
        let has_ended = segment.start < self.tail(guard).start;
        while offset < segment.end {
            offset = match segment.header(offset) {
                Header::UNCLAIMED if has_ended => segment.end,
                header if header == Header::UNCLAIMED || header.is(Status::Tentative) => break,
                header => offset + header.span() as u64,
            };
        }
        (self.decided.fetch_max(offset, AcqRel).max(offset), offset >= segment.end)
    }

    /// Retires the segments that end by `offset`, which is decided. One thread at a time may call it.
    pub fn trim(&self, offset: Offset, guard: &Guard) {
        while let oldest = self.oldest(guard)
            && oldest.end <= offset
            && self.after(oldest, guard).is_some()
        {
            self.leave(oldest);
            let bytes = if oldest.is_mapped() { HEAVY_GARBAGE_BYTES } else { (oldest.end - oldest.start) as usize };
            // SAFETY: `extend` boxed it, and neither end leads to it any more.
            unsafe {
                unsafe fn free(segment: *mut ()) {
                    // SAFETY: as above.
                    drop(unsafe { Box::from_raw(segment.cast::<Segment>()) });
                }
                guard.retire(Garbage::new(self.oldest.swap(oldest.next.load(Acquire), SeqCst).cast(), free), bytes);
            }
        }
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        let mut segment = self.oldest.load(Acquire);
        while !segment.is_null() {
            // SAFETY: the chain owns its segments, and nobody else can reach it.
            segment = unsafe { Box::from_raw(segment) }.next.load(Acquire);
        }
    }
}
