//! The list that commands return.

use std::cell::Cell;
use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;

use crate::Member;
use crate::tuning::{REUSES_MEMORY, SPARE_RESULT_BYTES};

/// An owned list of members with their scores, kept in two flat buffers.
///
/// ```
/// let members: zstore::Members = [("Ann", 1.0), ("Bob", 2.0)].into_iter().collect();
/// assert_eq!(members.last(), Some((&b"Bob"[..], 2.0)));
/// ```
#[derive(Clone, Default, PartialEq)]
pub struct Members {
    entries: Vec<Listed>,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
struct Listed {
    score: f64,
    /// Where the member ends in `bytes`, and the next one starts.
    end: usize,
}

std::thread_local! {
    /// The emptied buffers of the last list that this thread dropped. Allocating them costs a short read as much as the rest.
    static SPARE: Cell<(Vec<Listed>, Vec<u8>)> = const { Cell::new((Vec::new(), Vec::new())) };
}

pub(crate) fn release_spare() {
    let _ = SPARE.try_with(Cell::take);
}

impl Drop for Members {
    #[inline]
    fn drop(&mut self) {
        let bytes = self.entries.capacity() * size_of::<Listed>() + self.bytes.capacity();
        if REUSES_MEMORY && (1..=SPARE_RESULT_BYTES).contains(&bytes) {
            self.entries.clear();
            self.bytes.clear();
            let buffers = (std::mem::take(&mut self.entries), std::mem::take(&mut self.bytes));
            let _ = SPARE.try_with(|spare| spare.set(buffers));
        }
    }
}

impl Members {
    /// An empty list.
    pub const fn new() -> Self {
        Members { entries: Vec::new(), bytes: Vec::new() }
    }

    /// An empty list with room for `members` members of `bytes` bytes in all.
    #[inline]
    pub fn with_capacity(members: usize, bytes: usize) -> Self {
        Members { entries: Vec::with_capacity(members), bytes: Vec::with_capacity(bytes) }
    }

    /// Appends a member.
    #[inline]
    pub fn push(&mut self, member: &[u8], score: f64) {
        self.bytes.extend_from_slice(member);
        self.entries.push(Listed { score, end: self.bytes.len() });
    }

    /// Appends the `count` members that `entry` gives.
    #[inline(always)]
    pub(crate) fn push_members<'a>(&mut self, count: usize, entry: impl Fn(usize) -> (&'a Member, f64)) {
        // Making room first lets the loop keep its place in registers.
        let (first, mut end) = (self.entries.len(), self.bytes.len());
        self.entries.resize(first + count, Listed { score: 0.0, end });
        self.bytes.resize(end + count * size_of::<Member>(), 0);
        for (index, slot) in self.entries[first..].iter_mut().enumerate() {
            let (member, score) = entry(index);
            match member.padded() {
                Some(padded) => *self.bytes[end..].first_chunk_mut().expect("there is room") = *padded,
                None => {
                    self.bytes.resize(self.bytes.len() + member.len(), 0);
                    self.bytes[end..][..member.len()].copy_from_slice(member);
                }
            }
            end += member.len();
            *slot = Listed { score, end };
        }
        self.bytes.truncate(end);
    }

    /// Appends members that lie end to end in `bytes`, given each one's end there and its score.
    #[inline]
    pub(crate) fn push_run(&mut self, bytes: &[u8], ends_and_scores: impl Iterator<Item = (usize, f64)>) {
        let base = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.entries.extend(ends_and_scores.map(|(end, score)| Listed { score, end: base + end }));
    }

    /// Appends the members that lie at some places of `bytes`.
    #[inline]
    pub(crate) fn push_picked(&mut self, bytes: &[u8], picked: impl Iterator<Item = (Range<usize>, f64)>) {
        for (place, score) in picked {
            let end = self.bytes.len() + place.len();
            // Copying a fixed length, and dropping the excess, is faster than a `memcpy` call.
            match bytes[place.start..].first_chunk::<16>().filter(|chunk| place.len() <= chunk.len()) {
                Some(chunk) => {
                    self.bytes.extend_from_slice(chunk);
                    self.bytes.truncate(end);
                }
                None => self.bytes.extend_from_slice(&bytes[place]),
            }
            self.entries.push(Listed { score, end });
        }
    }

    /// Makes room for an estimate of members and bytes, unless the list already has buffers.
    #[inline]
    pub(crate) fn reserve_with(&mut self, estimate: impl FnOnce() -> (usize, usize)) {
        if self.entries.capacity() == 0 {
            let (members, bytes) = estimate();
            (self.entries, self.bytes) = SPARE.try_with(Cell::take).unwrap_or_default();
            self.entries.reserve_exact(members);
            self.bytes.reserve_exact(bytes);
        }
    }

    pub(crate) fn total_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Keeps the first `len` members, and the buffers.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.entries.truncate(len);
        self.bytes.truncate(self.entries.last().map_or(0, |entry| entry.end));
    }

    /// The number of members.
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no members.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The members and their scores, in order.
    #[inline]
    pub fn iter(&self) -> MembersIter<'_> {
        MembersIter { entries: self.entries.iter(), bytes: &self.bytes, start: 0 }
    }

    /// The member at `index` and its score.
    #[inline]
    pub fn get(&self, index: usize) -> Option<(&[u8], f64)> {
        let entry = self.entries.get(index)?;
        let start = self.entries[..index].last().map_or(0, |before| before.end);
        Some((&self.bytes[start..entry.end], entry.score))
    }

    /// The first member and its score.
    pub fn first(&self) -> Option<(&[u8], f64)> {
        self.get(0)
    }

    /// The last member and its score.
    pub fn last(&self) -> Option<(&[u8], f64)> {
        self.iter().next_back()
    }

    /// A copy with one allocation per member.
    pub fn to_vec(&self) -> Vec<(Vec<u8>, f64)> {
        self.iter().map(|(member, score)| (member.to_vec(), score)).collect()
    }
}

impl<M: AsRef<[u8]>> FromIterator<(M, f64)> for Members {
    fn from_iter<I: IntoIterator<Item = (M, f64)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        let expected = pairs.size_hint().0.min(1024);
        let mut members = Members::with_capacity(expected, expected * 16);
        members.extend(pairs);
        members
    }
}

impl<M: AsRef<[u8]>> Extend<(M, f64)> for Members {
    fn extend<I: IntoIterator<Item = (M, f64)>>(&mut self, pairs: I) {
        pairs.into_iter().for_each(|(member, score)| self.push(member.as_ref(), score));
    }
}

impl IntoIterator for Members {
    type Item = (Member, f64);
    type IntoIter = MembersIntoIter;

    #[inline]
    fn into_iter(self) -> MembersIntoIter {
        MembersIntoIter { left: 0..self.len(), members: self }
    }
}

impl<'a> IntoIterator for &'a Members {
    type Item = (&'a [u8], f64);
    type IntoIter = MembersIter<'a>;

    #[inline]
    fn into_iter(self) -> MembersIter<'a> {
        self.iter()
    }
}

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(member, score)| (Member::from(member), score))).finish()
    }
}

/// The iterator of [`Members`].
#[derive(Clone)]
pub struct MembersIter<'a> {
    entries: std::slice::Iter<'a, Listed>,
    bytes: &'a [u8],
    start: usize,
}

impl<'a> Iterator for MembersIter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.entries.next()?;
        let start = std::mem::replace(&mut self.start, entry.end);
        Some((&self.bytes[start..entry.end], entry.score))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.entries.size_hint()
    }
}

impl DoubleEndedIterator for MembersIter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let entry = self.entries.next_back()?;
        let start = self.entries.as_slice().last().map_or(self.start, |before| before.end);
        Some((&self.bytes[start..entry.end], entry.score))
    }
}

impl ExactSizeIterator for MembersIter<'_> {}
impl FusedIterator for MembersIter<'_> {}

impl fmt::Debug for MembersIter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MembersIter").field(&self.clone().collect::<Members>()).finish()
    }
}

/// The iterator that owns its [`Members`].
#[derive(Clone, Debug, Default)]
pub struct MembersIntoIter {
    members: Members,
    left: Range<usize>,
}

impl MembersIntoIter {
    #[inline]
    fn owned(&self, index: usize) -> Option<(Member, f64)> {
        self.members.get(index).map(|(member, score)| (member.into(), score))
    }
}

impl Iterator for MembersIntoIter {
    type Item = (Member, f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left.next().and_then(|index| self.owned(index))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl DoubleEndedIterator for MembersIntoIter {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.left.next_back().and_then(|index| self.owned(index))
    }
}

impl ExactSizeIterator for MembersIntoIter {}
impl FusedIterator for MembersIntoIter {}
