//! Transactions: reserve the keys in order, work on private drafts, publish them all at once.
//!
//! The body runs unpinned. A reserved key's state cannot be replaced, so it
//! cannot be retired either.
#![allow(unsafe_code)]

use std::cell::{self, RefCell};
use std::mem;
use std::sync::Arc;

use smallvec::SmallVec;

use super::cell::{Cell, Head, Hold};
use super::claim::Claims;
use super::draft::Draft;
use super::shard::Keyspace;
use super::{Census, Engine};
use crate::clock::Millis;
use crate::member::same_bytes;
use crate::reclaim::{self, Guard};
use crate::set::{Backlog, Content, Forms, Frozen, Leftovers, NewState, State, View, Write};
use crate::sync::Ordering::SeqCst;
use crate::sync::{RawLock, fence};
use crate::{Member, Result};

/// Most transactions have one or two keys.
type PerKey<T> = SmallVec<[T; 2]>;

/// Dropping a transaction that has not been committed rolls it back.
pub struct Txn<'e> {
    pub engine: &'e Engine,
    generation: u64,
    claims: Claims,
    /// Sorted by key, which is the order in which all transactions lock.
    slots: PerKey<Slot>,
    may_flush: bool,
    flushes: cell::Cell<bool>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Holding,
    /// It has locked the turnstile of every slot.
    Locked,
    Ended,
}

struct Slot {
    key: Member,
    hold: Hold,
    /// The state that was reserved. Its lifetime really ends with the reservation.
    before: Option<State<'static>>,
    /// The key had expired when the transaction began, which even a rollback publishes.
    expired: bool,
    draft: RefCell<Draft>,
    touched: cell::Cell<bool>,
}

/// A slot's way out of the reservation.
struct Outcome {
    state: Option<NewState<'static>>,
    leftovers: Option<Box<Leftovers>>,
}

impl Engine {
    /// Runs `body` with `keys` reserved, and commits if it returns `Ok`.
    pub fn transact<T, E>(&self, keys: &[&[u8]], body: impl FnOnce(&Txn<'_>) -> Result<T, E>) -> Result<T, E> {
        self.run_transaction(keys, false, body)
    }

    /// As `transact`, for a body that may flush. Such bodies take turns, or two could each read what the other wipes.
    pub fn transact_flushing<T, E>(&self, keys: &[&[u8]], body: impl FnOnce(&Txn<'_>) -> Result<T, E>) -> Result<T, E> {
        let exclusive = self.capture.exclude();
        let result = self.run_transaction(keys, true, body);
        drop(exclusive);
        self.requeue_waiters();
        result
    }

    #[inline]
    fn run_transaction<T, E>(
        &self,
        keys: &[&[u8]],
        may_flush: bool,
        body: impl FnOnce(&Txn<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut keys = SmallVec::<[&[u8]; 4]>::from_slice(keys);
        keys.sort_unstable();
        keys.dedup();
        loop {
            let mut txn = Txn {
                engine: self,
                generation: 0,
                claims: Claims::new(keys.len()),
                slots: PerKey::new(),
                may_flush,
                flushes: false.into(),
                stage: Stage::Holding,
            };
            if txn.begin(&keys) {
                let result = body(&txn)?;
                txn.commit();
                return Ok(result);
            }
        }
    }
}

impl Txn<'_> {
    /// Reserves `keys`, unless a flush comes between.
    fn begin(&mut self, keys: &[&[u8]]) -> bool {
        let guard = reclaim::pin();
        if !self.hold(keys, &guard) {
            return false;
        }
        // Waiting happens unpinned, so that it holds up no reclamation.
        let mut guard = Some(guard);
        for turnstile in self.slots.iter().map(|slot| &slot.hold.cell().turnstile) {
            if !turnstile.try_lock() {
                guard = None;
                turnstile.lock();
            }
        }
        self.stage = Stage::Locked;
        let guard = guard.unwrap_or_else(reclaim::pin);
        let reserved = (0..keys.len()).all(|index| self.reserve(index, &guard));
        drop(guard);
        if reserved {
            self.open_drafts();
        }
        reserved
    }

    /// Gives each key a slot, unless a flush comes between.
    #[inline]
    fn hold(&mut self, keys: &[&[u8]], guard: &Guard) -> bool {
        let (engine, keyspace) = (self.engine, self.engine.keyspace(guard));
        self.generation = keyspace.generation;
        // Holding and reserving are barriers, between which cache misses would not overlap.
        let mut found = PerKey::with_capacity(keys.len());
        for key in keys {
            let place = keyspace.place(key, &engine.positions);
            found.push((place, place.find(guard).inspect(|cell| cell.prefetch_state())));
        }
        self.slots.reserve_exact(keys.len());
        for &(place, cell) in &found {
            let Some(hold) = engine.hold(place, cell, guard) else { return false };
            let (draft, touched) = Default::default();
            self.slots.push(Slot { key: place.key.into(), hold, before: None, expired: false, draft, touched });
        }
        true
    }

    #[inline]
    fn reserve(&mut self, index: usize, guard: &Guard) -> bool {
        let (slot, claim) = (&mut self.slots[index], self.claims.get(index));
        // With the turnstile and a hold, the only other possibility is a flush.
        while let Head::State(state) = slot.hold.cell().head(guard) {
            claim.set_before(state);
            // SAFETY: we hold the turnstile, `release` retires the claims last, and it takes `before` back.
            unsafe {
                if slot.hold.cell().reserve(state, claim) {
                    slot.before = Some(State::from_raw(state.as_raw()));
                    return true;
                }
            }
        }
        false
    }

    #[inline]
    fn open_drafts(&mut self) {
        for slot in &mut self.slots {
            let before = slot.reserved();
            let deadline = before.meta().deadline;
            slot.expired = deadline != Millis::NEVER && deadline <= self.claims.now(&self.engine.clock);
            slot.touched.set(slot.expired);
            if !slot.expired {
                // SAFETY: drafts are dropped or finished before the reservation ends.
                *slot.draft.get_mut() = unsafe { Draft::of(before) };
            }
        }
    }

    pub fn now(&self) -> Millis {
        self.claims.now(&self.engine.clock)
    }

    #[inline]
    fn find(&self, key: &[u8]) -> Option<&Slot> {
        match &self.slots[..] {
            few @ ([_] | [_, _]) => few.iter().find(|slot| same_bytes(&slot.key, key)),
            many => many.binary_search_by(|slot| (*slot.key).cmp(key)).ok().map(|index| &many[index]),
        }
    }

    #[inline]
    #[track_caller]
    fn slot(&self, key: &[u8]) -> &Slot {
        self.find(key).unwrap_or_else(|| panic!("key \"{}\" was not declared by the transaction", key.escape_ascii()))
    }

    #[inline]
    pub fn read<R>(&self, key: &[u8], read: impl FnOnce(&View<'_>) -> R) -> R {
        read(&self.slot(key).draft.borrow().view())
    }

    pub fn freeze(&self, key: &[u8]) -> Frozen {
        self.slot(key).draft.borrow().freeze()
    }

    #[inline]
    pub fn write<R>(
        &self,
        key: &[u8],
        command: impl for<'a> FnOnce(&View<'a>, &mut Write<'a>) -> Result<R>,
    ) -> Result<R> {
        let slot = self.slot(key);
        let mut draft = slot.draft.borrow_mut();
        let (view, mut write) = (draft.view(), Write::default());
        let result = command(&view, &mut write)?;
        if !write.is_empty() {
            let (effect, len) = (write.effect, write.len_after(&view));
            let changes = write.into_changes();
            draft.apply(effect, &changes, len, self.engine.forms());
            slot.touched.set(true);
        }
        Ok(result)
    }

    /// Replaces the key, and returns its number of members.
    pub fn put(&self, key: &[u8], content: Content, deadline: Millis) -> usize {
        let expired = deadline != Millis::NEVER && deadline <= self.now();
        let draft = if expired { Draft::default() } else { Draft::new(content, deadline) };
        let len = draft.view().len();
        self.slot(key).replace(draft);
        len
    }

    /// Moves a set and its deadline to a different key, in O(1).
    pub fn rename(&self, from: &[u8], to: &[u8]) {
        let (from, to) = (self.slot(from), self.slot(to));
        let mut draft = from.replace(Draft::default());
        draft.mark_moved();
        to.replace(draft);
    }

    pub fn flush(&self) {
        assert!(self.may_flush, "flushall was not declared: use `Store::flushing_transaction`");
        self.flushes.set(true);
        self.slots.iter().for_each(|slot| drop(slot.replace(Draft::default())));
    }

    /// Whether the key exists for this transaction, if that can differ from what others see.
    pub(super) fn overrides(&self, key: &[u8]) -> Option<bool> {
        self.find(key).map(|slot| slot.draft.borrow().view().exists()).or(self.flushes.get().then_some(false))
    }

    pub(super) fn census(&self) -> Census {
        let mut census = if self.flushes.get() { Census::default() } else { self.engine.census() };
        for slot in &self.slots {
            census.add(&slot.draft.borrow().view(), 1);
            if !self.flushes.get() {
                census.add(&slot.reserved().view(), -1);
            }
        }
        census
    }

    /// The key's cell and, unless the key has expired, the state in which it was reserved.
    pub(super) fn reserved(&self, key: &[u8]) -> (&Cell, Option<State<'_>>) {
        let slot = self.slot(key);
        (slot.hold.cell(), slot.before.filter(|_| !slot.expired))
    }

    fn commit(&mut self) {
        if self.flushes.get() { self.publish_flush() } else { self.publish() }
    }

    fn publish(&mut self) {
        let engine = self.engine;
        let mut outcomes = PerKey::with_capacity(self.slots.len());
        let mut kept_sets = PerKey::new();
        self.slots.iter_mut().for_each(|slot| outcomes.push(slot.finish(engine.forms())));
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
        let outcomes: Vec<_> = self.slots.iter_mut().map(|slot| slot.finish(engine.forms())).collect();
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
    fn reserved(&self) -> State<'static> {
        self.before.expect("a running transaction has reserved all its keys")
    }

    #[inline]
    fn finish(&mut self, forms: Forms<'_>) -> Outcome {
        let draft = mem::take(self.draft.get_mut());
        let (state, leftovers) = match self.before {
            Some(before) if self.touched.get() => {
                let (state, leftovers) = draft.finish(before.meta(), forms);
                (Some(state), leftovers)
            }
            // Somebody who read this empty state before we held the cell may still try to kill it.
            Some(before) if before.is_empty() => (Some(NewState::empty(before.meta())), None),
            _ => (None, None),
        };
        Outcome { state, leftovers }
    }

    /// Emptying a key that is already empty is no change, as WATCH sees it.
    fn replace(&self, draft: Draft) -> Draft {
        let fills = draft.view().exists();
        let old = self.draft.replace(draft);
        self.touched.set(self.touched.get() || fills || old.view().exists());
        old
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
