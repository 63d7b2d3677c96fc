//! Committing a delta to one key, and all that follows any commit.

use smallvec::SmallVec;
use triomphe::Arc;

use super::shared::Engine;
use crate::clock::Millis;
use crate::keyspace::{Cell, Generation, Key};
use crate::log::{Pinned, Receipt, Record};
use crate::position::Position;
use crate::reclaim;
use crate::set::{Delta, NewState, Size, State, Turn};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::Waiter;
use crate::sync::fence;

/// About what a key's cell and its slot in a shard take.
const KEY_BYTES: usize = 48;

/// Something that a commit leaves for its thread to do once it is unpinned and has no key reserved.
pub enum Due {
    Wake(Arc<Waiter>),
    Turn(Turn),
    /// A set with a backlog, for the janitor.
    Report(Position),
    /// A deadline that is earlier than the key's last.
    Deadline(Millis, Position),
    Log(Receipt),
}

pub type Dues = SmallVec<[Due; 1]>;

/// A pinned thread at one key.
#[derive(Clone, Copy)]
pub struct Site<'g> {
    pub engine: &'g Engine,
    pub generation: &'g Generation,
    pub key: Key<'g>,
    pub pinned: &'g Pinned<'g>,
}

/// For a thread that has only expired keys, and cannot pay. All that leaves is the log's, which the janitor attends to.
pub fn leave_to_janitor(dues: &Dues) {
    if !dues.is_empty() {
        reclaim::hurry_janitor();
    }
}

pub fn size_with_key(name: &[u8], set: Size) -> Size {
    if set.members == 0 { Size::default() } else { Size { bytes: set.bytes + KEY_BYTES + name.len(), ..set } }
}

impl<'g> Site<'g> {
    #[inline(always)]
    pub fn new(engine: &'g Engine, name: &'g [u8], pinned: &'g Pinned<'g>) -> Self {
        let generation = engine.keyspace.generation(pinned);
        Site { engine, generation, key: generation.key_at(engine.keyspace.positions.of(name), name), pinned }
    }

    /// Tries to apply `delta` to the `current` state, or to create the key. Tells whether it won the race.
    #[inline(always)]
    pub fn commit(self, current: Option<(&'g Cell, State<'g>)>, delta: &mut Delta<'g>, dues: &mut Dues) -> bool {
        let old = current.map(|(_, state)| state);
        let new = delta.next_state(old, self.engine.set_builder());
        let vacancy = if current.is_none() { self.key.vacancy(self.pinned) } else { None };
        let mut record = None;
        // The record is claimed after the head was loaded and before it is replaced, which gives the log its order.
        if let Some(log) = self.pinned.journal.active() {
            self.claim(record.insert(Record::new(log, self.generation.number)), current, delta, &new);
        }
        let published = match (current, vacancy) {
            (Some((cell, old)), _) => cell.replace(old, new, self.pinned).map(|new| (cell, new)),
            (None, Some(vacancy)) => vacancy.fill(new, self.pinned),
            (None, None) => None,
        };
        if let Some(record) = &mut record
            && let Some(receipt) = record.end(published.is_some(), self.pinned)
        {
            dues.push(Due::Log(receipt));
        }
        let Some((cell, new)) = published else { return false };
        self.follow(cell, old, new, dues);
        true
    }

    #[inline(never)]
    fn claim(
        self,
        record: &mut Record<'_>,
        current: Option<(&Cell, State<'_>)>,
        delta: &Delta<'_>,
        new: &NewState<'_>,
    ) {
        record.key(self.key.name);
        delta.record(current.map(|(_, old)| old), new, record);
        let offset = record.claim(self.pinned);
        new.stamp().set(offset);
        if let (Some((cell, old)), Some(aside)) = (current, self.engine.aside.load(self.pinned))
            && aside.wants(self.generation.number, self.key, old, offset)
            // A state that was replaced before the cut must not pass for the key's at the cut.
            && cell.is_at(old, self.pinned)
        {
            aside.keep(self.key, old, offset, delta.lives_until());
        }
    }

    /// Tries to empty a key whose deadline has passed. Whoever sees that does
    /// this before reporting absence, or a stalled PERSIST could revive the key.
    #[cold]
    pub fn expire(self, cell: &'g Cell, state: State<'g>) {
        let mut delta = Delta::on(&state.view());
        let mut dues = Dues::new();
        delta.expire();
        if self.commit(Some((cell, state)), &mut delta, &mut dues) {
            self.engine.chores.expired_keys.fetch_add(1, Relaxed);
        }
        leave_to_janitor(&dues);
    }

    /// Counts, reaps, wakes and paces, for a key that has gone from `old` to `new`.
    #[inline(always)]
    pub fn follow(self, cell: &Cell, old: Option<State<'_>>, new: State<'_>, dues: &mut Dues) {
        let (was, is) = (old.map_or_else(Size::default, State::size), new.size());
        if was != is {
            self.generation.resize(size_with_key(self.key.name, was), size_with_key(self.key.name, is), self.pinned);
        }
        let (old_deadline, deadline) = (old.map_or(Millis::NEVER, |old| old.meta().deadline), new.meta().deadline);
        let growth = isize::from(is.members > 0) - isize::from(was.members > 0);
        if growth != 0 || deadline != old_deadline {
            self.key.shard.count(growth, old_deadline, deadline);
        }
        if is.members == 0 {
            return self.key.reap(cell, self.pinned);
        }
        if deadline < old_deadline {
            dues.push(Due::Deadline(deadline, self.key.position));
        }
        if growth > 0 {
            // Pairs with `Cell::set_first_waiter`. A waiter sleeps only after seeing the key empty.
            fence(SeqCst);
        }
        if let Some(waiter) = cell.first_waiter(self.pinned) {
            dues.push(Due::Wake(waiter.clone_arc()));
        }
        if let Some(commit) = new.commit().filter(|commit| commit.number > 0) {
            if commit.must_report() {
                dues.push(Due::Report(self.key.position));
            }
            if let Some(turn) = Turn::after(commit) {
                dues.push(Due::Turn(turn));
            }
        }
    }
}
