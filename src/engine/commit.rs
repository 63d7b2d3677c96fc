//! Committing a delta to one key, and all that follows any commit.

use smallvec::SmallVec;
use triomphe::Arc;

use super::shared::Engine;
use crate::clock::Millis;
use crate::keyspace::{Cell, Generation, Key, Waiter};
use crate::position::Position;
use crate::reclaim::{self, Guard};
use crate::set::{Delta, Size, State, Turn};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::fence;

/// About what a key's cell and its slot in a shard take.
const KEY_BYTES: usize = 48;

/// Something that a commit leaves for its thread to do once it is unpinned and has no key reserved.
pub enum Due {
    Wake(Arc<Waiter>),
    Turn(Turn),
    /// A deadline that is earlier than the key's last.
    Deadline(Millis, Position),
}

pub type Dues = SmallVec<[Due; 1]>;

/// A pinned thread at one key.
#[derive(Clone, Copy)]
pub struct Site<'g> {
    pub engine: &'g Engine,
    pub generation: &'g Generation,
    pub key: Key<'g>,
    pub guard: &'g Guard,
}

pub fn size_with_key(name: &[u8], set: Size) -> Size {
    if set.members == 0 { Size::default() } else { Size { bytes: set.bytes + KEY_BYTES + name.len(), ..set } }
}

impl<'g> Site<'g> {
    #[inline(always)]
    pub fn new(engine: &'g Engine, name: &'g [u8], guard: &'g Guard) -> Self {
        let generation = engine.keyspace.generation(guard);
        Site { engine, generation, key: generation.key_at(engine.keyspace.positions.of(name), name), guard }
    }

    /// Tries to apply `delta` to the `current` state, or to create the key. Tells whether it won the race.
    #[inline(always)]
    pub fn commit(self, current: Option<(&'g Cell, State<'g>)>, delta: &mut Delta<'g>, dues: &mut Dues) -> bool {
        let old = current.map(|(_, state)| state);
        let new = delta.next_state(old, self.engine.set_builder());
        let published = match current {
            Some((cell, old)) => cell.replace(old, new, self.guard).map(|new| (cell, new)),
            None => self.key.create(new, self.guard),
        };
        published.map(|(cell, new)| self.follow(cell, old, new, dues)).is_some()
    }

    /// Tries to empty a key whose deadline has passed. Whoever sees that does
    /// this before reporting absence, or a stalled PERSIST could revive the key.
    #[cold]
    pub fn expire(self, cell: &'g Cell, state: State<'g>) {
        let mut delta = Delta::on(&state.view());
        delta.delete();
        // An empty key leaves no dues.
        if self.commit(Some((cell, state)), &mut delta, &mut Dues::new()) {
            self.engine.chores.expired_keys.fetch_add(1, Relaxed);
        }
    }

    /// Counts, reaps, wakes and paces, for a key that has gone from `old` to `new`.
    #[inline(always)]
    pub fn follow(self, cell: &Cell, old: Option<State<'_>>, new: State<'_>, dues: &mut Dues) {
        let (was, is) = (old.map_or_else(Size::default, State::size), new.size());
        if was != is {
            self.generation.resize(size_with_key(self.key.name, was), size_with_key(self.key.name, is), self.guard);
        }
        let (old_deadline, deadline) = (old.map_or(Millis::NEVER, |old| old.meta().deadline), new.meta().deadline);
        let growth = isize::from(is.members > 0) - isize::from(was.members > 0);
        if growth != 0 || deadline != old_deadline {
            self.key.shard.count(growth, old_deadline, deadline);
        }
        if is.members == 0 {
            return self.key.reap(cell, self.guard);
        }
        if deadline < old_deadline {
            dues.push(Due::Deadline(deadline, self.key.position));
        }
        if growth > 0 {
            // Pairs with `Cell::set_first_waiter`. A waiter sleeps only after seeing the key empty.
            fence(SeqCst);
        }
        if let Some(waiter) = cell.first_waiter(self.guard) {
            dues.push(Due::Wake(waiter.clone_arc()));
        }
        if let Some(commit) = new.commit().filter(|commit| commit.number > 0) {
            if commit.must_report() {
                self.engine.chores.behind.push(self.key.position);
                reclaim::CHORES.ring();
            }
            if let Some(turn) = Turn::after(commit) {
                dues.push(Due::Turn(turn));
            }
        }
    }
}
