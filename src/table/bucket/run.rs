//! Reading many of a bucket's records at once, for scans.

use super::records::read_value;
use super::{Records, Slots};
use crate::Members;
use crate::sync::AtomicU64;

/// Records whose names are all inline.
pub struct Run<'a> {
    pub slots: Slots,
    /// End to end, with those of the other slots among them.
    pub names: &'a [u8],
    /// Either every name has this length, or `ends` has their ends.
    name_len: Option<usize>,
    ends: &'a [u16],
    values: &'a [AtomicU64],
}

impl<'a> Records<'a> {
    /// The records for reading in bulk, unless some name is long.
    #[inline]
    pub fn run(self) -> Option<Run<'a>> {
        (!self.bucket().header().has_long).then(|| Run {
            slots: self.slots(),
            names: self.names(),
            name_len: self.bucket().shape().name_len(),
            ends: self.ends(),
            values: self.values(),
        })
    }
}

impl Run<'_> {
    /// Where the name of `slot`, which may be one past the last, starts in `names`.
    #[inline]
    pub fn start(&self, slot: usize) -> usize {
        self.name_len.map_or_else(|| start_after(self.ends, slot), |name_len| slot * name_len)
    }

    #[inline]
    pub fn mean_name_len(&self) -> usize {
        self.names.len() / self.values.len().max(1)
    }

    /// The slot whose name has the byte at `offset` of `names`.
    #[inline]
    pub fn slot_at(&self, offset: usize) -> usize {
        match self.name_len {
            Some(name_len) => offset / name_len,
            None => self.ends.partition_point(|&end| usize::from(end) <= offset),
        }
    }

    #[inline]
    pub fn score(&self, slot: usize) -> f64 {
        f64::from_bits(read_value(&self.values[slot]))
    }

    /// Appends the records, with their values as scores.
    #[inline]
    pub fn append_to(&self, list: &mut Members) {
        let Some(slots) = self.slots.runs().next() else { return };
        let later = self.slots.starting_at(slots.end);
        let start = self.start(slots.start);
        let names = &self.names[start..self.start(slots.end)];
        let scores = self.values[slots.clone()].iter().map(|value| f64::from_bits(read_value(value)));
        match self.name_len {
            Some(name_len) => list.push_run(names, (1..slots.len() + 1).map(move |count| count * name_len).zip(scores)),
            None => list.push_run(names, self.ends[slots].iter().map(move |&end| usize::from(end) - start).zip(scores)),
        }
        if !later.is_empty() {
            let place = |slot| self.start(slot)..self.start(slot + 1);
            list.push_picked(self.names, later.map(|slot| (place(slot), self.score(slot))));
        }
    }
}

#[inline]
fn start_after(ends: &[u16], slot: usize) -> usize {
    ends.get(slot.wrapping_sub(1)).map_or(0, |&end| end.into())
}
