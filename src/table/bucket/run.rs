//! Reading many neighbouring records at once, for scans.

use super::read_value;
use crate::Members;
use crate::sync::AtomicU64;

/// Neighbouring records whose keys are all inline.
pub struct Run<'a> {
    /// End to end.
    pub keys: &'a [u8],
    /// Either every key has this length, or `ends` has their ends, counted from `start` before `keys`.
    pub(super) key_len: Option<usize>,
    pub(super) start: usize,
    pub(super) ends: &'a [u16],
    pub(super) values: &'a [AtomicU64],
}

impl Run<'_> {
    #[inline]
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Where a record's key ends in `keys`.
    #[inline]
    pub fn end(&self, index: usize) -> usize {
        self.key_len.map_or_else(|| usize::from(self.ends[index]) - self.start, |key_len| (index + 1) * key_len)
    }

    #[inline]
    pub fn value(&self, index: usize) -> u64 {
        read_value(&self.values[index])
    }

    /// Appends the records, with their values as scores.
    #[inline]
    pub fn append_to(&self, list: &mut Members) {
        let scores = self.values.iter().map(|value| f64::from_bits(read_value(value)));
        match (self.key_len, self.start) {
            (Some(key_len), _) => {
                list.push_run(self.keys, (1..self.len() + 1).map(move |count| count * key_len).zip(scores))
            }
            (None, start) => {
                list.push_run(self.keys, self.ends.iter().map(move |&end| usize::from(end) - start).zip(scores))
            }
        }
    }

    /// How many records end at or before `offset`, which lies within `keys`.
    #[inline]
    pub fn count_ending_by(&self, offset: usize) -> usize {
        match self.key_len {
            Some(key_len) => offset / key_len,
            None => self.ends.partition_point(|&end| usize::from(end) <= self.start + offset),
        }
    }
}
