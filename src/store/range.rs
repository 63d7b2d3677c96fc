//! Reads of many members in order, counts, and random samples.

use hashbrown::HashSet;

use super::{Interval, Mode, Query, RankRange, Store, add};
use crate::clock::Millis;
use crate::engine::Scope;
use crate::set::{Backlog, Direction, Ordered};
use crate::tuning::SHORT_RANGE;
use crate::{Error, MAX_SAMPLE, MAX_SAMPLE_BYTES, Members, Result};

impl<M: Mode> Store<M> {
    /// The members from rank `start` to rank `stop`, both included, lowest score first (ZRANGE).
    ///
    /// Negative ranks count from the end. It waits as [`zrange_by`](Self::zrange_by) does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// assert_eq!(store.zrange("board", 0, -1).len(), 2);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zrange(&self, key: impl AsRef<[u8]>, start: isize, stop: isize) -> Members {
        self.zrange_by(key, RankRange::new(start, stop))
    }

    /// As [`zrange`](Self::zrange), with ranks from the highest score (ZREVRANGE). It waits likewise.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// assert_eq!(store.zrevrange("board", 0, 9).first(), Some((&b"Bob"[..], 5.0)));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zrevrange(&self, key: impl AsRef<[u8]>, start: isize, stop: isize) -> Members {
        self.zrange_by(key, Query::new(RankRange::new(start, stop)).rev())
    }

    /// The members that a [`Query`] selects, in O(log n + result) (every form of ZRANGE).
    ///
    /// It may wait for the order lock. A long result is read from a snapshot, and holds up nobody.
    ///
    /// ```
    /// # use zstore::{LexBound, LexRange, Query, ScoreRange};
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0), ("Cy", 8.0)])?;
    /// let best = store.zrange_by("board", Query::new(ScoreRange::new(..8.0)?).rev().limit(1));
    /// assert_eq!(best.first(), Some((&b"Bob"[..], 5.0)));
    ///
    /// store.zadd_multiple("words", [("car", 0.0), ("cat", 0.0), ("dog", 0.0)])?;
    /// let ca = LexRange::new(LexBound::Included(b"ca"), LexBound::Excluded(b"cb"));
    /// assert_eq!(store.zrange_by("words", ca).len(), 2);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zrange_by<'a>(&self, key: impl AsRef<[u8]>, query: impl Into<Query<'a>>) -> Members {
        list(self.scope(), key.as_ref(), &query.into())
    }

    /// The number of members in an interval, in O(log n) (ZCOUNT, ZLEXCOUNT). It may wait for the order lock.
    ///
    /// ```
    /// # use zstore::ScoreRange;
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// assert_eq!(store.zcount("board", ScoreRange::new(4.0..)?), 1);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zcount<'a>(&self, key: impl AsRef<[u8]>, interval: impl Into<Interval<'a>>) -> usize {
        count(self.scope(), key.as_ref(), &Query::new(interval))
    }

    /// Replaces `destination` with what `query` selects from `source`, and returns its size (ZRANGESTORE).
    ///
    /// It reserves both keys.
    ///
    /// ```
    /// # use zstore::{Query, RankRange};
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// store.zrangestore("winner", "board", Query::new(RankRange::new(0, 0)).rev())?;
    /// assert_eq!(store.zscore("winner", "Bob"), Some(5.0));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zrangestore<'a>(
        &self,
        destination: impl AsRef<[u8]>,
        source: impl AsRef<[u8]>,
        query: impl Into<Query<'a>>,
    ) -> Result<usize> {
        store_range(self.scope(), destination.as_ref(), source.as_ref(), &query.into())
    }

    /// Up to `count` distinct members, uniformly chosen and in random order (ZRANDMEMBER).
    ///
    /// It waits as [`zrange_by`](Self::zrange_by) does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// assert_eq!(store.zrandmember("board", 5).len(), 2);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zrandmember(&self, key: impl AsRef<[u8]>, count: usize) -> Members {
        read_ordered(self.scope(), key.as_ref(), |set, most| (count.min(set.len()) <= most).then(|| sample(set, count)))
    }

    /// `count` independent, uniform draws, or none from a missing key (ZRANDMEMBER with a negative count).
    ///
    /// Fails beyond [`MAX_SAMPLE`] members or [`MAX_SAMPLE_BYTES`]. It waits as [`zrange_by`](Self::zrange_by) does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// assert_eq!(store.zrandmember_repeating("board", 5)?.len(), 5);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zrandmember_repeating(&self, key: impl AsRef<[u8]>, count: usize) -> Result<Members> {
        read_ordered(self.scope(), key.as_ref(), |set, most| (count <= most).then(|| sample_repeating(set, count)))
    }
}

/// Runs `read` under the order lock or, if it declines for having more than so many members to read, on a snapshot.
#[inline]
fn read_ordered<R>(scope: Scope<'_>, key: &[u8], read: impl Fn(&Ordered<'_>, usize) -> Option<R>) -> R {
    let short = scope.read_ordered(key, |view| view.ordered(Backlog::Short, |set| read(set, SHORT_RANGE)));
    short.or_else(|| read(&scope.snapshot(key).ordered(), usize::MAX)).expect("there is no limit")
}

fn list(scope: Scope<'_>, key: &[u8], query: &Query<'_>) -> Members {
    read_ordered(scope, key, |set, most| query.list(set, most))
}

fn count(scope: Scope<'_>, key: &[u8], query: &Query<'_>) -> usize {
    scope.read_ordered(key, |view| view.ordered(Backlog::Short, |set| query.ranks(set).len()))
}

fn store_range(scope: Scope<'_>, destination: &[u8], source: &[u8], query: &Query<'_>) -> Result<usize> {
    scope.together(&[destination, source], |scope| {
        add::load(scope, destination, &list(scope, source, query), Millis::NEVER)
    })
}

pub(super) fn sample(set: &Ordered<'_>, count: usize) -> Members {
    let (len, count) = (set.len(), count.min(set.len()));
    // Robert Floyd's algorithm: one draw for each member chosen, however close `count` is to `len`.
    let mut chosen = HashSet::with_capacity(count);
    let choose = |top| {
        let rank = fastrand::usize(..=top);
        if chosen.insert(rank) { rank } else { *chosen.get_or_insert(top) }
    };
    let mut ranks: Vec<_> = (len - count..len).map(choose).collect();
    fastrand::shuffle(&mut ranks);
    let mut members = Members::with_capacity(count, 16 * count);
    ranks.into_iter().for_each(|rank| set.list(rank..rank + 1, Direction::Ascending, &mut members));
    members
}

pub(super) fn sample_repeating(set: &Ordered<'_>, count: usize) -> Result<Members> {
    let too_large = Err(Error::SampleTooLarge { count });
    if count > MAX_SAMPLE {
        return too_large;
    }
    let mut members = Members::new();
    while members.len() < count && set.len() > 0 {
        let rank = fastrand::usize(..set.len());
        set.list(rank..rank + 1, Direction::Ascending, &mut members);
        if members.total_bytes() > MAX_SAMPLE_BYTES {
            return too_large;
        }
    }
    Ok(members)
}
