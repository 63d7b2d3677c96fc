//! ZREM, range removals and pops.

use hashbrown::HashSet;

use super::{Interval, Mode, Query, RankRange, Store, with_slices};
use crate::Members;
use crate::engine::{Retries, Scope};
use crate::set::{Backlog, Delta, Found};
use crate::tuning::SHORT_RANGE;

/// The end of a set that a pop takes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// The lowest scores, lowest first.
    Min,
    /// The highest scores, highest first.
    Max,
}

/// What a pop from one of several keys took.
#[derive(Clone, Debug, PartialEq)]
pub struct Popped {
    /// The key that was popped from.
    pub key: Vec<u8>,
    /// At least one member, in the order of popping.
    pub members: Members,
}

impl<M: Mode> Store<M> {
    /// Removes a member, and tells whether it was there (ZREM). A key goes with its last member.
    ///
    /// Lock-free: it waits only while the key is reserved.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert!(store.zrem("board", "John"));
    /// assert!(!store.exists("board"));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zrem(&self, key: impl AsRef<[u8]>, member: impl AsRef<[u8]>) -> bool {
        remove_members(self.scope(), key.as_ref(), &[member.as_ref()]) == 1
    }

    /// Removes many members at one instant, and returns how many were there (ZREM).
    ///
    /// It waits while the key is reserved, and reserves it if the write is large or keeps losing races.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// assert_eq!(store.zrem_multiple("board", ["John", "nobody"]), 1);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zrem_multiple(&self, key: impl AsRef<[u8]>, members: impl IntoIterator<Item = impl AsRef<[u8]>>) -> usize {
        with_slices(members, |members| remove_members(self.scope(), key.as_ref(), members))
    }

    /// Removes the k members of an interval in O(k log n), and returns k
    /// (ZREMRANGEBYRANK, ZREMRANGEBYSCORE, ZREMRANGEBYLEX).
    ///
    /// It may wait for the order lock, and otherwise as [`zrem_multiple`](Self::zrem_multiple) does.
    ///
    /// ```
    /// # use zstore::ScoreRange;
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("hits", [("a", 100.0), ("b", 160.0), ("c", 170.0)])?;
    /// assert_eq!(store.zremrange("hits", ScoreRange::new(..=160.0)?), 2);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zremrange<'a>(&self, key: impl AsRef<[u8]>, interval: impl Into<Interval<'a>>) -> usize {
        remove_range(self.scope(), key.as_ref(), &Query::new(interval), None)
    }

    /// Removes and returns up to `count` members from one end.
    ///
    /// It waits as [`zremrange`](Self::zremrange) does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("jobs", [("late", 9.0), ("soon", 1.0)])?;
    /// assert_eq!(store.zpop("jobs", zstore::End::Min, 5).len(), 2);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zpop(&self, key: impl AsRef<[u8]>, end: End, count: usize) -> Members {
        pop(self.scope(), key.as_ref(), end, count)
    }

    /// Removes and returns up to `count` members with the lowest scores (ZPOPMIN).
    ///
    /// It waits as [`zremrange`](Self::zremrange) does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("jobs", [("late", 9.0), ("soon", 1.0)])?;
    /// assert_eq!(store.zpopmin("jobs", 1).first(), Some((&b"soon"[..], 1.0)));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zpopmin(&self, key: impl AsRef<[u8]>, count: usize) -> Members {
        self.zpop(key, End::Min, count)
    }

    /// Removes and returns up to `count` members with the highest scores (ZPOPMAX).
    ///
    /// It waits as [`zremrange`](Self::zremrange) does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("bids", [("low", 1.0), ("high", 9.0)])?;
    /// assert_eq!(store.zpopmax("bids", 1).first(), Some((&b"high"[..], 9.0)));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zpopmax(&self, key: impl AsRef<[u8]>, count: usize) -> Members {
        self.zpop(key, End::Max, count)
    }

    /// Pops up to `count` members from the first of `keys` that has any (ZMPOP).
    ///
    /// It reserves the keys, unless the first has members.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("normal", "job", 1.0)?;
    /// let popped = store.zmpop(["urgent", "normal"], zstore::End::Min, 10).unwrap();
    /// assert_eq!(popped.key, b"normal");
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zmpop(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>, end: End, count: usize) -> Option<Popped> {
        with_slices(keys, |keys| pop_first(self.scope(), keys, end, count))
    }
}

fn remove_members(scope: Scope<'_>, key: &[u8], members: &[&[u8]]) -> usize {
    let distinct: Vec<&[u8]>;
    let members = if members.len() > 1 {
        let mut seen = HashSet::with_capacity(members.len());
        distinct = members.iter().copied().filter(|&member| seen.insert(member)).collect();
        &distinct
    } else {
        members
    };
    scope.modify(key, Retries::for_members(members.len()), |view, delta| {
        match members {
            [member] => delta.set(member, view.find(member), None),
            _ => {
                for (member, score) in members.iter().zip(view.scores(members.iter().copied())) {
                    delta.set(member, Found::at(score), None);
                }
            }
        }
        view.len() - delta.len_after()
    })
}

fn remove_all(members: &Members, delta: &mut Delta<'_>) {
    members.iter().for_each(|(member, score)| delta.set(member, Found::at(Some(score)), None));
}

/// Removes what `query` selects, and returns the number of members. They go to `removed`, if given.
fn remove_range(scope: Scope<'_>, key: &[u8], query: &Query<'_>, removed: Option<&mut Members>) -> usize {
    let short = scope.modify(key, Retries::FEW, |view, delta| {
        // Pops would meet their own predecessors among the pending changes, so they catch up instead.
        let members = view.ordered(Backlog::None, |ordered| {
            let ranks = query.ranks(ordered);
            view.prefetch_next_removal(ordered, &ranks);
            (ranks.len() <= SHORT_RANGE).then(|| query.list_ranks(ordered, ranks))
        })?;
        remove_all(&members, delta);
        Some(members)
    });
    let (count, members) = match short {
        Some(members) => (members.len(), members),
        None => scope.together(&[key], |scope| {
            let set = scope.snapshot(key);
            let count = query.ranks(&set.ordered()).len();
            let whole = count == set.len();
            let members = if whole && removed.is_none() { Members::new() } else { query.list_all(&set) };
            scope.modify(key, Retries::FEW, |view, delta| match whole {
                true if view.exists() => delta.delete(),
                true => {}
                false => remove_all(&members, delta),
            });
            (count, members)
        }),
    };
    if let Some(removed) = removed {
        *removed = members;
    }
    count
}

fn pop(scope: Scope<'_>, key: &[u8], end: End, count: usize) -> Members {
    let query = Query::new(RankRange::new(0, -1)).limit(count);
    let mut popped = Members::new();
    remove_range(scope, key, &if end == End::Max { query.rev() } else { query }, Some(&mut popped));
    popped
}

pub(super) fn pop_first(scope: Scope<'_>, keys: &[&[u8]], end: End, count: usize) -> Option<Popped> {
    let pop_from = |scope: Scope<'_>, key: &[u8]| {
        let members = pop(scope, key, end, count);
        (!members.is_empty()).then(|| Popped { key: key.to_vec(), members })
    };
    pop_from(scope, keys.first()?).or_else(|| match keys {
        [_] => None,
        _ => scope.together(keys, |scope| keys.iter().find_map(|key| pop_from(scope, key))),
    })
}
