//! The sorted entries of one tree node.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::entry::{Cut, Entry, Side, SortKey};
use crate::Member;
use crate::sync::prefetch_bytes;
use crate::tuning::{NODE_ENTRIES, NODE_GROUP};

/// Scores lie apart from members, because most searches never read a member.
#[derive(Clone)]
#[repr(C)]
pub struct Entries {
    /// Padded with [`SortKey::BEYOND`], so that a search needs no length.
    scores: [SortKey; NODE_ENTRIES],
    members: ArrayVec<Member, NODE_ENTRIES>,
}

impl Entries {
    pub fn new() -> Self {
        Entries { scores: [SortKey::BEYOND; NODE_ENTRIES], members: ArrayVec::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.members.len()
    }

    #[inline]
    pub fn scores(&self) -> &[SortKey] {
        &self.scores[..self.len()]
    }

    #[inline]
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn entry(&self, index: usize) -> Entry {
        Entry { score: self.scores[index].score(), member: self.members[index].clone() }
    }

    /// Counts without branches, and with independent loads, so that cache misses overlap.
    #[inline]
    fn count_scores(&self, counts: impl Fn(SortKey) -> bool) -> usize {
        let (groups, _) = self.scores.as_chunks::<NODE_GROUP>();
        let full = groups[..groups.len() - 1].iter().filter(|group| counts(group[NODE_GROUP - 1])).count();
        full * NODE_GROUP + groups[full].iter().filter(|&&score| counts(score)).count()
    }

    #[inline]
    pub fn count_below(&self, score: f64) -> usize {
        let score = SortKey::of(score);
        self.count_scores(|other| other < score)
    }

    /// The number of entries before `cut`.
    #[inline(always)]
    pub fn count_before(&self, cut: Cut<'_>) -> usize {
        let below = self.count_below(cut.score);
        let ties = |index| self.scores.get(index) == Some(&SortKey::of(cut.score));
        if ties(below + usize::from(cut.side == Side::BeforeExisting)) { self.break_tie(below, cut) } else { below }
    }

    #[inline(never)]
    fn break_tie(&self, below: usize, cut: Cut<'_>) -> usize {
        let tied = &self.members[below..self.count_scores(|score| score <= SortKey::of(cut.score))];
        let compare = Member::comparer(cut.member);
        below + tied.partition_point(|member| cut.is_after_tie(compare(member)))
    }

    /// Fetches the members that an insertion or removal at `index` moves.
    #[inline]
    pub fn prefetch_members_from(&self, index: usize) {
        let moved = self.members.get(index..).unwrap_or_default();
        prefetch_bytes(moved.as_ptr(), size_of_val(moved) + size_of::<Member>());
    }

    #[inline]
    pub fn insert(&mut self, index: usize, entry: Entry) {
        let len = self.len();
        self.scores.copy_within(index..len, index + 1);
        self.scores[index] = SortKey::of(entry.score);
        self.members.insert(index, entry.member);
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.scores[self.len()] = SortKey::of(entry.score);
        self.members.push(entry.member);
    }

    #[inline]
    pub fn remove(&mut self, index: usize) -> Member {
        let len = self.len();
        self.scores.copy_within(index + 1..len, index);
        self.scores[len - 1] = SortKey::BEYOND;
        self.members.remove(index)
    }

    pub fn replace(&mut self, index: usize, entry: Entry) {
        self.scores[index] = SortKey::of(entry.score);
        self.members[index] = entry.member;
    }

    /// Moves the entries in `range` to index `at` of `target`.
    pub fn move_to(&mut self, range: Range<usize>, target: &mut Entries, at: usize) {
        let (len, target_len) = (self.len(), target.len());
        target.scores.copy_within(at..target_len, at + range.len());
        target.scores[at..at + range.len()].copy_from_slice(&self.scores[range.clone()]);
        self.scores.copy_within(range.end..len, range.start);
        self.scores[len - range.len()..len].fill(SortKey::BEYOND);
        move_items(&mut self.members, range, &mut target.members, at);
    }
}

/// Moves the items in `range` of `source` to index `at` of `target`.
pub fn move_items<T>(
    source: &mut ArrayVec<T, NODE_ENTRIES>,
    range: Range<usize>,
    target: &mut ArrayVec<T, NODE_ENTRIES>,
    at: usize,
) {
    let moved = range.len();
    target.extend(source.drain(range));
    target[at..].rotate_right(moved);
}
