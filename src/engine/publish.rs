//! How a transaction ends: its drafts become one record of the log, and states that take effect together.

use triomphe::Arc;

use super::commit::{Due, Dues, Site};
use super::shared::Engine;
use crate::clock::Millis;
use crate::keyspace::{Generation, PerKey, Reservation};
use crate::log::{Offset, Pinned, Record};
use crate::set::{Delta, NewState};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::fence;

/// What a transaction has made of one of its keys.
pub struct Outcome<'r> {
    /// Used up, but for what the log needs.
    pub delta: Delta<'r>,
    /// The index of the key whose set it goes on from, if it keeps one.
    pub source: usize,
    pub had_expired: bool,
}

/// All that a transaction has done. Both lists are by key, and have `None` for a key that was not written.
pub struct Ending<'r, 'e> {
    pub engine: &'r Engine,
    pub reservation: &'r Reservation<'r>,
    pub outcomes: &'e [Option<Outcome<'r>>],
    pub states: &'e mut [Option<NewState<'r>>],
    /// From which key to which, in the order in which they were made.
    pub renames: &'e [(usize, usize)],
    pub flushes: bool,
}

impl<'r> Ending<'r, '_> {
    fn written(&self) -> impl Iterator<Item = (usize, &Outcome<'r>, &NewState<'r>)> {
        let pairs = self.outcomes.iter().zip(&*self.states).enumerate();
        pairs.filter_map(|(index, (outcome, state))| Some((index, outcome.as_ref()?, state.as_ref()?)))
    }

    /// Expiries come first, then the renames of sets that were there, and then what became of each key.
    fn write_to(&self, record: &mut Record<'_>) {
        let reservation = self.reservation;
        // Whose reserved set each key has, for one who has read the record so far.
        let has_set = |index| !self.flushes && !reservation.state(index).is_empty();
        let mut sets: PerKey<_> = (0..self.states.len()).map(|index| has_set(index).then_some(index)).collect();
        if self.flushes {
            record.flushed();
        }
        for (index, ..) in self.written().filter(|(_, outcome, _)| outcome.had_expired && !self.flushes) {
            record.key(reservation.name(index));
            record.expired();
            sets[index] = None;
        }
        for &(from, to) in self.renames {
            if let Some(set) = sets[from].take() {
                record.key(reservation.name(to));
                record.renamed_from(reservation.name(from));
                sets[to] = Some(set);
            }
        }
        for (index, outcome, state) in self.written() {
            record.key(reservation.name(index));
            let mut from = sets[index];
            if outcome.delta.keeps_set() && from.take_if(|&mut set| set != outcome.source).is_some() {
                record.deleted();
            }
            outcome.delta.record(from.map(|set| reservation.state(set)), state, record);
        }
    }

    pub fn commit(&mut self, dues: &mut Dues) {
        let (keyspace, is_write) = (&self.engine.keyspace, self.flushes || self.written().next().is_some());
        let mut record = None;
        let mut make_record = || {
            if let Some(log) = keyspace.journal.active().filter(|_| is_write && record.is_none()) {
                self.write_to(record.insert(Record::new(log, self.reservation.generation)));
            }
        };
        // A large record takes long, so it is made before pinning, unless the log is switched on just now.
        make_record();
        let pinned = &self.reservation.pin();
        make_record();
        let offset = record.as_mut().map(|record| record.claim(pinned));
        offset.inspect(|&offset| self.set_aside(offset, pinned));
        if self.flushes {
            self.publish_flush(offset, pinned, dues);
        } else {
            offset.inspect(|&offset| self.states.iter().flatten().for_each(|state| state.stamp().set(offset)));
            self.publish(pinned, dues);
        }
        if let Some(receipt) = record.as_mut().and_then(|record| record.end(true, pinned)) {
            dues.push(Due::Log(receipt));
        }
    }

    fn set_aside(&self, offset: Offset, pinned: &Pinned<'_>) {
        let (Some(aside), reservation) = (self.engine.aside.load(pinned), self.reservation) else { return };
        for index in (0..self.states.len()).filter(|&index| self.flushes || self.states[index].is_some()) {
            let key = self
                .engine
                .keyspace
                .generation(pinned)
                .key_at(reservation.hold(index).position, reservation.name(index));
            if aside.wants(reservation.generation, key, reservation.state(index), offset) {
                // Time has stood still for a reserved key.
                let had_expired = self.outcomes[index].as_ref().is_some_and(|outcome| outcome.had_expired);
                aside.keep(key, reservation.state(index), offset, if had_expired { Millis(0) } else { Millis::NEVER });
            }
        }
    }

    fn site<'g>(&self, generation: &'g Generation, index: usize, pinned: &'g Pinned<'g>) -> Site<'g>
    where
        'r: 'g,
    {
        let key = generation.key_at(self.reservation.hold(index).position, self.reservation.name(index));
        Site { engine: self.engine, generation, key, pinned }
    }

    fn publish(&mut self, pinned: &Pinned<'_>, dues: &mut Dues) {
        let (reservation, generation) = (self.reservation, self.engine.keyspace.generation(pinned));
        let published = reservation.commit(self.states, pinned);
        // Pairs with `Cell::set_first_waiter`, for a waiter that found the key reserved and then empty.
        fence(SeqCst);
        // After a flush, nothing of this is left to count.
        for (index, new) in published.into_iter().enumerate().filter(|_| generation.number == reservation.generation) {
            let (Some(outcome), Some(new)) = (&self.outcomes[index], new) else { continue };
            let (cell, old) = (reservation.hold(index).cell(), reservation.state(index));
            self.site(generation, index, pinned).follow(cell, Some(old), new, dues);
            if outcome.had_expired {
                self.engine.chores.expired_keys.fetch_add(1, Relaxed);
            }
        }
    }

    /// Every draft was made after the flush, so the states become the only keys of a new generation.
    fn publish_flush(&mut self, offset: Option<Offset>, pinned: &Pinned<'_>, dues: &mut Dues) {
        let generation = Arc::new(Generation::new(self.reservation.generation + 1, &self.engine.keyspace.positions));
        for index in 0..self.states.len() {
            let site = self.site(&generation, index, pinned);
            let state = self.states[index].take();
            if let Some((cell, new)) = state.and_then(|state| site.key.vacancy(pinned)?.fill(state, pinned)) {
                site.follow(cell, None, new, dues);
            }
        }
        offset.inspect(|&offset| generation.stamp.set(offset));
        self.reservation.flush(generation, pinned);
    }
}
