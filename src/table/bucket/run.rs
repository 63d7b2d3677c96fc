//! Reading many of a bucket's records at once, for scans.

use super::records::read_value;
use super::{Records, Slots};
use crate::Members;
use crate::sync::AtomicU64;

/// Records whose keys are all inline.
pub struct Run<'a> {
    pub slots: Slots,
    /// End to end, with those of the other slots among them.
    pub keys: &'a [u8],
    /// Either every key has this length, or `ends` has their ends.
    key_len: Option<usize>,
    ends: &'a [u16],
    values: &'a [AtomicU64],
}

impl<'a> Records<'a> {
    /// The records for reading in bulk, unless some key is long.
    #[inline]
    pub fn run(self) -> Option<Run<'a>> {
        (!self.bucket().header().has_long).then(|| Run {
            slots: self.slots(),
            keys: self.keys(),
            key_len: self.bucket().shape().key_len(),
            ends: self.ends(),
            values: self.values(),
        })
    }
}

impl Run<'_> {
    /// Where the key of `slot`, which may be one past the last, starts in `keys`.
    #[inline]
    pub fn start(&self, slot: usize) -> usize {
        self.key_len.map_or_else(|| start_after(self.ends, slot), |key_len| slot * key_len)
    }

    #[inline]
    pub fn mean_key_len(&self) -> usize {
        self.keys.len() / self.values.len().max(1)
    }

    /// The slot whose key has the byte at `offset` of `keys`.
    #[inline]
    pub fn slot_at(&self, offset: usize) -> usize {
        match self.key_len {
            Some(key_len) => offset / key_len,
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
        let keys = &self.keys[start..self.start(slots.end)];
        let scores = self.values[slots.clone()].iter().map(|value| f64::from_bits(read_value(value)));
        match self.key_len {
            Some(key_len) => list.push_run(keys, (1..slots.len() + 1).map(move |count| count * key_len).zip(scores)),
            None => list.push_run(keys, self.ends[slots].iter().map(move |&end| usize::from(end) - start).zip(scores)),
        }
        if !later.is_empty() {
            let place = |slot| self.start(slot)..self.start(slot + 1);
            list.push_picked(self.keys, later.map(|slot| (place(slot), self.score(slot))));
        }
    }
}

#[inline]
fn start_after(ends: &[u16], slot: usize) -> usize {
    ends.get(slot.wrapping_sub(1)).map_or(0, |&end| end.into())
}
