//! The guard that owns a transaction's keys.
//!
//! A reserved key's state cannot be replaced, so it cannot be retired either,
//! and the guard lends it out with no pin. Committing pins the thread until the
//! guard is dropped, so what was lent stays valid for as long as it is borrowed.
#![allow(unsafe_code)]

use std::cell::{self, OnceCell};
use std::{mem, ptr};

use smallvec::SmallVec;
use triomphe::Arc;

use super::cell::{Cell, Head, Hold};
use super::claim::Claims;
use super::generation::{Generation, Keyspace};
use crate::Member;
use crate::clock::{Clock, Millis};
use crate::log::Pinned;
use crate::member::same_bytes;
use crate::reclaim::{self, Guard};
use crate::set::{NewState, State};
use crate::sync::{Mutex, MutexGuard};

/// Most transactions have one or two keys.
pub type PerKey<T> = SmallVec<[T; 2]>;

/// Dropping it without a commit leaves the keys as they were.
pub struct Reservation<'k> {
    keyspace: &'k Keyspace,
    pub generation: u64,
    claims: Claims,
    /// Sorted by name, which is the order in which all transactions lock.
    keys: PerKey<Reserved>,
    /// How many of their turnstiles it has locked.
    locked: usize,
    has_ended: cell::Cell<bool>,
    guard: OnceCell<Guard>,
}

struct Reserved {
    name: Member,
    hold: Hold,
    /// The state that was reserved, or null until then.
    before: *mut (),
}

impl<'k> Reservation<'k> {
    #[inline(always)]
    pub fn new(keyspace: &'k Keyspace, keys: usize) -> Self {
        Reservation {
            keyspace,
            generation: 0,
            claims: Claims::new(keys),
            keys: PerKey::new(),
            locked: 0,
            has_ended: false.into(),
            guard: OnceCell::new(),
        }
    }

    /// Reserves `names`, which are sorted and distinct, unless a flush comes between. `wait` locks a turnstile.
    #[inline]
    pub fn take(&mut self, names: &[&[u8]], wait: impl Fn(&Mutex<()>) -> MutexGuard<'_, ()>) -> bool {
        assert!(self.keys.is_empty());
        let guard = self.keyspace.pin();
        let generation = self.keyspace.generation(&guard);
        self.generation = generation.number;
        // Holding and reserving are barriers, between which cache misses would not overlap.
        let mut found = PerKey::new();
        for name in names {
            let key = generation.key_at(self.keyspace.positions.of(name), name);
            found.push((key, key.find(&guard).inspect(|cell| cell.prefetch_state())));
        }
        for &(key, cell) in &found {
            let Some(hold) = key.hold(cell, &guard) else { return false };
            self.keys.push(Reserved { name: key.name.into(), hold, before: ptr::null_mut() });
        }
        drop(found);

        let mut guard = Some(guard);
        for turnstile in self.keys.iter().map(|key| &key.hold.cell().turnstile) {
            mem::forget(turnstile.try_lock().unwrap_or_else(|| {
                // Waiting happens unpinned, so that it holds up no freeing.
                guard = None;
                wait(turnstile)
            }));
            self.locked += 1;
        }
        let guard = guard.unwrap_or_else(|| self.keyspace.pin());
        self.keys.iter_mut().enumerate().all(|(index, key)| {
            // With the turnstile and a hold, the only other possibility is a flush.
            while let Head::State(state) = key.hold.cell().head(&guard) {
                self.claims.get(index).set_before(state);
                // SAFETY: we hold the turnstile, and retire the claims last.
                if unsafe { key.hold.cell().reserve(state, self.claims.get(index)) } {
                    key.before = state.as_raw();
                    return true;
                }
            }
            false
        })
    }

    #[inline]
    pub fn index_of(&self, name: &[u8]) -> Option<usize> {
        match &self.keys[..] {
            few @ ([_] | [_, _]) => few.iter().position(|key| same_bytes(&key.name, name)),
            many => many.binary_search_by(|key| (*key.name).cmp(name)).ok(),
        }
    }

    #[inline]
    pub fn name(&self, index: usize) -> &[u8] {
        &self.keys[index].name
    }

    #[inline]
    pub fn hold(&self, index: usize) -> &Hold {
        &self.keys[index].hold
    }

    /// The state in which a key was reserved.
    #[inline]
    pub fn state(&self, index: usize) -> State<'_> {
        let before = self.keys[index].before;
        assert!(!before.is_null());
        // SAFETY: see the module's comment.
        unsafe { State::from_raw(before) }
    }

    /// The transaction's time, read from the clock on first use.
    pub fn now(&self, clock: &Clock) -> Millis {
        self.claims.now(clock)
    }

    /// Pins the thread, which then stays so until the reservation is dropped.
    #[inline]
    pub fn pin(&self) -> Pinned<'k> {
        self.guard.get_or_init(reclaim::pin);
        self.keyspace.pin()
    }

    fn reserved(&self) -> impl Iterator<Item = (&Cell, State<'_>)> {
        let reserved = self.keys.iter().take_while(|key| !key.before.is_null());
        reserved.enumerate().map(|(index, key)| (key.hold.cell(), self.state(index)))
    }

    /// Gives the keys their `states` at one instant, and returns them. A key without one stays as it is.
    /// Each is made from a state of this reservation, and no two from the same.
    pub fn commit<'r>(
        &'r self,
        states: &mut [Option<NewState<'_>>],
        guard: &'r Pinned<'r>,
    ) -> PerKey<Option<State<'r>>> {
        assert!(!self.has_ended.replace(true) && states.len() == self.keys.len());
        self.guard.get_or_init(reclaim::pin);
        let mut kept_sets = PerKey::new();
        for (index, (_, before)) in self.reserved().enumerate() {
            if states[index].is_none() && before.is_empty() {
                // Somebody who read this empty state before we held the cell may still try to kill it.
                states[index] = Some(NewState::empty(before.meta().version));
            }
            if let Some(state) = &states[index] {
                self.claims.get(index).set_after(state);
                state.continued_set().into_iter().for_each(|set| kept_sets.push(set));
            }
        }
        kept_sets.sort_unstable();
        self.claims.commit();

        let mut published = PerKey::new();
        for ((cell, before), state) in self.reserved().zip(states) {
            // SAFETY: we reserved the cell, and the commit above made the state take effect. A replaced state is
            // retired unless some key still has its set.
            unsafe {
                let after = state.take().map(|state| state.into_published(guard));
                cell.unreserve(after.or(Some(before)));
                if after.is_some() && before.set().is_none_or(|set| kept_sets.binary_search(&set).is_err()) {
                    before.retire(guard);
                }
                published.push(after);
            }
        }
        published
    }

    /// Ends the reservation by putting `generation`, which has no set of the old one, in place.
    pub fn flush(&self, generation: Arc<Generation>, guard: &Pinned<'_>) {
        assert!(!self.has_ended.replace(true));
        self.guard.get_or_init(reclaim::pin);
        self.keyspace.replace(generation, guard);
        for (cell, before) in self.reserved() {
            // SAFETY: we reserved the cell, which no longer has the state.
            unsafe {
                cell.unreserve(None);
                before.retire(guard);
            }
        }
    }
}

impl Drop for Reservation<'_> {
    #[inline]
    fn drop(&mut self) {
        let guard = &self.pin();
        if !self.has_ended.get() {
            self.commit(&mut self.keys.iter().map(|_| None).collect::<PerKey<_>>(), guard);
        }
        while let Some(key) = self.keys.pop() {
            if self.keys.len() < self.locked {
                // SAFETY: `take` locked it, and forgot the guard.
                unsafe { key.hold.cell().turnstile.force_unlock() };
            }
            self.keyspace.let_go(&key.name, key.hold, guard);
        }
        // SAFETY: no cell points to a claim any more.
        unsafe { self.claims.retire(guard) };
    }
}
