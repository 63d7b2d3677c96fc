//! Transactions: reserve the keys in order, work on private drafts, commit them all at once.
//!
//! The body runs unpinned.

use std::cell::{Cell, Ref, RefCell};

use smallvec::SmallVec;
use triomphe::Arc;

use super::commit::{Dues, Site};
use super::expiry::Census;
use super::shared::Engine;
use super::{context, dues};
use crate::Result;
use crate::clock::Millis;
use crate::keyspace::{Generation, Hold, PerKey, Reservation};
use crate::set::{Content, Delta, Draft, SetSnapshot, State, View};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::fence;

/// Dropping a transaction that has not been committed rolls it back.
pub struct Txn<'r> {
    pub engine: &'r Engine,
    reservation: &'r Reservation<'r>,
    /// In the order of the reservation's keys. Empty once the transaction has ended.
    drafts: PerKey<RefCell<Draft>>,
    may_flush: bool,
    flushes: Cell<bool>,
}

/// Runs `body` with `keys` reserved, and commits if it returns `Ok`.
pub fn transact<T, E>(engine: &Engine, keys: &[&[u8]], body: impl FnOnce(&Txn<'_>) -> Result<T, E>) -> Result<T, E> {
    let mut dues = Dues::new();
    let result = run(engine, keys, false, &mut dues, body);
    dues::pay(engine, &mut dues);
    result
}

/// As `transact`, for a body that may flush. Such bodies take turns, or two could each read what the other wipes.
pub fn transact_flushing<T, E>(
    engine: &Engine,
    keys: &[&[u8]],
    body: impl FnOnce(&Txn<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let (exclusive, mut dues) = (context::wait_at(&engine.exclusive), Dues::new());
    let result = run(engine, keys, true, &mut dues, body);
    drop(exclusive);
    engine.queues.follow_flush(&engine.keyspace);
    dues::pay(engine, &mut dues);
    result
}

#[inline]
fn run<T, E>(
    engine: &Engine,
    keys: &[&[u8]],
    may_flush: bool,
    dues: &mut Dues,
    body: impl FnOnce(&Txn<'_>) -> Result<T, E>,
) -> Result<T, E> {
    let mut keys = SmallVec::<[&[u8]; 4]>::from_slice(keys);
    keys.sort_unstable();
    keys.dedup();
    loop {
        let mut reservation = Reservation::new(&engine.keyspace, keys.len());
        if reservation.take(&keys, context::wait_at) {
            let drafts = PerKey::with_capacity(keys.len());
            let mut txn = Txn { engine, reservation: &reservation, drafts, may_flush, flushes: false.into() };
            txn.open_drafts(keys.len());
            let result = body(&txn)?;
            if txn.flushes.get() {
                txn.commit_flush(dues)
            } else {
                txn.commit(dues)
            }
            return Ok(result);
        }
    }
}

impl Txn<'_> {
    #[inline]
    fn open_drafts(&mut self, keys: usize) {
        for index in 0..keys {
            let deadline = self.reservation.state(index).meta().deadline;
            let draft = if self.has_expired(index) { Draft::expired(index) } else { Draft::of(index, deadline) };
            self.drafts.push(RefCell::new(draft));
        }
    }

    #[inline]
    fn has_expired(&self, index: usize) -> bool {
        let deadline = self.reservation.state(index).meta().deadline;
        deadline != Millis::NEVER && deadline <= self.now()
    }

    pub fn now(&self) -> Millis {
        self.reservation.now(&self.engine.clock)
    }

    #[inline]
    #[track_caller]
    fn index_of(&self, key: &[u8]) -> usize {
        let index = self.reservation.index_of(key);
        index.unwrap_or_else(|| panic!("key \"{}\" was not declared by the transaction", key.escape_ascii()))
    }

    #[inline]
    fn draft(&self, index: usize) -> (Ref<'_, Draft>, State<'_>) {
        let draft = self.drafts[index].borrow();
        let source = self.reservation.state(draft.source());
        (draft, source)
    }

    #[inline]
    fn read_at<R>(&self, index: usize, read: impl FnOnce(&View<'_>) -> R) -> R {
        let (draft, source) = self.draft(index);
        read(&draft.view(source))
    }

    #[inline]
    pub fn read<R>(&self, key: &[u8], read: impl FnOnce(&View<'_>) -> R) -> R {
        self.read_at(self.index_of(key), read)
    }

    pub fn snapshot(&self, key: &[u8]) -> SetSnapshot {
        let (draft, source) = self.draft(self.index_of(key));
        draft.snapshot(source)
    }

    #[inline]
    pub fn write<R>(
        &self,
        key: &[u8],
        command: impl for<'a> FnOnce(&View<'a>, &mut Delta<'a>) -> Result<R>,
    ) -> Result<R> {
        let mut draft = self.drafts[self.index_of(key)].borrow_mut();
        let source = self.reservation.state(draft.source());
        draft.write(source, self.engine.set_builder(), command)
    }

    /// Replaces a draft, and returns the old one. Emptying a key that is empty is no write, as a watch sees it.
    fn replace(&self, index: usize, draft: Draft) -> Draft {
        let existed = self.read_at(index, |view| view.exists());
        let old = self.drafts[index].replace(draft);
        let is_written = old.is_written || existed || self.read_at(index, |view| view.exists());
        self.drafts[index].borrow_mut().is_written = is_written;
        old
    }

    /// Replaces the key, and returns its number of members.
    pub fn put(&self, key: &[u8], content: Content, deadline: Millis) -> usize {
        let index = self.index_of(key);
        let is_kept = content.len() > 0 && (deadline == Millis::NEVER || deadline > self.now());
        self.replace(index, if is_kept { Draft::built(index, content, deadline) } else { Draft::empty(index) });
        self.read_at(index, |view| view.len())
    }

    /// Moves a set and its deadline to a different key, in O(1).
    pub fn rename(&self, from: &[u8], to: &[u8]) {
        let (from, to) = (self.index_of(from), self.index_of(to));
        self.replace(to, self.replace(from, Draft::empty(from)));
    }

    pub fn flush(&self) {
        assert!(self.may_flush, "flushall was not declared: use `Store::flushing_transaction`");
        self.flushes.set(true);
        (0..self.drafts.len()).for_each(|index| drop(self.replace(index, Draft::empty(index))));
    }

    /// Whether the key exists for this transaction, if that can differ from what others see.
    pub(super) fn overrides(&self, key: &[u8]) -> Option<bool> {
        let exists = self.reservation.index_of(key).map(|index| self.read_at(index, |view| view.exists()));
        exists.or(self.flushes.get().then_some(false))
    }

    pub(super) fn census(&self) -> Census {
        let mut census = if self.flushes.get() { Census::default() } else { Census::after_sweep(self.engine) };
        let mut add = |key: &View<'_>, sign: isize| {
            census.live += sign * isize::from(key.exists());
            census.expiring += sign * isize::from(key.deadline != Millis::NEVER);
        };
        for index in 0..self.drafts.len() {
            self.read_at(index, |view| add(view, 1));
            if !self.flushes.get() {
                add(&self.reservation.state(index).view(), -1);
            }
        }
        census
    }

    /// The hold on the key's cell and, unless the key has expired, the state in which it was reserved.
    pub(super) fn reserved(&self, key: &[u8]) -> (&Hold, Option<State<'_>>) {
        let index = self.index_of(key);
        (self.reservation.hold(index), (!self.has_expired(index)).then(|| self.reservation.state(index)))
    }
}

impl<'r> Txn<'r> {
    /// Ends the transaction's use of a key's draft, and returns its delta if it is a write.
    #[inline]
    fn take_delta(&mut self, index: usize) -> Option<Delta<'r>> {
        let draft = self.drafts[index].get_mut();
        let source = self.reservation.state(draft.source());
        draft.is_written.then(|| draft.take_delta(source, index))
    }

    fn commit(&mut self, dues: &mut Dues) {
        let (engine, reservation, keys) = (self.engine, self.reservation, self.drafts.len());
        let mut states = PerKey::with_capacity(keys);
        for index in 0..keys {
            let current = Some(reservation.state(index));
            states.push(self.take_delta(index).map(|mut delta| delta.next_state(current, engine.set_builder())));
        }
        // Only now, because a panic above frees the states and rolls back.
        self.drafts.clear();

        let guard = reservation.pin();
        let generation = Some(engine.keyspace.generation(guard)).filter(|now| now.number == reservation.generation);
        let gate = engine.is_capturing.load(Relaxed).then(|| engine.capture_gate.read());
        if let (Some(Some(set_aside)), Some(_)) = (gate.as_deref(), generation) {
            for index in (0..keys).filter(|&index| states[index].is_some()) {
                set_aside.entry(reservation.name(index).into()).or_insert_with(|| reservation.state(index).snapshot());
            }
        }
        let published = reservation.commit(&mut states);
        drop(gate);
        // Pairs with `Cell::set_first_waiter`, for a waiter that found the key reserved and then empty.
        fence(SeqCst);
        // After a flush, nothing of this is left to count.
        let Some(generation) = generation else { return };
        for (index, new) in published.into_iter().enumerate() {
            let (hold, Some(new)) = (reservation.hold(index), new) else { continue };
            let site =
                Site { engine, generation, key: generation.key_at(hold.position, reservation.name(index)), guard };
            site.follow(hold.cell(), Some(reservation.state(index)), new, dues);
            if self.has_expired(index) {
                engine.chores.expired_keys.fetch_add(1, Relaxed);
            }
        }
    }

    /// Every draft was made after the flush, so the drafts become the only keys of a new generation.
    fn commit_flush(&mut self, dues: &mut Dues) {
        let (engine, reservation) = (self.engine, self.reservation);
        let generation = Arc::new(Generation::new(reservation.generation + 1, &engine.keyspace.positions));
        for index in 0..self.drafts.len() {
            if let Some(mut delta) = self.take_delta(index) {
                let key = generation.key_at(reservation.hold(index).position, reservation.name(index));
                Site { engine, generation: &generation, key, guard: reservation.pin() }.commit(None, &mut delta, dues);
            }
        }
        self.drafts.clear();
        reservation.flush(generation);
    }
}

impl Drop for Txn<'_> {
    /// Readers have been told that its expired keys are gone, so even a rollback commits that.
    #[inline]
    fn drop(&mut self) {
        let keys = self.drafts.len();
        if (0..keys).any(|index| self.has_expired(index)) {
            self.drafts.clear();
            self.open_drafts(keys);
            // An empty key leaves no dues.
            self.commit(&mut Dues::new());
        }
    }
}
