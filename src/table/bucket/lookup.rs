//! Changing a bucket in place.

use super::records::read_value;
use super::tags::tag;
use super::{Bucket, Name, Records, Shape, Size, Slots};
use crate::Member;
use crate::position::Position;
use crate::sync::AtomicU64;
use crate::sync::Ordering::{Relaxed, Release};
use crate::tuning::BUCKET_INLINE_LEN;

/// Where a name is, or would go.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    bucket: Bucket<'a>,
    /// The name's slot, which is filled, or else [`ABSENT`] plus its tag. One word stays in a register.
    place: usize,
}

const ABSENT: usize = 1 << u8::BITS;

impl<'a> Records<'a> {
    /// Finds `name` among these, which are its [`candidates`](Self::candidates).
    #[inline(always)]
    pub fn look_up(self, position: Position, name: &[u8]) -> Lookup<'a> {
        let bucket = self.bucket();
        match self.slot_of(name).map(|slot| (bucket, slot)).or_else(|| bucket.find_in_parts(name)) {
            Some((bucket, place)) => Lookup { bucket, place },
            None => bucket.absent(position),
        }
    }
}

impl<'a> Bucket<'a> {
    #[inline]
    fn absent(self, position: Position) -> Lookup<'a> {
        Lookup { bucket: self, place: ABSENT + usize::from(tag(position, self.span().depth)) }
    }

    #[inline(always)]
    pub fn find(self, position: Position, name: &[u8]) -> Lookup<'a> {
        self.records().candidates(position).look_up(position, name)
    }

    /// As `find`, for a caller that knows whether the name is there. That seldom needs more than the header.
    #[inline]
    pub fn find_known(self, position: Position, name: &[u8], is_there: bool) -> Lookup<'a> {
        if !is_there {
            return self.absent(position);
        }
        let candidates = self.records().candidates(position);
        match candidates.slots().only() {
            Some(place) => Lookup { bucket: self, place },
            None => candidates.look_up(position, name),
        }
    }

    #[inline]
    pub fn room(self) -> Room {
        let header = self.header();
        Room {
            live: self.records().len(),
            filled: Size::from_bits(header.filled.load(Relaxed)),
            capacity: self.capacity(),
            shape: header.shape,
        }
    }
}

impl<'a> Lookup<'a> {
    #[inline]
    pub fn bucket(self) -> Bucket<'a> {
        self.bucket
    }

    /// Another reference to the name, if it is still there and lives outside its bucket.
    #[cold]
    pub fn long_name(self) -> Option<Member> {
        let records = self.bucket.records();
        match records.stored_name(self.slot().filter(|&slot| records.slots().contains(slot))?) {
            // SAFETY: a long name leaves only with its bucket.
            Name::Long(long) => Some(unsafe { long.share() }),
            Name::Inline(_) => None,
        }
    }

    #[inline]
    fn slot(self) -> Option<usize> {
        (self.place < ABSENT).then_some(self.place)
    }

    #[inline]
    fn value_cell(self) -> Option<&'a AtomicU64> {
        // SAFETY: the slot was found among the filled ones.
        self.slot().map(|slot| unsafe { &*self.bucket.values().add(slot) })
    }

    #[inline]
    pub fn value(self) -> Option<u64> {
        self.value_cell().map(read_value)
    }

    /// Whether setting `value` only overwrites another, for which there is always room.
    #[inline]
    pub fn is_overwritten_by(self, value: Option<u64>) -> bool {
        self.slot().is_some() && value.is_some()
    }

    /// Sets the name's value, or removes the name.
    ///
    /// # Safety
    /// The bucket's [`Room`] took this edit, and since then the bucket has had no other writer, and has none now.
    #[inline]
    pub unsafe fn write(self, name: &[u8], value: Option<u64>) {
        match (self.value_cell(), value) {
            // Release pairs with `read_value`.
            (Some(cell), Some(value)) => cell.store(value, Release),
            // SAFETY: the caller's promise.
            _ => unsafe { self.add_or_remove(name, value) },
        }
    }

    /// # Safety
    /// As for `write`.
    unsafe fn add_or_remove(self, name: &[u8], value: Option<u64>) {
        let header = self.bucket.header();
        // The Release stores pair with `Bucket::records`.
        let live = Slots(header.live.load(Relaxed));
        if let Some(slot) = self.slot() {
            header.live.store((live - Slots::one(slot)).0, Release);
        } else if let Some(value) = value {
            let filled = Size::from_bits(header.filled.load(Relaxed));
            let tags = &header.tags[filled.len() / 8];
            tags.store(tags.load(Relaxed) | ((self.place - ABSENT) as u64) << (8 * (filled.len() % 8)), Relaxed);
            // SAFETY: the caller's promise.
            let after = unsafe { self.bucket.fill(filled, Name::Inline(name), value) };
            header.filled.store(after.to_bits(), Relaxed);
            header.live.store((live | Slots::one(filled.len())).0, Release);
        }
    }
}

/// How many more records a bucket can gain or lose in place.
pub struct Room {
    live: usize,
    filled: Size,
    capacity: Size,
    shape: Shape,
}

impl Room {
    /// Counts one name that is added or removed, and tells whether that can be done in place.
    #[inline]
    pub fn take(&mut self, name: &[u8], is_added: bool) -> bool {
        // The table's reference to a long name is taken and given up by a plan.
        if name.len() > BUCKET_INLINE_LEN {
            return false;
        }
        if is_added {
            (self.live, self.filled) = (self.live + 1, self.filled.with(Name::Inline(name)));
            self.filled.is_within(self.capacity) && self.shape.with(Name::Inline(name)) == self.shape
        } else {
            // A bucket that is half empty is copied, which gives its memory back and lets it merge.
            self.live = self.live.saturating_sub(1);
            2 * self.live >= self.capacity.len()
        }
    }
}
