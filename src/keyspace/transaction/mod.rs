//! Transactions: reserve the keys in order, work on private drafts, publish them all at once.
//!
//! The body runs unpinned. A reserved key's state cannot be replaced, so it
//! cannot be retired either.
#![allow(unsafe_code)]

mod publish;

use std::cell::{self, RefCell};

use smallvec::SmallVec;

use super::cell::{Cell, Head, Hold};
use super::claim::Claims;
use super::draft::Draft;
use super::{Census, Engine};
use crate::clock::Millis;
use crate::member::same_bytes;
use crate::reclaim::{self, Guard};
use crate::set::{Content, SetSnapshot, State, View, Write};
use crate::sync::RawLock;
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

    pub fn snapshot(&self, key: &[u8]) -> SetSnapshot {
        self.slot(key).draft.borrow().snapshot()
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
            draft.apply(effect, &changes, len, self.engine.set_builder());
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
}

impl Slot {
    fn reserved(&self) -> State<'static> {
        self.before.expect("a running transaction has reserved all its keys")
    }

    /// Emptying a key that is already empty is no change, as WATCH sees it.
    fn replace(&self, draft: Draft) -> Draft {
        let fills = draft.view().exists();
        let old = self.draft.replace(draft);
        self.touched.set(self.touched.get() || fills || old.view().exists());
        old
    }
}
