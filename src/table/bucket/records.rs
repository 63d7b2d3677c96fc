//! Reading a bucket: finding a name, and picking records by position.

use std::slice;

use arrayvec::ArrayVec;

use super::slots::MOST_SLOTS;
use super::tags::{Border, TAGS_PER_VECTOR, tag};
use super::{Bucket, LONG, LongName, Name, Record, Size, Slots};
use crate::member::same_bytes;
use crate::position::{Position, Positions};
use crate::sync::Ordering::Acquire;
use crate::sync::{AtomicU64, prefetch, prefetch_bytes};

/// Some of the records that a bucket had at one instant. Their values may be later ones.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    bucket: Bucket<'a>,
    slots: Slots,
    /// All that were live. Every slot up to the last of them had been filled by that instant.
    live: Slots,
}

impl<'a> Bucket<'a> {
    #[inline]
    pub fn records(self) -> Records<'a> {
        // Acquire pairs with `Lookup::write`: who sees a record come or go also finds its commit in the chain.
        let slots = Slots(self.header().live.load(Acquire));
        Records { bucket: self, slots, live: slots }
    }
}

impl<'a> Records<'a> {
    #[inline]
    pub fn bucket(self) -> Bucket<'a> {
        self.bucket
    }

    #[inline]
    pub fn slots(self) -> Slots {
        self.slots
    }

    #[inline]
    pub fn len(self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.slots.is_empty()
    }

    pub fn size(self) -> Size {
        let gaps = Slots::first(self.readable()) - self.slots;
        let unused: usize = gaps.map(|slot| self.start(slot + 1) - self.start(slot)).sum();
        Size::new(self.len(), self.names().len() - unused)
    }

    #[inline]
    pub fn without(self, slots: Slots) -> Self {
        Records { slots: self.slots - slots, ..self }
    }

    #[inline]
    pub fn within(self, slots: Slots) -> Self {
        Records { slots: self.slots & slots, ..self }
    }

    #[inline]
    fn readable(self) -> usize {
        self.live.extent().end
    }

    /// Empty if all names have one length.
    #[inline]
    pub(super) fn ends(self) -> &'a [u16] {
        let len = if self.bucket.shape().name_len().is_some() { 0 } else { self.readable() };
        // SAFETY: these slots were filled before we loaded `live`, and never change.
        unsafe { slice::from_raw_parts(self.bucket.ends(), len) }
    }

    #[inline]
    pub(super) fn values(self) -> &'a [AtomicU64] {
        // SAFETY: these slots were filled before we loaded `live`.
        unsafe { slice::from_raw_parts(self.bucket.values(), self.readable()) }
    }

    #[inline]
    pub(super) fn names(self) -> &'a [u8] {
        // SAFETY: as for `ends`.
        unsafe { slice::from_raw_parts(self.bucket.names(), self.start(self.readable())) }
    }

    #[inline]
    pub(super) fn flagged_end(self, slot: usize) -> u16 {
        self.bucket.shape().name_len().map_or_else(|| self.ends()[slot], |name_len| ((slot + 1) * name_len) as u16)
    }

    /// Where the name of `slot`, which may be one past the last, starts among the names.
    #[inline]
    pub(super) fn start(self, slot: usize) -> usize {
        match self.bucket.shape().name_len() {
            Some(name_len) => slot * name_len,
            None => self.ends()[..slot].last().map_or(0, |end| usize::from(end & !LONG)),
        }
    }

    #[inline(always)]
    pub fn stored_name(self, slot: usize) -> Name<'a> {
        assert!(self.live.contains(slot));
        let (names, ends) = (self.bucket.names(), self.bucket.ends());
        // SAFETY: a live slot and those before it are filled, with a `LongName` wherever `LONG` is set.
        unsafe {
            if let Some(name_len) = self.bucket.shape().name_len() {
                return Name::Inline(slice::from_raw_parts(names.add(slot * name_len), name_len));
            }
            let start = if slot == 0 { 0 } else { usize::from(ends.add(slot - 1).read() & !LONG) };
            match ends.add(slot).read() {
                end if end & LONG == 0 => {
                    Name::Inline(slice::from_raw_parts(names.add(start), usize::from(end) - start))
                }
                _ => Name::Long(names.add(start).cast::<LongName>().read_unaligned()),
            }
        }
    }

    #[inline(always)]
    pub fn name(self, slot: usize) -> &'a [u8] {
        match self.stored_name(slot) {
            Name::Inline(bytes) => bytes,
            // SAFETY: a long name leaves only with its bucket, so the table's reference outlives `'a`.
            Name::Long(long) => unsafe { long.bytes() },
        }
    }

    #[inline]
    pub fn value(self, slot: usize) -> u64 {
        read_value(&self.values()[slot])
    }

    #[inline]
    pub fn position(self, slot: usize, positions: &Positions) -> Position {
        match self.stored_name(slot) {
            Name::Inline(bytes) => positions.of(bytes),
            Name::Long(long) => long.position,
        }
    }

    /// Each name and its value.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], u64)> + Clone {
        self.slots.map(move |slot| (self.name(slot), self.value(slot)))
    }

    pub fn to_records(self, positions: &Positions) -> impl Iterator<Item = Record<'a>> {
        self.slots.map(move |slot| Record {
            position: self.position(slot, positions),
            name: self.stored_name(slot),
            value: self.value(slot),
        })
    }

    pub fn long_names(self) -> impl Iterator<Item = LongName> + 'a {
        let slots = if self.bucket.header().has_long { self.slots } else { Slots::default() };
        slots.filter_map(move |slot| match self.stored_name(slot) {
            Name::Inline(_) => None,
            Name::Long(long) => Some(long),
        })
    }

    /// Those whose tag is that of `position`.
    #[inline(always)]
    pub fn candidates(self, position: Position) -> Self {
        let tag = tag(position, self.bucket.span().depth);
        // The shards of a store with few names have small buckets.
        if self.slots.starting_at(TAGS_PER_VECTOR).is_empty() {
            return self.within(self.bucket.first_tags::<TAGS_PER_VECTOR>().equal_to(tag));
        }
        self.within(self.bucket.tags().equal_to(tag))
    }

    /// Compares `name` with each one's, so they had better be few.
    #[inline(always)]
    pub fn slot_of(self, name: &[u8]) -> Option<usize> {
        // `Iterator::find` would not be inlined.
        for slot in self.slots {
            prefetch(self.bucket.values().wrapping_add(slot));
            if same_bytes(self.name(slot), name) {
                return Some(slot);
            }
        }
        None
    }

    #[inline(always)]
    pub fn find(self, position: Position, name: &[u8]) -> Option<usize> {
        self.candidates(position).slot_of(name)
    }

    /// Fetches the first one's name and value.
    #[inline]
    pub fn prefetched(self) -> Self {
        if let Some(slot) = self.slots().next() {
            prefetch(self.bucket.values().wrapping_add(slot));
            prefetch_bytes(self.bucket.names().wrapping_add(self.start(slot)), 16);
        }
        self
    }

    /// Those that lie before `position`, which is in the bucket's span.
    #[inline]
    pub fn before(self, position: Position, positions: &Positions) -> Slots {
        let span = self.bucket.span();
        let (tags, tag) = (self.bucket.tags(), tag(position, span.depth));
        let below = self.slots & tags.below(tag);
        if position == span.first_with_tag(tag) {
            return below;
        }
        let tied = (self.slots & tags.equal_to(tag)).filter(|&slot| self.position(slot, positions) < position);
        tied.fold(below, |before, slot| before | Slots::one(slot))
    }

    /// The first `count` by position, and more if positions collide there. Also the roundest position that
    /// parts them from the rest, if there is one. `count` is at least 1, and fewer than all.
    #[inline]
    pub fn lowest(self, count: usize, positions: &Positions) -> (Slots, Option<Position>) {
        let (span, tags) = (self.bucket.span(), self.bucket.tags());
        let Border { tag, below, shortfall } = tags.border(self.slots, count);
        let Some(index) = shortfall.checked_sub(1) else {
            let last = span.first_with_tag(tags.highest_below(tag));
            return (below, Some(last.roundest_up_to(span.first_with_tag(tag))));
        };
        let tied = (self.slots & tags.equal_to(tag)).map(|slot| (self.position(slot, positions), slot));
        let mut tied: ArrayVec<_, MOST_SLOTS> = tied.collect();
        tied.sort_unstable();
        let last = tied[index].0;
        let (taken, left) = tied.split_at(tied.partition_point(|&(position, _)| position <= last));
        let taken = taken.iter().fold(below, |taken, &(_, slot)| taken | Slots::one(slot));
        let next = left.first().map(|&(position, _)| position);
        let next = next.or_else(|| (self.slots - taken).map(|slot| self.position(slot, positions)).min());
        (taken, next.map(|next| last.roundest_up_to(next)).or_else(|| span.last().successor()))
    }
}

#[inline]
pub(super) fn read_value(value: &AtomicU64) -> u64 {
    // Acquire pairs with `Lookup::write`: who sees a new value also finds its commit in the chain.
    value.load(Acquire)
}
