//! How a transaction ends: its drafts become states, or are dropped, and its keys are let go.

use std::mem;
use std::sync::Arc;

use super::{PerKey, Slot, Stage, Txn};
use crate::keyspace::draft::Draft;
use crate::keyspace::shard::Keyspace;
use crate::reclaim::{self, Guard};
use crate::set::{Backlog, Leftovers, NewState, SetBuilder};
use crate::sync::Ordering::SeqCst;
use crate::sync::{RawLock, fence};

/// A slot's way out of the reservation.
struct Outcome {
    state: Option<NewState<'static>>,
    leftovers: Option<Box<Leftovers>>,
}

impl Txn<'_> {
    pub(super) fn commit(&mut self) {
        if self.flushes.get() { self.publish_flush() } else { self.publish() }
    }

    fn publish(&mut self) {
        let engine = self.engine;
        let mut outcomes = PerKey::with_capacity(self.slots.len());
        let mut kept_sets = PerKey::new();
        self.slots.iter_mut().for_each(|slot| outcomes.push(slot.finish(engine.set_builder())));
        // Only now, because a panic above frees the states and rolls back.
        for (index, outcome) in outcomes.iter().enumerate() {
            if let Some(state) = &outcome.state {
                self.claims.get(index).set_after(state);
                state.continued_set().into_iter().for_each(|set| kept_sets.push(set));
            }
        }
        kept_sets.sort_unstable();

        let guard = reclaim::pin();
        let keyspace = Some(engine.keyspace(&guard)).filter(|keyspace| keyspace.generation == self.generation);
        let changed = self.slots.iter().filter(|slot| keyspace.is_some() && slot.touched.get());
        let changed = changed.map(|slot| (&slot.key, slot.reserved()));
        engine.capture.commit(changed, || self.claims.commit());

        let (mut published, mut old_trees, mut live_bytes) = (PerKey::new(), Vec::new(), 0);
        for (slot, outcome) in self.slots.iter().zip(&mut outcomes) {
            let Some(before) = slot.before else { continue };
            let cell = slot.hold.cell();
            // SAFETY: we reserved the cell. The commit above made the state take effect, and settling it installs
            // its plan. A replaced state is disposed of unless some key still has its set.
            unsafe {
                let Some(after) = outcome.state.take().map(|state| state.into_published(&guard)) else {
                    cell.unreserve(Some(before));
                    continue;
                };
                if let Some(Leftovers { table, tree }) = outcome.leftovers.take().map(|leftovers| *leftovers) {
                    let (garbage, bytes) = table.into_garbage();
                    engine.dispose(garbage, Some(bytes), &guard);
                    after.view().ordered(Backlog::None, |_| ());
                    old_trees.push(tree);
                }
                cell.unreserve(Some(after));
                if before.set().is_none_or(|set| kept_sets.binary_search(&set).is_err()) {
                    engine.dispose_state(before, &guard);
                }
                if let Some(shard) = keyspace.map(|keyspace| keyspace.shard(slot.hold.position)) {
                    shard.note(Some(before), after);
                    live_bytes = shard.estimate_store_bytes(after.len());
                }
                published.push((cell, after));
            }
        }
        // Pairs with `Cell::edit_queue`.
        fence(SeqCst);
        let (mut waiters, mut logs) = (Vec::new(), PerKey::new());
        for &(cell, after) in published.iter().filter(|(_, after)| !after.is_empty()) {
            cell.first_waiter(&guard).inspect(|&waiter| waiters.push(Arc::clone(waiter)));
            after.commit().inspect(|_| logs.push(after));
        }
        drop(published);
        self.release(&guard);
        let pace = logs.iter().map(|state| state.follow()).max().unwrap_or_default();
        drop(logs);
        drop(guard);
        // One that may flush holds a lock that a waker could want, and wakes everybody afterwards.
        waiters.iter().filter(|_| !self.may_flush).for_each(|waiter| waiter.wake());
        pace.keep();
        reclaim::relieve(live_bytes);
    }

    /// Every draft was built after the flush, so the drafts become the only keys of a new keyspace.
    fn publish_flush(&mut self) {
        let engine = self.engine;
        let outcomes: Vec<_> = self.slots.iter_mut().map(|slot| slot.finish(engine.set_builder())).collect();
        let guard = reclaim::pin();
        let keyspace = Keyspace::new(self.generation + 1, &engine.positions);
        for (slot, Outcome { state, leftovers }) in self.slots.iter().zip(outcomes) {
            let place = keyspace.place(&slot.key, &engine.positions);
            if let Some((cell, _)) = state.and_then(|state| place.create(state, &guard)) {
                engine.reap(place, cell, &guard);
            }
            if let Some(leftovers) = leftovers {
                // SAFETY: publishing the state installed its plan.
                engine.dispose(unsafe { leftovers.table.into_garbage() }.0, None, &guard);
            }
        }
        engine.replace_keyspace(keyspace, &guard);
        for slot in &self.slots {
            // SAFETY: we reserved the cell, and no draft uses a set from before the flush.
            unsafe {
                slot.hold.cell().unreserve(None);
                engine.dispose_state(slot.reserved(), &guard);
            }
        }
        self.release(&guard);
    }

    /// Lets go of the cells, whose reservations have ended.
    fn release(&mut self, guard: &Guard) {
        while let Some(slot) = self.slots.pop() {
            if self.stage == Stage::Locked {
                // SAFETY: `begin` locked it.
                unsafe { slot.hold.cell().turnstile.unlock() };
            }
            self.engine.let_go(&slot.key, slot.hold, guard);
        }
        self.stage = Stage::Ended;
        // SAFETY: no cell points to a claim any more, and an ended transaction is only dropped.
        unsafe { self.claims.retire(guard) };
    }
}

impl Slot {
    #[inline]
    fn finish(&mut self, builder: SetBuilder<'_>) -> Outcome {
        let draft = mem::take(self.draft.get_mut());
        let (state, leftovers) = match self.before {
            Some(before) if self.touched.get() => {
                let (state, leftovers) = draft.finish(before.meta(), builder);
                (Some(state), leftovers)
            }
            // Somebody who read this empty state before we held the cell may still try to kill it.
            Some(before) if before.is_empty() => (Some(NewState::empty(before.meta())), None),
            _ => (None, None),
        };
        Outcome { state, leftovers }
    }
}

impl Drop for Txn<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.stage != Stage::Ended {
            for slot in &mut self.slots {
                *slot.draft.get_mut() = Draft::default();
                slot.touched.set(slot.expired);
            }
            self.publish();
        }
    }
}
