//! Snapshots that share their instant with something else: other keys, or some members' scores.

use std::convert::Infallible;
use std::iter::successors;

use hashbrown::HashMap;

use super::{Snapshot, Store, owned_keys, with_slices};
use crate::set::{SetSnapshot, View};

impl Store {
    /// A [`snapshot`](Self::snapshot) of each key, in the order given, all at one instant.
    ///
    /// It reserves the keys for as long as it takes to make the snapshots, which is O(1) for each.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("gold", "John", 12.0)?;
    /// let sets = store.snapshot_multiple(["gold", "silver"]);
    /// assert_eq!((sets[0].zcard(), sets[1].zcard()), (1, 0));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn snapshot_multiple(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<Snapshot> {
        let keys = owned_keys(keys);
        let Ok(sets) =
            self.transaction(&keys, |tx| Ok::<_, Infallible>(keys.iter().map(|key| tx.snapshot(key)).collect()));
        sets
    }

    /// A [`snapshot`](Self::snapshot), and the scores that `members` have in it, in O(1) for each.
    ///
    /// Asking the snapshot for them afterwards takes O(n) once, if one is missing or has changed since.
    /// It may wait for the order lock.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// let (board, scores) = store.snapshot_with_scores("board", ["Ann", "nobody"]);
    /// assert_eq!((board.zcard(), scores), (2, vec![Some(3.0), None]));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn snapshot_with_scores(
        &self,
        key: impl AsRef<[u8]>,
        members: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> (Snapshot, Vec<Option<f64>>) {
        let (scope, key) = (self.scope(), key.as_ref());
        with_slices(members, |members| match scope.read_ordered(key, |view| indexed_with_scores(view, members)) {
            Some((set, scores)) => (Snapshot::new(set, scope.engine(), key), scores),
            None => {
                let packed = self.snapshot(key);
                let scores = packed.zmscore(members);
                (packed, scores)
            }
        })
    }
}

/// `None` for a packed set, whose snapshot finds members by itself.
fn indexed_with_scores(view: &View<'_>, members: &[&[u8]]) -> Option<(SetSnapshot, Vec<Option<f64>>)> {
    let head = view.commit()?;
    let mut scores = view.scores(members.iter().copied());
    let set = view.snapshot(None);
    // The tree may be ahead of the view, and then the scores follow the commits in between.
    let (_, number) = set.source()?;
    if number != head.number {
        let last = successors(Some(head), |commit| commit.next()).find(|commit| commit.number == number);
        let changed: HashMap<_, _> =
            head.later(last).flatten().map(|change| (&*change.member, change.after())).collect();
        for (score, member) in scores.iter_mut().zip(members) {
            *score = changed.get(member).copied().unwrap_or(*score);
        }
    }
    Some((set, scores))
}
