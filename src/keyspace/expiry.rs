//! Sweeping out expired keys that nobody touches.
//!
//! There is no index of deadlines to keep up on every write. Each shard knows
//! only its earliest deadline, and is walked once that has passed.

use super::cell::Head;
use super::{Census, Engine};
use crate::clock::Millis;
use crate::reclaim;
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::fence;
use crate::tuning::SHARD_BITS;

pub const SHARDS: usize = 1 << SHARD_BITS;

/// The keys that a sweep looked at, and those of them that it kept.
#[derive(Default)]
pub struct Swept {
    pub examined: usize,
    pub kept: usize,
}

impl Engine {
    /// Removes the expired keys of one shard, if it can have any.
    pub(super) fn sweep(&self, index: usize) -> Swept {
        let _sweeping = self.sweeping[index].lock();
        let span = {
            let guard = reclaim::pin();
            let shard = &self.keyspace(&guard).shards[index];
            if !self.clock.has_reached(Millis(shard.earliest.load(Relaxed))) {
                return Swept::default();
            }
            shard.earliest.swap(Millis::NEVER.0, Relaxed);
            shard.span
        };
        // Pairs with `Shard::note`.
        fence(SeqCst);

        let (now, mut earliest, mut kept) = (self.clock.now(), Millis::NEVER, 0);
        let walked = self.walk_cells(span.first..=span.last(), usize::MAX, |place, cell, guard| {
            let state = loop {
                match cell.head(guard) {
                    Head::State(state) if state.meta().deadline <= now => {
                        self.expire(place, cell, state, guard);
                    }
                    Head::State(state) => break Some(state),
                    // Even if its deadline has passed, it must wait for the next sweep.
                    Head::Reserved(claim) => break Some(claim.state(guard)),
                    Head::Dead | Head::Flushed => break None,
                }
            };
            if let Some(state) = state.filter(|state| !state.is_empty()) {
                earliest = earliest.min(state.meta().deadline);
                kept += 1;
            }
            true
        });
        self.keyspace(&reclaim::pin()).shards[index].lower_earliest(earliest);
        Swept { examined: walked.examined, kept }
    }

    pub(super) fn has_deadlines(&self) -> bool {
        let guard = reclaim::pin();
        self.keyspace(&guard).shards.iter().any(|shard| shard.expiring.load(Relaxed) > 0)
    }

    /// Counts the keys, having removed those that have expired.
    pub(super) fn census(&self) -> Census {
        if self.has_deadlines() {
            (0..SHARDS).for_each(|index| _ = self.sweep(index));
        }
        let guard = reclaim::pin();
        self.keyspace(&guard).shards.iter().fold(Census::default(), |sum, shard| Census {
            live: sum.live + shard.live.load(Relaxed),
            expiring: sum.expiring + shard.expiring.load(Relaxed),
        })
    }
}
