//! What writers do for a capture: keep the state that a key had at the cut, until the walk has passed it.

use crate::Member;
use crate::clock::Millis;
use crate::keyspace::Key;
use crate::log::Offset;
use crate::position::Position;
use crate::set::{Retained, State};
use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicU64, Inbox};

pub struct SetAside {
    generation: u64,
    /// The cut, or one that is about to be tried. Relaxed: the claim that makes it the cut publishes it.
    cut: AtomicU64,
    /// The capture leaves out the keys that expire by this time. It is published with `cut`.
    time: AtomicU64,
    /// The walk has the states of all keys before this position.
    passed: AtomicU64,
    pub states: Inbox<OldState>,
}

pub struct OldState {
    pub position: Position,
    pub key: Member,
    /// Of the record that replaced it.
    pub replaced_at: Offset,
    pub state: Retained,
}

impl SetAside {
    pub fn new(generation: u64) -> Self {
        let [cut, time, passed] = [Offset::MAX, 0, 0].map(AtomicU64::new);
        SetAside { generation, cut, time, passed, states: Inbox::new() }
    }

    pub fn announce(&self, cut: Offset, time: Millis) {
        self.cut.store(cut, Relaxed);
        self.time.store(time.0, Relaxed);
    }

    pub fn time(&self) -> Millis {
        Millis(self.time.load(Relaxed))
    }

    pub fn pass(&self, position: Position) {
        // Release pairs with `wants`: the walk's reads come before the write that is spared the work.
        self.passed.store(position.word(), Release);
    }

    /// Whether `state`, which the record at `offset` means to replace, is one that the walk is yet to find.
    pub fn wants(&self, generation: u64, key: Key<'_>, state: State<'_>, offset: Offset) -> bool {
        let cut = self.cut.load(Relaxed);
        generation == self.generation
            && (state.stamp().offset() < cut && cut <= offset)
            && key.position.word() >= self.passed.load(Acquire)
            && !state.is_empty()
    }

    /// The caller has seen that `state` was still the key's after it claimed its record, and has not replaced it yet.
    ///
    /// The write lets the set live `until` then. One that read the clock in time saves a key that looks expired.
    pub fn keep(&self, key: Key<'_>, state: State<'_>, replaced_at: Offset, until: Millis) {
        let (is_live, state) = (state.meta().deadline.max(until) > self.time(), Retained::of(state));
        // Even if it is not live, for a write that would have saved it and loses to this one.
        state.ask_to_keep();
        if is_live {
            self.states.push(OldState { position: key.position, key: key.name.into(), replaced_at, state });
        }
    }
}
