//! What all handles of one store share, and the life cycle of its cells.
#![allow(unsafe_code)]

use std::sync::{Arc, OnceLock, Weak};

use super::blocking::Blocked;
use super::capture::Capture;
use super::cell::{Cell, Head, Hold};
use super::expiry::SHARDS;
use super::shard::{Key, Keyspace};
use crate::PackedLimits;
use crate::clock::{Clock, Millis};
use crate::position::Positions;
use crate::reclaim::{Garbage, Guard, Landfill};
use crate::set::{Meta, NewState, SetBuilder, State};
use crate::sync::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sync::statistic::AtomicUsize;
use crate::sync::{AtomicPtr, Mutex, thread};
use crate::tuning::HEAVY_GARBAGE_BYTES;

pub struct Engine {
    keyspace: AtomicPtr<Keyspace>,
    pub positions: Positions,
    pub clock: Clock,
    /// Both [`PackedLimits`]: members above the low eight bits, member length in them.
    packed_limits: AtomicUsize,
    pub(super) capture: Capture,
    pub(super) blocked: Box<Blocked>,
    /// Held while a shard is swept, so that a count can wait for the result.
    pub(super) sweeping: [Mutex<()>; SHARDS],
    pub(super) landfill: Landfill,
    pub(super) janitor: OnceLock<thread::Thread>,
    pub this: Weak<Engine>,
}

impl Engine {
    pub fn new(clock: Clock) -> Arc<Self> {
        let positions = Positions::new();
        let engine = Arc::new_cyclic(|this| Engine {
            keyspace: AtomicPtr::new(Box::into_raw(Keyspace::new(0, &positions))),
            positions,
            clock,
            packed_limits: AtomicUsize::new(0),
            capture: Capture::new(),
            blocked: Box::default(),
            sweeping: std::array::from_fn(|_| Mutex::new(())),
            landfill: Landfill::new(),
            janitor: OnceLock::new(),
            this: this.clone(),
        });
        engine.set_packed_limits(PackedLimits::default());
        engine
    }

    /// `limits` are within [`PackedLimits::MAX`].
    pub fn set_packed_limits(&self, limits: PackedLimits) {
        self.packed_limits.store(limits.members << 8 | limits.member_len, Relaxed);
    }

    #[inline]
    pub fn set_builder(&self) -> SetBuilder<'_> {
        let limits = self.packed_limits.load(Relaxed);
        SetBuilder {
            limits: PackedLimits { members: limits >> 8, member_len: limits & 0xff },
            positions: &self.positions,
        }
    }

    /// A call that goes on in a keyspace that is then flushed takes effect just before the flush.
    #[inline]
    pub(super) fn keyspace<'g>(&self, _: &'g Guard) -> &'g Keyspace {
        // SAFETY: a keyspace is retired only after it has been replaced. Acquire pairs with `replace_keyspace`.
        unsafe { &*self.keyspace.load(Acquire) }
    }

    #[inline]
    pub(super) fn place<'g>(&self, key: &'g [u8], guard: &'g Guard) -> Key<'g> {
        self.keyspace(guard).place(key, &self.positions)
    }

    /// The moment a flush takes effect.
    pub(super) fn replace_keyspace(&self, new: Box<Keyspace>, guard: &Guard) {
        let old = self.keyspace.swap(Box::into_raw(new), SeqCst);
        // SAFETY: the engine no longer leads to it.
        self.dispose(unsafe { Garbage::boxed(old) }, None, guard);
    }

    /// Frees `garbage` after a grace period: in passing if it is known to be small, else on the janitor's thread.
    #[inline]
    pub(super) fn dispose(&self, garbage: Garbage, bytes: Option<usize>, guard: &Guard) {
        match bytes {
            Some(bytes) if bytes < HEAVY_GARBAGE_BYTES => guard.retire(garbage, bytes),
            _ => {
                self.landfill.dump(garbage);
                self.wake_janitor();
            }
        }
    }

    /// # Safety
    /// The caller has just taken `state` from its cell, and no key has its set any more.
    #[inline]
    pub(super) unsafe fn dispose_state(&self, state: State<'_>, guard: &Guard) {
        // SAFETY: the caller's promise.
        let (garbage, bytes) = unsafe { state.into_garbage() };
        self.dispose(garbage, bytes, guard);
    }

    pub(super) fn wake_janitor(&self) {
        self.janitor.get().inspect(|janitor| janitor.unpark());
    }

    /// Tries to take the key from `old` to `new`, and does all that follows from that but wake waiters.
    #[inline(always)]
    pub(super) fn transition<'g>(
        &self,
        place: Key<'g>,
        cell: &'g Cell,
        old: State<'g>,
        new: NewState<'g>,
        guard: &'g Guard,
    ) -> Option<State<'g>> {
        let new = cell.replace(old, new, guard)?;
        place.shard.note(Some(old), new);
        if old.set().is_none() || old.set() != new.set() {
            // SAFETY: we replaced it, and without a transaction a set never moves to another key.
            unsafe { self.dispose_state(old, guard) };
        }
        if new.is_empty() {
            self.reap(place, cell, guard);
        }
        Some(new)
    }

    /// Tries to empty a key whose deadline has passed. Whoever sees that does
    /// this before reporting absence, or a stalled PERSIST could revive the key.
    #[cold]
    pub(super) fn expire<'g>(&self, place: Key<'g>, cell: &'g Cell, state: State<'g>, guard: &'g Guard) {
        self.transition(place, cell, state, NewState::empty(state.meta().next(Millis::NEVER)), guard);
    }

    /// Removes the cell if it is empty and nobody holds it.
    #[inline]
    pub(super) fn reap(&self, place: Key<'_>, cell: &Cell, guard: &Guard) {
        if let Some(state) = cell.try_kill(guard) {
            // SAFETY: we replaced it, and an empty state has no set.
            unsafe { self.dispose_state(state, guard) };
            place.unlink(cell, guard);
        }
    }

    /// Keeps the key's cell alive, making an empty one if need be. `None` if the keyspace has been flushed.
    ///
    /// `found` is the key's cell, if it was looked up under this pin.
    #[inline]
    pub(super) fn hold<'g>(&self, place: Key<'g>, mut found: Option<&'g Cell>, guard: &'g Guard) -> Option<Hold> {
        loop {
            let created = || place.create(NewState::empty(Meta::INITIAL), guard).map(|(cell, _)| cell);
            let Some(cell) = found.take().or_else(|| place.find(guard)).or_else(created) else { continue };
            let hold = place.hold(cell);
            let gone = loop {
                match cell.head(guard) {
                    Head::State(state) if state.is_empty() => {
                        // Somebody who has not seen the hold may be about to kill this very state.
                        if cell.replace(state, NewState::empty(state.meta()), guard).is_some() {
                            // SAFETY: we replaced it, and an empty state has no set.
                            unsafe { self.dispose_state(state, guard) };
                            return Some(hold);
                        }
                    }
                    Head::State(_) | Head::Reserved(_) => return Some(hold),
                    gone => break gone,
                }
            };
            self.let_go(place.key, hold, guard);
            match gone {
                Head::Dead => place.unlink(cell, guard),
                _ => return None,
            }
        }
    }

    #[inline]
    pub(super) fn let_go(&self, key: &[u8], hold: Hold, guard: &Guard) {
        let keyspace = self.keyspace(guard);
        if keyspace.generation != hold.generation || matches!(hold.cell().head(guard), Head::Dead) {
            // The keyspace's reference may be going at this very moment, whatever our pin.
            return self.dispose(hold.into_garbage(), None, guard);
        }
        let place = keyspace.place_at(hold.position, key);
        // SAFETY: we have just seen the cell alive in the current keyspace.
        self.reap(place, unsafe { hold.release(guard) }, guard);
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // SAFETY: no call is running, so nobody can reach the keyspace.
        drop(unsafe { Box::from_raw(self.keyspace.load(Acquire)) });
    }
}
