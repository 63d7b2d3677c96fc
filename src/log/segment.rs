//! A stretch of the log, in memory or mapped from a file.
//!
//! A header is an atomic word. A body belongs to the thread that claimed its
//! header until the record is decided, and never changes afterwards.
#![allow(unsafe_code)]

use std::fs::File;
use std::ptr::{self, NonNull};

use crossbeam_utils::CachePadded;
use memmap2::MmapRaw;

use super::frame::{HEADER_BYTES, Header, Offset, Status, span_of};
use crate::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{AtomicPtr, AtomicU64, fence_after_update};

enum Memory {
    Heap(#[expect(dead_code, reason = "held for its destructor")] Vec<u64>),
    Mapped(#[expect(dead_code, reason = "held for its destructor")] MmapRaw),
}

pub struct Segment {
    pub start: Offset,
    pub end: Offset,
    base: NonNull<u8>,
    /// Null until a successor has been made.
    pub(super) next: AtomicPtr<Segment>,
    /// The start of some recent record, or the end of the last. Release and Acquire keep the records before it in sight.
    hint: CachePadded<AtomicU64>,
    /// `None` in a log without a disk, and where the disk had no room.
    pub file: Option<File>,
    memory: Memory,
    /// A model's atomics cannot lie in plain memory.
    #[cfg(zstore_loom)]
    headers: Vec<AtomicU64>,
}

// SAFETY: see the module's comment.
unsafe impl Send for Segment {}
// SAFETY: as for `Send`.
unsafe impl Sync for Segment {}

impl Segment {
    pub fn on_heap(start: Offset, len: usize, file: Option<File>) -> Self {
        let mut words = vec![0u64; len / HEADER_BYTES];
        Segment::new(start, len, words.as_mut_ptr().cast(), Memory::Heap(words), file)
    }

    /// The file's blocks are allocated, so that no store to the mapping can fault.
    pub fn mapped(start: Offset, file: File) -> std::io::Result<Self> {
        let map = MmapRaw::map_raw(&file)?;
        Ok(Segment::new(start, map.len(), map.as_mut_ptr(), Memory::Mapped(map), Some(file)))
    }

    fn new(start: Offset, len: usize, base: *mut u8, memory: Memory, file: Option<File>) -> Self {
        Segment {
            start,
            end: start + len as u64,
            base: NonNull::new(base).expect("a segment has memory"),
            next: AtomicPtr::new(ptr::null_mut()),
            hint: CachePadded::new(AtomicU64::new(start)),
            file,
            memory,
            #[cfg(zstore_loom)]
            headers: (0..len / HEADER_BYTES).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    pub fn is_mapped(&self) -> bool {
        matches!(self.memory, Memory::Mapped(_))
    }

    /// Each `offset` below is where a record starts, or where the last one ends.
    #[inline]
    fn word(&self, offset: Offset) -> &AtomicU64 {
        assert!((self.start..self.end).contains(&offset));
        let index = (offset - self.start) as usize / HEADER_BYTES;
        #[cfg(zstore_loom)]
        return &self.headers[index];
        // SAFETY: the word is within the segment and aligned, and no body covers it.
        #[cfg(not(zstore_loom))]
        unsafe {
            self.base.cast().add(index).as_ref()
        }
    }

    #[inline]
    fn body(&self, offset: Offset) -> *mut u8 {
        self.base.as_ptr().wrapping_add((offset - self.start) as usize + HEADER_BYTES)
    }

    #[inline]
    pub fn header(&self, offset: Offset) -> Header {
        // It pairs with `decide`, which publishes the body.
        Header(u64::from_le(self.word(offset).load(SeqCst)))
    }

    /// Where the next record would go, or `None` if the segment has ended.
    pub fn first_unclaimed(&self) -> Option<Offset> {
        let mut offset = self.hint.load(Acquire);
        loop {
            match self.header(offset) {
                Header::UNCLAIMED => return Some(offset),
                header if header.is(Status::End) => return None,
                header => offset += header.span() as u64,
            }
        }
    }

    /// Puts `header` at `offset`, or returns the one that is there.
    #[inline]
    pub fn try_claim(&self, offset: Offset, header: Header) -> Result<(), Header> {
        // SeqCst: the order of claims is the order of the log.
        let claimed = self.word(offset).compare_exchange(0, header.0.to_le(), SeqCst, SeqCst);
        fence_after_update();
        claimed.map(drop).map_err(|other| Header(u64::from_le(other)))
    }

    /// The header that ends the segment at `offset`.
    pub fn end_at(&self, offset: Offset) -> Header {
        Header::end((self.end - offset) as usize - HEADER_BYTES, offset)
    }

    /// Whether a record at `offset` would leave room for the header that ends the segment.
    #[inline]
    pub fn has_room(&self, offset: Offset, body_len: usize) -> bool {
        offset + (span_of(body_len) as u64) < self.end
    }

    /// Adds a tentative record, unless the segment has ended or has to end now.
    #[inline]
    pub fn append(&self, body: &[u8], body_hash: u64) -> Option<Offset> {
        let mut offset = self.hint.load(Acquire);
        loop {
            let fits = self.has_room(offset, body.len());
            let header =
                if fits { Header::new(Status::Tentative, body.len(), body_hash, offset) } else { self.end_at(offset) };
            match self.try_claim(offset, header) {
                Ok(()) if fits => break,
                Err(other) if !other.is(Status::End) => offset += other.span() as u64,
                _ => return None,
            }
        }
        self.hint.store(offset + span_of(body.len()) as u64, Release);
        // SAFETY: the claim has made these bytes ours.
        unsafe { self.body(offset).copy_from_nonoverlapping(body.as_ptr(), body.len()) };
        Some(offset)
    }

    /// Anybody may commit a record, because only one that has won its race is ever seen. Only its writer cancels one.
    #[inline]
    pub fn decide(&self, offset: Offset, status: Status) {
        let word = self.word(offset);
        // SeqCst: a follower that goes to sleep sees this, or we see that it sleeps.
        word.swap(Header(u64::from_le(word.load(Relaxed))).with_status(status).0.to_le(), SeqCst);
        fence_after_update();
    }

    /// Appends the record at `offset` as a file has it, with zeros for a body that may be incomplete.
    pub fn copy_record(&self, offset: Offset, out: &mut Vec<u8>) -> Header {
        let header = self.header(offset);
        out.extend(header.0.to_le_bytes());
        let len = header.span() - HEADER_BYTES;
        if header.is(Status::Tentative) {
            out.resize(out.len() + len, 0);
        } else if !header.is(Status::End) && self.has_room(offset, len) {
            // SAFETY: the body of a decided record is complete, and no longer changes.
            out.extend_from_slice(unsafe { std::slice::from_raw_parts(self.body(offset), len) });
        }
        header
    }
}
