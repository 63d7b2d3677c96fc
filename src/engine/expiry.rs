//! Removing expired keys that nobody touches, at a cost that depends only on how many there are.

use std::ops::DerefMut;

use super::commit::Site;
use super::shared::Engine;
use crate::clock::Millis;
use crate::keyspace::{DeadlineIndex, Generation, Head, Key, Shard};
use crate::log::Pinned;
use crate::position::Position;
use crate::reclaim::{self};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::fence;
use crate::tuning::SWEEP_STEP;

/// A pinned thread with a shard's index of deadlines in hand.
struct Sweeper<'g> {
    engine: &'g Engine,
    generation: &'g Generation,
    index: &'g mut DeadlineIndex,
    now: Millis,
    pinned: &'g Pinned<'g>,
}

impl Sweeper<'_> {
    /// Expires the keys at a position whose entry has been taken out, or gives them a new entry.
    fn check(&mut self, position: Position) {
        let Sweeper { engine, generation, now, pinned, .. } = *self;
        Key::walk(generation.shard(position), position..=position, usize::MAX, pinned, |key, cell| {
            let deadline = loop {
                match cell.head(pinned) {
                    Head::State(state) if state.meta().deadline <= now => {
                        Site { engine, generation, key, pinned }.expire(cell, state);
                    }
                    Head::State(state) => break state.meta().deadline,
                    // Even if its deadline has passed, it must wait for a later sweep.
                    Head::Reserved(claim) => break claim.state(pinned).meta().deadline.max(Millis(now.0 + 1)),
                    Head::Dead | Head::Flushed => return,
                }
            };
            if deadline != Millis::NEVER {
                self.index.insert(deadline, position);
            }
        });
    }

    fn check_due(&mut self, most: usize) {
        for _ in 0..most {
            let Some(position) = self.index.take_due(self.now) else { return };
            self.check(position);
        }
    }
}

/// Enters a deadline. For each new entry, a writer clears up to eight that are due and two that may be stale,
/// so neither kind piles up however far the janitor falls behind.
pub fn schedule(engine: &Engine, deadline: Millis, position: Position) {
    const STALE_ALLOWANCE: usize = 8;
    let pinned = &engine.keyspace.pin();
    let generation = engine.keyspace.generation(pinned);
    let shard = generation.shard(position);
    if let Some(mut index) = shard.deadlines.add(deadline, position) {
        let paid = index.unpaid.min(SWEEP_STEP);
        index.unpaid -= paid;
        let mut sweeper = Sweeper { engine, generation, index: &mut index, now: engine.clock.sweep_time(), pinned };
        sweeper.check_due(8 * paid);
        let most = 2 * shard.expiring.load(Relaxed).max(0) as usize + STALE_ALLOWANCE;
        for _ in 0..(2 * paid).min(sweeper.index.len().saturating_sub(most)) {
            sweeper.index.take_next().inspect(|&position| sweeper.check(position));
        }
    }
    // Pairs with `sweep_if_due`: it sees the entry, or we see the time reset.
    fence(SeqCst);
    summon_janitor(engine, deadline);
}

/// Ends a recovery, during which nothing has expired.
pub fn start_clock(engine: &Engine) {
    engine.clock.start();
    sweep_soon(engine);
}

pub fn sweep_soon(engine: &Engine) {
    summon_janitor(engine, Millis(0));
    reclaim::CHORES.ring();
}

pub fn summon_janitor(engine: &Engine, deadline: Millis) {
    if deadline.0 < engine.chores.next_deadline.load(Relaxed) {
        engine.chores.next_deadline.fetch_min(deadline.0, SeqCst);
        reclaim::CHORES.ring();
    }
}

/// Expires what is due in each shard that `lock` gets, and returns the earliest deadline that may be left.
fn sweep<L: DerefMut<Target = DeadlineIndex>>(
    engine: &Engine,
    generation: &Generation,
    mut lock: impl FnMut(usize) -> Option<L>,
) -> Millis {
    let now = engine.clock.sweep_time();
    let sweep_shard = |shard| loop {
        let Some(mut index) = lock(shard) else { return now };
        // Read again while pinned, so that a store that becomes a replica can wait for the last removal.
        let pinned = &engine.keyspace.pin();
        let now = now.min(engine.clock.sweep_time());
        if index.earliest() > now {
            index.unpaid = 0;
            return index.earliest();
        }
        Sweeper { engine, generation, index: &mut index, now, pinned }.check_due(SWEEP_STEP);
    };
    (0..generation.shards.len()).map(sweep_shard).min().expect("there are shards")
}

fn with_generation<R>(engine: &Engine, use_it: impl FnOnce(&Generation) -> R) -> R {
    let generation = engine.keyspace.shared_generation(&engine.keyspace.pin()).clone_arc();
    let (result, bytes) = (use_it(&generation), generation.garbage_bytes());
    reclaim::release(generation, bytes);
    result
}

/// The janitor's sweep, which waits for nobody. Returns when the next is due.
pub fn sweep_if_due(engine: &Engine) -> Millis {
    let next = &engine.chores.next_deadline;
    if engine.clock.is_replica() {
        return Millis::NEVER;
    } else if engine.clock.has_reached(Millis(next.load(SeqCst))) {
        next.swap(Millis::NEVER.0, Relaxed);
        // Pairs with `schedule`.
        fence(SeqCst);
        let earliest =
            with_generation(engine, |all| sweep(engine, all, |shard| all.shards[shard].deadlines.try_lock()));
        next.fetch_min(earliest.0, Relaxed);
    }
    Millis(next.load(SeqCst))
}

/// Keys with members, and those of them with a deadline.
#[derive(Clone, Copy, Default)]
pub struct Census {
    pub live: isize,
    pub expiring: isize,
}

impl Census {
    pub fn of(generation: &Generation) -> Census {
        let sum = |count: fn(&Shard) -> isize| generation.shards.iter().map(|shard| count(shard)).sum();
        Census { live: sum(|shard| shard.live.load(Relaxed)), expiring: sum(|shard| shard.expiring.load(Relaxed)) }
    }

    /// Counts the keys, having removed those that have expired.
    pub fn after_sweep(engine: &Engine) -> Census {
        with_generation(engine, |all| {
            let expiring = |shard: usize| Some(&all.shards[shard]).filter(|shard| shard.expiring.load(Relaxed) > 0);
            sweep(engine, all, |shard| expiring(shard).map(|shard| shard.deadlines.lock()));
            Census::of(all)
        })
    }
}
