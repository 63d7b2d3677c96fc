//! Reads about single members: scores and ranks.

use smallvec::SmallVec;

use super::{Mode, Store, with_slices};
use crate::engine::Scope;
use crate::set::Rank;

impl<M: Mode> Store<M> {
    /// A member's score (ZSCORE). Lock-free.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert_eq!(store.zscore("board", "John"), Some(12.0));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zscore(&self, key: impl AsRef<[u8]>, member: impl AsRef<[u8]>) -> Option<f64> {
        score(self.scope(), key.as_ref(), member.as_ref())
    }

    /// The scores of many members at one instant (ZMSCORE). Lock-free.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert_eq!(store.zmscore("board", ["John", "nobody"]), [Some(12.0), None]);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zmscore(
        &self,
        key: impl AsRef<[u8]>,
        members: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Vec<Option<f64>> {
        with_slices(members, |members| scores(self.scope(), key.as_ref(), members))
    }

    /// The number of members (ZCARD). Lock-free.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert_eq!(store.zcard("board"), 1);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zcard(&self, key: impl AsRef<[u8]>) -> usize {
        len(self.scope(), key.as_ref())
    }

    /// A member's place from the lowest score, counting from 0, in O(log n) (ZRANK).
    ///
    /// It may wait for the set's order lock, which is held for bounded steps.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// assert_eq!(store.zrank("board", "Bob"), Some(1));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zrank(&self, key: impl AsRef<[u8]>, member: impl AsRef<[u8]>) -> Option<usize> {
        self.zrank_withscore(key, member).map(|(rank, _)| rank)
    }

    /// A member's place from the highest score (ZREVRANK). It may wait for the order lock.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// assert_eq!(store.zrevrank("board", "Bob"), Some(0));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zrevrank(&self, key: impl AsRef<[u8]>, member: impl AsRef<[u8]>) -> Option<usize> {
        self.zrevrank_withscore(key, member).map(|(rank, _)| rank)
    }

    /// A member's rank and score at one instant (ZRANK WITHSCORE). It may wait for the order lock.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// assert_eq!(store.zrank_withscore("board", "Bob"), Some((1, 5.0)));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zrank_withscore(&self, key: impl AsRef<[u8]>, member: impl AsRef<[u8]>) -> Option<(usize, f64)> {
        rank(self.scope(), key.as_ref(), member.as_ref()).map(Rank::ascending)
    }

    /// A member's reverse rank and score at one instant (ZREVRANK WITHSCORE). It may wait for the order lock.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// assert_eq!(store.zrevrank_withscore("board", "Bob"), Some((0, 5.0)));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zrevrank_withscore(&self, key: impl AsRef<[u8]>, member: impl AsRef<[u8]>) -> Option<(usize, f64)> {
        rank(self.scope(), key.as_ref(), member.as_ref()).map(Rank::descending)
    }
}

impl Store {
    /// Hints that these members of these keys are about to be used, so that
    /// their cache misses overlap. It pays for a few dozen members of large
    /// sets at a time. Lock-free.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// let players = ["Ann", "Bob", "Cy"];
    /// store.prefetch(players.map(|player| ("board", player)));
    /// for player in players {
    ///     store.zincr("board", player, 1.0)?;
    /// }
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn prefetch(&self, lookups: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>) {
        let lookups: SmallVec<[_; 64]> = lookups.into_iter().collect();
        let lookups: SmallVec<[_; 64]> = lookups.iter().map(|(key, member)| (key.as_ref(), member.as_ref())).collect();
        prefetch(self.scope(), &lookups);
    }
}

fn score(scope: Scope<'_>, key: &[u8], member: &[u8]) -> Option<f64> {
    scope.read(key, |view| view.score(member))
}

fn scores(scope: Scope<'_>, key: &[u8], members: &[&[u8]]) -> Vec<Option<f64>> {
    scope.read(key, |view| view.scores(members.iter().copied()))
}

pub(super) fn len(scope: Scope<'_>, key: &[u8]) -> usize {
    scope.read(key, |view| view.len())
}

fn rank(scope: Scope<'_>, key: &[u8], member: &[u8]) -> Option<Rank> {
    scope.read_ordered(key, |view| view.rank(member))
}

fn prefetch(scope: Scope<'_>, lookups: &[(&[u8], &[u8])]) {
    for same_key in lookups.chunk_by(|a, b| a.0 == b.0) {
        scope.read(same_key[0].0, |view| view.prefetch(same_key.iter().map(|&(_, member)| member)));
    }
}
