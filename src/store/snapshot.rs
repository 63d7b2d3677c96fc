//! Immutable views of one set, and of all of them.

use std::fmt;
use std::iter::FusedIterator;
use std::ops::Range;
use std::sync::Weak;
use std::time::SystemTime;

use rayon::prelude::*;

use super::{Interval, Mode, Query, RankRange, Store, range};
use crate::engine::{self, Capture, Engine, Purpose};
use crate::set::{Direction, Rank, SetIter, SetSnapshot};
use crate::tuning::SCAN_STEP;
use crate::{Encoding, Member, Members, MembersIntoIter, Result};

impl<M: Mode> Store<M> {
    /// An immutable view of a set, taken in O(1). A missing key gives an empty one.
    ///
    /// It may wait for the order lock.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0), ("Cy", 8.0), ("Dee", 9.0)])?;
    /// let board = store.snapshot("board");
    /// store.del("board");
    ///
    /// let rank = board.zrevrank("Bob").unwrap() as isize;
    /// let around_me = board.zrevrange((rank - 1).max(0), rank + 1);
    /// assert!(around_me.iter().map(|(member, _)| member).eq([&b"Cy"[..], b"Bob", b"Ann"]));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn snapshot(&self, key: impl AsRef<[u8]>) -> Snapshot {
        let (scope, key) = (self.scope(), key.as_ref());
        Snapshot::new(scope.snapshot(key), scope.engine(), key)
    }
}

impl Store {
    /// Every key and its set, at one instant, in no particular order. It takes O(1) for each key.
    ///
    /// Writers go on meanwhile, and stay lock-free. It waits for calls that are
    /// already running, and for another `snapshot_all` or a save of this store.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// for (key, set) in store.snapshot_all() {
    ///     assert_eq!((&*key, set.zcard()), (&b"board"[..], 1));
    /// }
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn snapshot_all(&self) -> Vec<(Member, Snapshot)> {
        let engine = self.scope().engine();
        Snapshot::of_each(&mut Capture::start(engine, Purpose::Snapshot), engine)
    }
}

/// A set as it was at one instant, with the read commands of [`Store`].
///
/// Holding it stalls neither writers nor reclamation, and costs at most one
/// more copy of the set, as the live one changes. It may outlive its store.
///
/// Reads by rank or score take O(log n + result) and wait for nothing. So does
/// finding a member by name, if its score is still the same in the live set.
/// Otherwise the snapshot builds an index of its members, once, in O(n).
/// [`Store::snapshot_with_scores`] avoids that.
#[derive(Clone)]
pub struct Snapshot {
    set: SetSnapshot,
    /// The live key, which helps to find members in an indexed set.
    origin: Option<Box<(Weak<Engine>, Member)>>,
}

impl Snapshot {
    pub(super) fn new(set: SetSnapshot, engine: &Engine, key: &[u8]) -> Self {
        let origin = set.source().is_some().then(|| Box::new((engine.this.clone(), key.into())));
        Snapshot { set, origin }
    }

    pub(super) fn of_each(capture: &mut Capture<'_>, engine: &Engine) -> Vec<(Member, Snapshot)> {
        capture.map(|(key, set)| (key.clone(), Snapshot::new(set, engine, &key))).collect()
    }

    /// The key's deadline. The snapshot itself never expires.
    pub fn deadline(&self) -> Option<SystemTime> {
        self.set.deadline.to_deadline()
    }

    /// The form that the set was in.
    pub fn encoding(&self) -> Encoding {
        self.set.encoding()
    }

    /// As [`Store::zcard`].
    pub fn zcard(&self) -> usize {
        self.set.len()
    }

    /// As [`Store::zscore`].
    pub fn zscore(&self, member: impl AsRef<[u8]>) -> Option<f64> {
        self.score(member.as_ref())
    }

    fn score(&self, member: &[u8]) -> Option<f64> {
        self.set.score(member, || {
            let live = self.origin.as_deref().and_then(|(engine, key)| Some((engine.upgrade()?, key)));
            live.map(|(engine, key)| engine::read(&engine, key, |view| view.hint(&self.set, member)))
                .unwrap_or_default()
        })
    }

    fn rank(&self, member: &[u8]) -> Option<Rank> {
        self.score(member).map(|score| self.set.rank(member, score))
    }

    /// As [`Store::zmscore`].
    pub fn zmscore(&self, members: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<Option<f64>> {
        members.into_iter().map(|member| self.zscore(member)).collect()
    }

    /// As [`Store::zrank`].
    pub fn zrank(&self, member: impl AsRef<[u8]>) -> Option<usize> {
        self.zrank_withscore(member).map(|(rank, _)| rank)
    }

    /// As [`Store::zrevrank`].
    pub fn zrevrank(&self, member: impl AsRef<[u8]>) -> Option<usize> {
        self.zrevrank_withscore(member).map(|(rank, _)| rank)
    }

    /// As [`Store::zrank_withscore`].
    pub fn zrank_withscore(&self, member: impl AsRef<[u8]>) -> Option<(usize, f64)> {
        self.rank(member.as_ref()).map(Rank::ascending)
    }

    /// As [`Store::zrevrank_withscore`].
    pub fn zrevrank_withscore(&self, member: impl AsRef<[u8]>) -> Option<(usize, f64)> {
        self.rank(member.as_ref()).map(Rank::descending)
    }

    /// As [`Store::zrange`].
    pub fn zrange(&self, start: isize, stop: isize) -> Members {
        self.zrange_by(RankRange::new(start, stop))
    }

    /// As [`Store::zrevrange`].
    pub fn zrevrange(&self, start: isize, stop: isize) -> Members {
        self.zrange_by(Query::new(RankRange::new(start, stop)).rev())
    }

    /// As [`Store::zrange_by`].
    pub fn zrange_by<'a>(&self, query: impl Into<Query<'a>>) -> Members {
        query.into().list_all(&self.set)
    }

    /// As [`Store::zcount`].
    pub fn zcount<'a>(&self, interval: impl Into<Interval<'a>>) -> usize {
        Query::new(interval).ranks(&self.set.ordered()).len()
    }

    /// As [`Store::zrandmember`].
    pub fn zrandmember(&self, count: usize) -> Members {
        range::sample(&self.set.ordered(), count)
    }

    /// As [`Store::zrandmember_repeating`].
    pub fn zrandmember_repeating(&self, count: usize) -> Result<Members> {
        range::sample_repeating(&self.set.ordered(), count)
    }

    /// All members and scores, lowest first, without copying.
    pub fn iter(&self) -> SnapshotIter<'_> {
        SnapshotIter { entries: self.set.iter(0..self.zcard()), direction: Direction::Ascending }
    }

    /// The members and scores that `query` selects, without copying.
    pub fn iter_by<'a>(&self, query: impl Into<Query<'a>>) -> SnapshotIter<'_> {
        let query = query.into();
        SnapshotIter { entries: self.set.iter(query.ranks(&self.set.ordered())), direction: query.direction }
    }

    /// As [`iter_by`](Self::iter_by), but the iterator owns the snapshot, so a task can keep it across an `await`.
    ///
    /// ```
    /// # use zstore::{Query, ScoreRange};
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// let mut export = store.snapshot("board").into_iter_by(Query::new(ScoreRange::ALL).rev());
    /// let first = std::thread::spawn(move || export.next()).join().unwrap();
    /// assert_eq!(first, Some(("Bob".into(), 5.0)));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn into_iter_by<'a>(self, query: impl Into<Query<'a>>) -> SnapshotIntoIter {
        let query = query.into();
        let (unread, direction) = (query.ranks(&self.set.ordered()), query.direction);
        SnapshotIntoIter { snapshot: self, direction, low: Default::default(), unread, high: Default::default() }
    }

    /// [`iter`](Self::iter) as a `rayon` parallel iterator. Collecting it keeps the order.
    pub fn par_iter(&self) -> impl ParallelIterator<Item = (&[u8], f64)> {
        let len = self.zcard();
        (0..len)
            .into_par_iter()
            .step_by(SCAN_STEP)
            .flat_map_iter(move |start| self.set.iter(start..len.min(start + SCAN_STEP)))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("len", &self.zcard()).finish_non_exhaustive()
    }
}

impl<'a> IntoIterator for &'a Snapshot {
    type Item = (&'a [u8], f64);
    type IntoIter = SnapshotIter<'a>;

    fn into_iter(self) -> SnapshotIter<'a> {
        self.iter()
    }
}

/// The iterator of a [`Snapshot`].
#[derive(Clone)]
pub struct SnapshotIter<'a> {
    entries: SetIter<'a>,
    direction: Direction,
}

impl<'a> Iterator for SnapshotIter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.direction == Direction::Ascending { self.entries.next() } else { self.entries.next_back() }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.entries.size_hint()
    }
}

impl DoubleEndedIterator for SnapshotIter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.direction == Direction::Ascending { self.entries.next_back() } else { self.entries.next() }
    }
}

impl ExactSizeIterator for SnapshotIter<'_> {}
impl FusedIterator for SnapshotIter<'_> {}

impl fmt::Debug for SnapshotIter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SnapshotIter").field("len", &self.len()).finish_non_exhaustive()
    }
}

impl IntoIterator for Snapshot {
    type Item = (Member, f64);
    type IntoIter = SnapshotIntoIter;

    fn into_iter(self) -> SnapshotIntoIter {
        self.into_iter_by(RankRange::new(0, -1))
    }
}

/// The iterator that owns its [`Snapshot`]. It copies a few members at a time.
#[derive(Clone, Debug)]
pub struct SnapshotIntoIter {
    snapshot: Snapshot,
    direction: Direction,
    /// Members copied from below `unread`, lowest first.
    low: MembersIntoIter,
    unread: Range<usize>,
    /// Members copied from above `unread`, highest first.
    high: MembersIntoIter,
}

impl SnapshotIntoIter {
    /// A batch ends after this many members, or with the one that takes it past this many bytes.
    const BATCH_LEN: usize = 256;
    const BATCH_BYTES: usize = 16 << 10;

    fn batch<'a>(entries: impl Iterator<Item = (&'a [u8], f64)>) -> MembersIntoIter {
        let (mut batch, mut entries) = (Members::new(), entries.take(Self::BATCH_LEN));
        while batch.total_bytes() < Self::BATCH_BYTES
            && let Some((member, score)) = entries.next()
        {
            batch.push(member, score);
        }
        batch.into_iter()
    }

    fn lowest(&mut self) -> Option<(Member, f64)> {
        if self.low.len() == 0 && !self.unread.is_empty() {
            self.low = Self::batch(self.snapshot.set.iter(self.unread.clone()));
            self.unread.start += self.low.len();
        }
        self.low.next().or_else(|| self.high.next_back())
    }

    fn highest(&mut self) -> Option<(Member, f64)> {
        if self.high.len() == 0 && !self.unread.is_empty() {
            self.high = Self::batch(self.snapshot.set.iter(self.unread.clone()).rev());
            self.unread.end -= self.high.len();
        }
        self.high.next().or_else(|| self.low.next_back())
    }
}

impl Iterator for SnapshotIntoIter {
    type Item = (Member, f64);

    fn next(&mut self) -> Option<Self::Item> {
        if self.direction == Direction::Ascending { self.lowest() } else { self.highest() }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.low.len() + self.unread.len() + self.high.len();
        (len, Some(len))
    }
}

impl DoubleEndedIterator for SnapshotIntoIter {
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.direction == Direction::Ascending { self.highest() } else { self.lowest() }
    }
}

impl ExactSizeIterator for SnapshotIntoIter {}
impl FusedIterator for SnapshotIntoIter {}
