//! Reads outside transactions. None of them waits for a writer.

use std::ops::RangeInclusive;

use super::commit::Site;
use super::shared::Engine;
use crate::keyspace::{Cell, Head, Key};
use crate::log::Pinned;
use crate::position::Position;
use crate::set::{State, View};
use crate::table::Walked;
use crate::tuning::{READ_ATTEMPTS, SCAN_STEP};

/// The key's state, which may be empty, or `None` if it has no cell or has expired.
#[inline]
pub fn state<'g>(engine: &'g Engine, name: &'g [u8], pinned: &'g Pinned<'g>) -> Option<State<'g>> {
    state_in(engine, name, engine.keyspace.key(name, pinned).find(pinned)?, pinned)
}

#[inline]
pub fn state_in<'g>(engine: &'g Engine, name: &'g [u8], cell: &'g Cell, pinned: &'g Pinned<'g>) -> Option<State<'g>> {
    match cell.head(pinned) {
        Head::State(state) if !engine.clock.has_reached(state.meta().deadline) => Some(state),
        Head::Dead => None,
        _ => unusual_state(engine, name, pinned),
    }
}

#[inline(never)]
fn unusual_state<'g>(engine: &'g Engine, name: &'g [u8], pinned: &'g Pinned<'g>) -> Option<State<'g>> {
    loop {
        let site = Site::new(engine, name, pinned);
        let cell = site.key.find(pinned)?;
        match cell.head(pinned) {
            Head::State(state) if engine.clock.has_reached(state.meta().deadline) => match engine.clock.is_replica() {
                true => return None,
                false => site.expire(cell, state),
            },
            Head::State(state) => return Some(state),
            Head::Reserved(claim) => {
                let state = claim.state(pinned);
                return (!claim.has_expired(state.meta().deadline, &engine.clock)).then_some(state);
            }
            Head::Dead => return None,
            Head::Flushed => {}
        }
    }
}

/// For a read of the table alone, which no write can make start again.
#[inline]
pub fn read<R>(engine: &Engine, name: &[u8], read: impl FnOnce(&View<'_>) -> R) -> R {
    read(&state(engine, name, &engine.keyspace.pin()).map_or_else(View::missing, State::view))
}

/// For a read of the tree, which starts again if the set is renamed under it. `None` if that keeps happening.
#[inline]
pub fn read_in_order<R>(engine: &Engine, name: &[u8], mut read: impl FnMut(Option<State<'_>>) -> R) -> Option<R> {
    for _ in 0..READ_ATTEMPTS {
        let pinned = engine.keyspace.pin();
        let state = state(engine, name, &pinned);
        let result = read(state);
        if state.and_then(State::commit).is_none_or(|commit| commit.is_intact()) {
            return Some(result);
        }
    }
    None
}

/// Visits cells in `range`, across shards, until `visit` has counted `count` of them by returning true.
/// It pins for a bounded stretch at a time.
pub fn walk_cells(
    engine: &Engine,
    range: RangeInclusive<Position>,
    count: usize,
    mut visit: impl for<'g> FnMut(Key<'g>, &'g Cell, &'g Pinned<'g>) -> bool,
) -> Walked {
    let mut total = Walked { examined: 0, next: Some(*range.start()) };
    while let Some(from) = total.next.filter(|_| total.examined < count) {
        let pinned = engine.keyspace.pin();
        let shard = engine.keyspace.generation(&pinned).shard(from);
        let step = (count - total.examined).min(SCAN_STEP);
        let walked = Key::walk(shard, from..=*range.end(), step, &pinned, |key, cell| {
            total.examined += usize::from(visit(key, cell, &pinned));
        });
        total.next = walked.next.or_else(|| shard.span.last().successor()).filter(|next| range.contains(next));
    }
    total
}

pub fn is_reserved(engine: &Engine, name: &[u8]) -> bool {
    let pinned = engine.keyspace.pin();
    engine.keyspace.key(name, &pinned).find(&pinned).is_some_and(|cell| matches!(cell.head(&pinned), Head::Reserved(_)))
}

#[cfg(zstore_loom)]
pub fn backlog(engine: &Engine, name: &[u8]) -> usize {
    state(engine, name, &engine.keyspace.pin()).and_then(State::commit).map_or(0, |head| head.backlog())
}

pub fn has_waiters(engine: &Engine, name: &[u8]) -> bool {
    let pinned = engine.keyspace.pin();
    engine.keyspace.key(name, &pinned).find(&pinned).is_some_and(|cell| cell.first_waiter(&pinned).is_some())
}
