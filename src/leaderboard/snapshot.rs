//! A board at one instant. Every read that needs more than one look at a board is written here.

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Bound::{Excluded, Unbounded};

use super::entry::Ranker;
use super::{Bookmark, Entries, Entry, Page, PlayerId};
use crate::{End, Member, Query, RankRange, ScoreRange, points_of, scores_of};

const NO_NAN: &str = "no set or bookmark holds a NaN";

/// Every member, from the best down.
pub(super) fn best_first<'a>(best: End) -> Query<'a> {
    let all = Query::new(RankRange::new(0, -1));
    if best == End::Max { all.rev() } else { all }
}

/// The members of `ids`, without repeats.
pub(super) fn distinct_members<Id: PlayerId>(ids: impl IntoIterator<Item = impl Borrow<Id::Borrowed>>) -> Vec<Member> {
    let mut members: Vec<_> = ids.into_iter().map(|id| Member::from(Id::to_member(id.borrow()).as_ref())).collect();
    members.sort_unstable();
    members.dedup();
    members
}

/// A board as it was at one instant, with the reads of [`Leaderboard`](super::Leaderboard).
///
/// It costs what a [set's snapshot](crate::Snapshot) does, and finds a player by id as that finds a member.
pub struct Snapshot<Id> {
    set: crate::Snapshot,
    best: End,
    id: PhantomData<fn() -> Id>,
}

impl<Id: PlayerId> Snapshot<Id> {
    /// Reads a set's snapshot as a board whose winning end is `best`.
    pub fn new(set: crate::Snapshot, best: End) -> Self {
        Snapshot { set, best, id: PhantomData }
    }

    /// The number of players.
    pub fn len(&self) -> usize {
        self.set.zcard()
    }

    /// Whether there are no players.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// As [`Leaderboard::points`](super::Leaderboard::points).
    pub fn points(&self, id: &Id::Borrowed) -> Option<i64> {
        self.set.zscore(Id::to_member(id)).map(points_of)
    }

    /// As [`Leaderboard::rank`](super::Leaderboard::rank).
    pub fn rank(&self, id: &Id::Borrowed) -> Option<usize> {
        let member = Id::to_member(id);
        self.set.zscore(&member).map(|score| self.rank_of(member.as_ref(), score))
    }

    /// As [`Leaderboard::shared_rank`](super::Leaderboard::shared_rank).
    pub fn shared_rank(&self, id: &Id::Borrowed) -> Option<usize> {
        self.points(id).map(|points| self.count_better(points))
    }

    /// As [`Leaderboard::percentile`](super::Leaderboard::percentile).
    pub fn percentile(&self, id: &Id::Borrowed) -> Option<f64> {
        self.points(id).map(|points| self.percentile_of(points))
    }

    /// As [`Leaderboard::entry`](super::Leaderboard::entry).
    pub fn entry(&self, id: &Id::Borrowed) -> Option<Entry<Id>> {
        let member = Id::to_member(id);
        self.entry_of(member.as_ref(), self.set.zscore(&member)?)
    }

    /// As [`Leaderboard::top`](super::Leaderboard::top).
    pub fn top(&self, count: usize) -> Vec<Entry<Id>> {
        self.range(0, count)
    }

    /// As [`Leaderboard::range`](super::Leaderboard::range).
    pub fn range(&self, first_rank: usize, count: usize) -> Vec<Entry<Id>> {
        let mut members = self.set.iter_by(best_first(self.best).offset(first_rank).limit(count)).peekable();
        let shared_rank = members.peek().map_or(0, |&(_, score)| self.count_better(points_of(score)));
        Ranker::starting_at(first_rank, shared_rank).entries(members)
    }

    /// As [`Leaderboard::page`](super::Leaderboard::page).
    pub fn page(&self, after: Option<&Bookmark>, count: usize) -> Page<Id> {
        self.page_of(after, after.and_then(|bookmark| self.set.zscore(&bookmark.member)), count)
    }

    /// As [`Leaderboard::around`](super::Leaderboard::around).
    pub fn around(&self, id: &Id::Borrowed, each_side: usize) -> Vec<Entry<Id>> {
        self.rank(id).map_or_else(Vec::new, |rank| self.around_rank(rank, each_side))
    }

    /// As [`Leaderboard::friends`](super::Leaderboard::friends).
    pub fn friends(&self, ids: impl IntoIterator<Item = impl Borrow<Id::Borrowed>>) -> Vec<Entry<Id>> {
        let members = distinct_members::<Id>(ids);
        self.entries_of(&members, self.set.zmscore(&members))
    }

    /// Every entry, from the best down. The iterator borrows nothing.
    pub fn iter(&self) -> Entries<Id> {
        self.clone().into_iter()
    }
}

// These take scores that members are known to have in the snapshot.
impl<Id: PlayerId> Snapshot<Id> {
    pub(super) fn count_better(&self, points: i64) -> usize {
        let (low, high) = scores_of(points).into_inner();
        let better = if self.best == End::Max { (Excluded(high), Unbounded) } else { (Unbounded, Excluded(low)) };
        self.set.zcount(ScoreRange::new(better).expect(NO_NAN))
    }

    pub(super) fn percentile_of(&self, points: i64) -> f64 {
        100.0 * (self.len() - self.count_better(points)) as f64 / self.len() as f64
    }

    /// How many members come no later than this one, which need not be there.
    fn count_through(&self, member: &[u8], score: f64) -> usize {
        self.len() - self.set.iter_by(best_first(self.best).after(score, member).expect(NO_NAN)).len()
    }

    pub(super) fn rank_of(&self, member: &[u8], score: f64) -> usize {
        self.count_through(member, score) - 1
    }

    pub(super) fn entry_of(&self, member: &[u8], score: f64) -> Option<Entry<Id>> {
        Ranker::starting_at(self.rank_of(member, score), self.count_better(points_of(score))).entry(member, score)
    }

    pub(super) fn entries_of(&self, members: &[Member], scores: Vec<Option<f64>>) -> Vec<Entry<Id>> {
        let found = members.iter().zip(scores).filter_map(|(member, score)| self.entry_of(member, score?));
        let mut entries: Vec<_> = found.collect();
        entries.sort_unstable_by_key(|entry| entry.rank);
        entries
    }

    pub(super) fn around_rank(&self, rank: usize, each_side: usize) -> Vec<Entry<Id>> {
        let ahead = rank.min(each_side);
        self.range(rank - ahead, each_side.saturating_add(ahead + 1))
    }

    /// `score` is the one that the bookmark's member has now.
    pub(super) fn page_of(&self, after: Option<&Bookmark>, score: Option<f64>, count: usize) -> Page<Id> {
        let first_rank = after.map_or(0, |bookmark| {
            // Those who tie may have been moved towards their integer, and then the bookmark follows its member.
            let tying = score.filter(|&score| points_of(score) == points_of(bookmark.score));
            let better = if self.best == End::Max { f64::max } else { f64::min };
            self.count_through(&bookmark.member, tying.map_or(bookmark.score, |score| better(score, bookmark.score)))
        });
        let count = count.max(1);
        let mut from_last = self.set.iter_by(best_first(self.best).offset(first_rank.saturating_add(count - 1)));
        let last = from_last.next().filter(|_| from_last.len() > 0);
        let next = last.map(|(member, score)| Bookmark { score, member: member.into() });
        Page { entries: self.range(first_rank, count), next }
    }
}

impl<Id: PlayerId> IntoIterator for Snapshot<Id> {
    type Item = Entry<Id>;
    type IntoIter = Entries<Id>;

    fn into_iter(self) -> Entries<Id> {
        Entries { members: self.set.into_iter_by(best_first(self.best)), ranker: Ranker::default(), id: PhantomData }
    }
}

impl<Id: PlayerId> IntoIterator for &Snapshot<Id> {
    type Item = Entry<Id>;
    type IntoIter = Entries<Id>;

    fn into_iter(self) -> Entries<Id> {
        self.iter()
    }
}

impl<Id> Clone for Snapshot<Id> {
    fn clone(&self) -> Self {
        Snapshot { set: self.set.clone(), ..*self }
    }
}

impl<Id> fmt::Debug for Snapshot<Id> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("len", &self.set.zcard()).field("best", &self.best).finish_non_exhaustive()
    }
}
