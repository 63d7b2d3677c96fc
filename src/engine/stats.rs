//! A store's counters.

use super::expiry::Census;
use super::shared::Engine;
use crate::reclaim;
use crate::sync::Ordering::Relaxed;

/// The figures of [`Store::stats`](crate::Store::stats). Each trails the writes that it counts by a moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Keys, with any that have just expired and are about to be removed.
    pub keys: usize,
    /// Those of them that have a deadline.
    pub expiring_keys: usize,
    /// The members of all keys.
    pub members: usize,
    /// An estimate of the memory that the keys and members take.
    pub bytes: usize,
    /// Keys that have been removed because their deadline passed, since the store was made.
    pub expired_keys: usize,
    /// Memory that waits to be freed. All stores of a process share it.
    pub garbage_bytes: usize,
    /// Writes that have yet to reach their set's order tree, but for the last 4 KiB of each set.
    pub backlog_bytes: usize,
    /// Blocking pops that are waiting.
    pub waiters: usize,
}

impl Stats {
    pub(crate) fn of(engine: &Engine) -> Stats {
        let guard = engine.keyspace.pin();
        let generation = engine.keyspace.generation(&guard);
        let (census, size) = (Census::of(generation), generation.size());
        Stats {
            keys: census.live.max(0) as usize,
            expiring_keys: census.expiring.max(0) as usize,
            members: size.members,
            bytes: size.bytes,
            expired_keys: engine.chores.expired_keys.load(Relaxed),
            garbage_bytes: reclaim::garbage_bytes(),
            backlog_bytes: engine.backlog.bytes(),
            waiters: engine.queues.waiters(),
        }
    }
}
