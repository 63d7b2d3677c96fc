//! The live board.

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;

use super::entry::Ranker;
use super::snapshot::{best_first, distinct_members};
use super::{Bookmark, Entry, Export, Page, PlayerId, Snapshot};
use crate::{End, Member, RankRange, Result, ScanOptions, Store, Submission, Transaction, points_of};

/// Players that an export fetches at a time.
const EXPORT_PAGE: usize = 256;

/// Players ranked by whole points, where the earlier achiever wins a tie. See [the manual](super).
///
/// It is a cheap handle to one ordinary key, and holds no state of its own: any number of handles, on any
/// threads, may use one key. Each call takes effect at one instant, and no read reserves the key.
///
/// ```
/// let store = zstore::Store::new();
/// let board = zstore::Leaderboard::<u64>::new(&store, "weekly");
/// board.add(&7, 25)?;
/// board.add(&9, 25)?;
/// assert_eq!((board.rank(&7), board.rank(&9)), (Some(0), Some(1)));
/// assert_eq!(board.shared_rank(&9), Some(0));
/// # Ok::<(), zstore::Error>(())
/// ```
pub struct Leaderboard<Id> {
    store: Store,
    key: Member,
    best: End,
    cap: Option<usize>,
    id: PhantomData<fn() -> Id>,
}

impl<Id: PlayerId> Leaderboard<Id> {
    /// The board under `key`, with the highest points first and no cap.
    pub fn new(store: &Store, key: impl AsRef<[u8]>) -> Self {
        Leaderboard { store: store.clone(), key: key.as_ref().into(), best: End::Max, cap: None, id: PhantomData }
    }

    /// Puts the lowest points first, as for lap times.
    #[must_use]
    pub fn lowest_first(self) -> Self {
        Leaderboard { best: End::Min, ..self }
    }

    /// Keeps only the best `players`. A submission drops the rest at the same instant, and their points are forgotten.
    #[must_use]
    pub fn capped(self, players: usize) -> Self {
        Leaderboard { cap: Some(players), ..self }
    }

    /// The key, for expiry, unions and other commands of the store.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// Adds to a player's points, starting from 0, and returns the total. See [`submit`](Self::submit).
    #[inline]
    pub fn add(&self, id: &Id::Borrowed, points: i64) -> Result<i64> {
        self.submit(id, Submission::Add(points))
    }

    /// Sets a player's points, and returns them. See [`submit`](Self::submit).
    #[inline]
    pub fn set(&self, id: &Id::Borrowed, points: i64) -> Result<i64> {
        self.submit(id, Submission::Set(points))
    }

    /// Keeps the better of a player's points and these, and returns those. See [`submit`](Self::submit).
    #[inline]
    pub fn keep_best(&self, id: &Id::Borrowed, points: i64) -> Result<i64> {
        self.submit(id, Submission::KeepBest(points))
    }

    /// Applies a submission, and returns the points that it leads to, even if they are too few for a capped board.
    ///
    /// It fails and waits as [`Store::zsubmit`] does. A player who joins a capped board also reserves the key.
    #[inline]
    pub fn submit(&self, id: &Id::Borrowed, submission: Submission) -> Result<i64> {
        let member = Id::to_member(id);
        match self.cap {
            None => self.store.zsubmit(&self.key, member, submission, self.best),
            Some(cap) => self.submit_capped(member.as_ref(), submission, cap),
        }
    }

    fn submit_capped(&self, member: &[u8], submission: Submission, cap: usize) -> Result<i64> {
        if self.len() <= cap {
            if let Some(points) = self.store.zsubmit_existing(&self.key, member, submission, self.best)? {
                return Ok(points);
            }
            // Most newcomers to a full board miss the cut, which a read can tell.
            if let (board, None) = self.find(member)
                && let points = submission.apply(None, self.best)?
                && board.len() == cap
                && board.count_better(if self.best == End::Max { points - 1 } else { points + 1 }) == cap
            {
                return Ok(points);
            }
        }
        self.store.transaction([&self.key], |tx| self.submit_member_in(tx, member, submission))
    }

    /// As [`submit`](Self::submit), as part of a transaction of the same store.
    ///
    /// # Panics
    /// If the transaction did not declare the board's [`key`](Self::key).
    pub fn submit_in(&self, tx: &Transaction<'_>, id: &Id::Borrowed, submission: Submission) -> Result<i64> {
        self.submit_member_in(tx, Id::to_member(id).as_ref(), submission)
    }

    fn submit_member_in(&self, tx: &Transaction<'_>, member: &[u8], submission: Submission) -> Result<i64> {
        let points = tx.zsubmit(&self.key, member, submission, self.best)?;
        if let Some(cap) = self.cap.filter(|&cap| tx.zcard(&self.key) > cap) {
            let cap = cap as isize;
            let rest = if self.best == End::Max { RankRange::new(0, -cap - 1) } else { RankRange::new(cap, -1) };
            tx.zremrange(&self.key, rest);
        }
        Ok(points)
    }

    /// Removes a player, and tells whether the player was there.
    pub fn remove(&self, id: &Id::Borrowed) -> bool {
        self.store.zrem(&self.key, Id::to_member(id))
    }

    /// The number of players. Lock-free.
    pub fn len(&self) -> usize {
        self.store.zcard(&self.key)
    }

    /// Whether there are no players. Lock-free.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A player's points. Lock-free.
    pub fn points(&self, id: &Id::Borrowed) -> Option<i64> {
        self.store.zscore(&self.key, Id::to_member(id)).map(points_of)
    }

    /// How many players are ahead of this one, so 0 is first, in O(log n).
    pub fn rank(&self, id: &Id::Borrowed) -> Option<usize> {
        match self.best {
            End::Max => self.store.zrevrank(&self.key, Id::to_member(id)),
            End::Min => self.store.zrank(&self.key, Id::to_member(id)),
        }
    }

    /// How many players have better points than this one, in O(log n). Add 1 for the places 1, 2, 2, 4.
    pub fn shared_rank(&self, id: &Id::Borrowed) -> Option<usize> {
        let (board, score) = self.find(Id::to_member(id).as_ref());
        Some(board.count_better(points_of(score?)))
    }

    /// The percentage of players whose points are no better than this one's, in O(log n). The leader has 100.
    pub fn percentile(&self, id: &Id::Borrowed) -> Option<f64> {
        let (board, score) = self.find(Id::to_member(id).as_ref());
        Some(board.percentile_of(points_of(score?)))
    }

    /// A player's points and both ranks, in O(log n).
    pub fn entry(&self, id: &Id::Borrowed) -> Option<Entry<Id>> {
        let member = Id::to_member(id);
        let (board, score) = self.find(member.as_ref());
        board.entry_of(member.as_ref(), score?)
    }

    /// The best `count` players, from the best down.
    pub fn top(&self, count: usize) -> Vec<Entry<Id>> {
        Ranker::default().entries(self.store.zrange_by(&self.key, best_first(self.best).limit(count)).iter())
    }

    /// Up to `count` players from a rank on. To walk a board that is changing, use [`page`](Self::page).
    pub fn range(&self, first_rank: usize, count: usize) -> Vec<Entry<Id>> {
        self.snapshot().range(first_rank, count)
    }

    /// Up to `count` players, from the top or from where an earlier page ended. 0 means 1.
    ///
    /// Between pages, a player whose points stay the same is neither skipped nor repeated.
    /// [The manual](super#how-ties-are-kept) gives the exceptions.
    pub fn page(&self, after: Option<&Bookmark>, count: usize) -> Page<Id> {
        let (board, score) = after.map_or_else(|| (self.snapshot(), None), |bookmark| self.find(&bookmark.member));
        board.page_of(after, score, count)
    }

    /// A player with up to `each_side` neighbours above and below, or nobody if the player is not there.
    pub fn around(&self, id: &Id::Borrowed, each_side: usize) -> Vec<Entry<Id>> {
        let member = Id::to_member(id);
        let (board, score) = self.find(member.as_ref());
        score.map_or_else(Vec::new, |score| board.around_rank(board.rank_of(member.as_ref(), score), each_side))
    }

    /// Those of `ids` who are on the board, once each and from the best down, with their ranks on the whole board.
    pub fn friends(&self, ids: impl IntoIterator<Item = impl Borrow<Id::Borrowed>>) -> Vec<Entry<Id>> {
        let members = distinct_members::<Id>(ids);
        let (set, scores) = self.store.snapshot_with_scores(&self.key, &members);
        Snapshot::new(set, self.best).entries_of(&members, scores)
    }

    /// Every id with its points, in no particular order, beside any writers. Lock-free.
    ///
    /// A player who is on the board throughout comes exactly once, and no player twice, as in [`Store::zscan`].
    pub fn export(&self) -> Export<Id> {
        Export { scan: self.store.zscan_iter(&self.key, ScanOptions::new().count(EXPORT_PAGE)), id: PhantomData }
    }

    /// The board as it is now, taken in O(1).
    pub fn snapshot(&self) -> Snapshot<Id> {
        Snapshot::new(self.store.snapshot(&self.key), self.best)
    }

    /// The board as it is now, and the member's score in it.
    fn find(&self, member: &[u8]) -> (Snapshot<Id>, Option<f64>) {
        let (set, scores) = self.store.snapshot_with_scores(&self.key, [member]);
        (Snapshot::new(set, self.best), scores[0])
    }
}

impl<Id> Clone for Leaderboard<Id> {
    fn clone(&self) -> Self {
        Leaderboard { store: self.store.clone(), key: self.key.clone(), ..*self }
    }
}

impl<Id> fmt::Debug for Leaderboard<Id> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut board = f.debug_struct("Leaderboard");
        board.field("key", &self.key).field("best", &self.best).field("cap", &self.cap).finish_non_exhaustive()
    }
}
