//! Transactions: reserve the keys in order, work on private drafts, commit them all at once.
//!
//! The body runs unpinned.

use std::cell::{Cell, Ref, RefCell};

use smallvec::SmallVec;

use super::commit::{Dues, leave_to_janitor};
use super::expiry::Census;
use super::publish::{Ending, Outcome};
use super::shared::Engine;
use super::{context, dues};
use crate::Result;
use crate::clock::Millis;
use crate::keyspace::{Hold, PerKey, Reservation};
use crate::set::{Content, Delta, Draft, SetSnapshot, State, View};

/// Dropping a transaction that has not been committed rolls it back.
pub struct Txn<'r> {
    pub engine: &'r Engine,
    reservation: &'r Reservation<'r>,
    /// In the order of the reservation's keys. Empty once the transaction has ended.
    drafts: PerKey<RefCell<Draft>>,
    /// From which key to which, for the log.
    renames: RefCell<SmallVec<[(usize, usize); 1]>>,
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
    let (exclusive, mut dues) = (context::wait_at(&engine.flushing), Dues::new());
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
            let drafts = PerKey::new();
            let mut txn = Txn {
                engine,
                reservation: &reservation,
                drafts,
                renames: RefCell::default(),
                may_flush,
                flushes: false.into(),
            };
            txn.open_drafts(keys.len());
            let result = body(&txn)?;
            txn.commit(dues);
            return Ok(result);
        }
    }
}

impl Txn<'_> {
    #[inline]
    fn open_drafts(&mut self, keys: usize) {
        for index in 0..keys {
            let deadline = self.reservation.state(index).meta().deadline;
            let draft = match self.has_expired(index) {
                true if self.engine.clock.is_replica() => Draft::empty(index),
                true => Draft::expired(index),
                false => Draft::of(index, deadline),
            };
            self.drafts.push(RefCell::new(draft));
        }
    }

    #[inline]
    fn has_expired(&self, index: usize) -> bool {
        let deadline = self.reservation.state(index).meta().deadline;
        deadline != Millis::NEVER && deadline <= self.now()
    }

    pub fn now(&self) -> Millis {
        // A replica's readers, who hide expired keys, must neither move the primary's time nor go by it.
        let clock = &self.engine.clock;
        if clock.is_stopped_for_primary() { Millis(0) } else { self.reservation.now(clock) }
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
        self.renames.borrow_mut().push((from, to));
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

impl Txn<'_> {
    fn commit(&mut self, dues: &mut Dues) {
        let (engine, reservation, keys) = (self.engine, self.reservation, self.drafts.len());
        let (mut outcomes, mut states) = (PerKey::new(), PerKey::new());
        for index in 0..keys {
            let (had_expired, draft) = (self.has_expired(index), self.drafts[index].get_mut());
            let source = draft.source();
            if !draft.is_written {
                states.push(None);
                outcomes.push(None);
                continue;
            }
            outcomes.push(Some(Outcome {
                delta: draft.take_delta(reservation.state(source), index),
                source,
                had_expired,
            }));
            let outcome = outcomes[index].as_mut().expect("it was just pushed");
            states.push(Some(outcome.delta.next_state(Some(reservation.state(index)), engine.set_builder())));
        }
        // Only now, because a panic above frees the states and rolls back.
        self.drafts.clear();
        let (outcomes, states, renames) = (&outcomes, &mut states, self.renames.get_mut());
        Ending { engine, reservation, outcomes, states, renames, flushes: self.flushes.get() }.commit(dues);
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
            self.flushes.set(false);
            self.renames.get_mut().clear();
            let mut dues = Dues::new();
            self.commit(&mut dues);
            leave_to_janitor(&dues);
        }
    }
}
