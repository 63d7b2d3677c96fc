//! One point in time across all keys, read key by key while writers run.
//!
//! The point is a cut of the log. Each state is stamped with the offset of its
//! record, so the walk can tell the states from before the cut. A writer that
//! replaces one that the walk has yet to pass sets it aside first.

use std::collections::BTreeMap;
use std::mem;

use triomphe::Arc;

use super::aside::SetAside;
use super::shared::Engine;
use crate::clock::Millis;
use crate::keyspace::{Generation, Head, Key};
use crate::log::{Cut, Follower, Log, Logging};
use crate::position::Position;
use crate::set::{Retained, SetSnapshot};
use crate::sync::MutexGuard;
use crate::tuning::SCAN_STEP;
use crate::{Member, reclaim};

/// Cuts the log for a follower that needs no snapshot.
pub fn follow(engine: &Engine) -> Follower {
    let log = engine.keyspace.journal.switch_on();
    let mut follower = Follower::new(log.clone());
    let _no_flush = engine.flushing.lock();
    let generation = engine.keyspace.generation(&engine.keyspace.pin()).number;
    follower.start(cut(&log, generation, false, |_| ()));
    follower
}

pub(super) fn cut(log: &Log, generation: u64, ends_segment: bool, announce: impl Fn(u64)) -> Cut {
    Cut { offset: log.cut(ends_segment, announce), generation: generation.wrapping_add(log.generation_shift) }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The keys that a reader would have seen.
    Snapshot,
    /// Every key whose expiry is not in the log before the cut, for a follower that starts there.
    Feed,
    /// The same, for the save that the log's files go on from.
    Checkpoint,
}

/// Gives every key as it was at the cut. Captures of one store take turns.
pub struct Capture<'e> {
    engine: &'e Engine,
    pub cut: Cut,
    pub follower: Option<Follower>,
    /// A flush leaves it as it is. `None` only while the capture is dropped.
    generation: Option<Arc<Generation>>,
    aside: Arc<SetAside>,
    /// What was set aside ahead of the walk.
    ahead: BTreeMap<(Position, Member), Retained>,
    /// What was set aside for a cut that did not succeed.
    unwanted: Vec<Retained>,
    next: Option<Position>,
    ready: std::vec::IntoIter<(Member, SetSnapshot)>,
    _logging: Logging,
    _turn: MutexGuard<'e, ()>,
}

impl<'e> Capture<'e> {
    pub fn start(engine: &'e Engine, purpose: Purpose) -> Self {
        Capture::start_in(Capture::await_turn(engine), engine, purpose)
    }

    pub fn await_turn(engine: &Engine) -> MutexGuard<'_, ()> {
        engine.capturing.lock()
    }

    pub fn start_in(turn: MutexGuard<'e, ()>, engine: &'e Engine, purpose: Purpose) -> Self {
        let log = engine.keyspace.journal.switch_on();
        let mut follower = (purpose == Purpose::Feed).then(|| Follower::new(log.clone()));
        let no_flush = engine.flushing.lock();
        let generation = engine.keyspace.shared_generation(&engine.keyspace.pin()).clone_arc();
        let aside = Arc::new(SetAside::new(generation.number));
        engine.aside.replace(Some(Arc::clone(&aside)), 0, &reclaim::pin());
        let cut = cut(&log, generation.number, purpose == Purpose::Checkpoint, |offset| {
            aside.announce(offset, if purpose == Purpose::Snapshot { engine.clock.now() } else { Millis(0) });
        });
        drop(no_flush);
        if purpose == Purpose::Snapshot {
            // The walk commits no expiry, so a stalled PERSIST has to land before it leaves a key out.
            reclaim::wait_for_pins();
        }
        follower.iter_mut().for_each(|follower| follower.start(cut));
        Capture {
            engine,
            cut,
            follower,
            generation: Some(generation),
            aside,
            ahead: BTreeMap::new(),
            unwanted: Vec::new(),
            next: Some(Position::FIRST),
            ready: Vec::new().into_iter(),
            _logging: log,
            _turn: turn,
        }
    }

    /// The states from before the cut that are still in place, for some keys from `from` on.
    fn walk(&mut self, from: Position) -> Vec<((Position, Member), Retained)> {
        let (pinned, time, mut found) = (self.engine.keyspace.pin(), self.aside.time(), Vec::new());
        let shard = self.generation.as_ref().expect("the capture is alive").shard(from);
        let walked = Key::walk(shard, from..=Position::LAST, SCAN_STEP, &pinned, |key, cell| {
            let (state, claim) = match cell.head(&pinned) {
                Head::State(state) => (state, None),
                Head::Reserved(claim) => (claim.state(&pinned), Some(claim)),
                Head::Dead | Head::Flushed => return,
            };
            let deadline = state.meta().deadline;
            let has_expired =
                deadline <= time && claim.is_none_or(|claim| claim.has_expired(deadline, &self.engine.clock));
            if !has_expired && !state.is_empty() && state.stamp().offset() < self.cut.offset {
                found.push(((key.position, key.name.into()), Retained::of(state)));
            }
        });
        self.next = walked.next.or_else(|| shard.span.last().successor());
        found
    }

    fn step(&mut self, from: Position) {
        let mut found = self.walk(from);
        // A state is set aside before it is replaced, so whatever the walk has missed is here by now.
        for old in self.aside.states.take_all() {
            match old.position {
                _ if old.replaced_at < self.cut.offset => self.unwanted.push(old.state),
                position if position < from => drop(old.state.take()),
                position => _ = self.ahead.insert((position, old.key), old.state),
            }
        }
        let later = self.next.map(|next| self.ahead.split_off(&(next, Member::EMPTY))).unwrap_or_default();
        let mut missed = mem::replace(&mut self.ahead, later);
        if !missed.is_empty() {
            found.iter().for_each(|(key, _)| drop(missed.remove(key)));
            found.extend(missed);
        }
        let snapshot = |((_, key), state): ((_, Member), Retained)| (key, state.take().expect("its order was kept"));
        self.ready = found.into_iter().map(snapshot).collect::<Vec<_>>().into_iter();
        self.next.inspect(|&next| self.aside.pass(next));
    }
}

impl Iterator for Capture<'_> {
    type Item = (Member, SetSnapshot);

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.len() == 0 {
            self.step(self.next?);
        }
        self.ready.next()
    }
}

impl Drop for Capture<'_> {
    /// Lets go of every order that a writer has asked to keep, so that none lingers or misleads the next capture.
    fn drop(&mut self) {
        self.engine.aside.replace(None, 0, &reclaim::pin());
        reclaim::wait_for_pins();
        let late = self.aside.states.take_all().into_iter().map(|old| old.state);
        let left = mem::take(&mut self.ahead).into_values().chain(self.unwanted.drain(..));
        left.chain(late).for_each(|state| drop(state.take()));
        if let Some(generation) = self.generation.take() {
            let bytes = generation.garbage_bytes();
            reclaim::release(generation, bytes);
        }
    }
}
