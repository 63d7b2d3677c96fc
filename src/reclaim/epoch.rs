//! Epoch-based reclamation.
//!
//! A thread *pins* itself by taking a free *seat* and writing the current
//! epoch into it. The epoch moves on only when every taken seat shows it, so
//! what was unlinked in epoch `e` cannot be reached from `e + 2` on.
//!
//! Garbage stays with the seat, not with the thread. That is why this is not
//! `crossbeam-epoch`, where a sleeping thread keeps its garbage from everybody
//! else and makes each step of the epoch slower.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::{mem, ptr};

use crossbeam_utils::CachePadded;

use super::garbage::{Batch, Garbage};
use super::landfill;
use super::spares::Spares;
use crate::sync::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use crate::sync::statistic::{AtomicBool, AtomicUsize};
use crate::sync::{AtomicPtr, AtomicU64, fence, fence_for_all_loads, global, thread_local};
use crate::tuning::{GARBAGE_BATCH_BYTES, HEAVY_GARBAGE_BYTES, REUSES_MEMORY};

/// What a seat shows when nobody has it. Epochs start above it.
const FREE: u64 = 0;
/// The steps of the epoch after which no earlier pin is left.
pub const GRACE: u64 = 2;

struct Collector {
    epoch: CachePadded<AtomicU64>,
    /// A list that only grows, to as many seats as threads have been pinned at once.
    newest_seat: AtomicPtr<Seat>,
    /// The bytes of all sealed batches.
    sealed_bytes: AtomicUsize,
}

#[repr(align(128))]
struct Seat {
    /// Taking it acquires, and leaving it releases, the fields below and all that the holder read.
    pinned_at: AtomicU64,
    older: *const Seat,
    number: usize,
    /// SeqCst, so that the janitor sees it after the ring that follows it.
    has_garbage: AtomicBool,
    /// Whether a batch has been sealed under the present pin.
    has_sealed: Cell<bool>,
    open: RefCell<Batch>,
    /// Oldest first, each with the epoch in which it was sealed.
    sealed: RefCell<VecDeque<(u64, Batch)>>,
    sealed_bytes: Cell<usize>,
    spares: Spares,
}

global! {
    static COLLECTOR: Collector = Collector {
        epoch: CachePadded::new(AtomicU64::new(FREE + 1)),
        newest_seat: AtomicPtr::new(ptr::null_mut()),
        sealed_bytes: AtomicUsize::new(0),
    };
}

/// What a thread has run up since it last paid.
#[derive(Clone, Copy, Default)]
pub struct Debt {
    /// The bytes that waited in its seat when it last sealed a batch.
    pub seat_bytes: usize,
    /// The bytes that were in the landfill when it last retired something heavy.
    pub landfill_bytes: usize,
}

// None has a destructor, so another thread-local's destructor can still use the store.
thread_local! {
    /// The seat that this thread has, or had last.
    static SEAT: Cell<Option<&'static Seat>> = const { Cell::new(None) };
    static GUARDS: Cell<usize> = const { Cell::new(0) };
    pub static DEBT: Cell<Debt> = const { Cell::new(Debt { seat_bytes: 0, landfill_bytes: 0 }) };
}

pub fn now() -> u64 {
    // Acquire pairs with `try_advance`: the pins that have ended happen before what is freed now.
    COLLECTOR.epoch.load(Acquire)
}

/// An epoch no earlier than that of any pin which could miss what this thread has unlinked.
pub fn after_unlinking() -> u64 {
    // Pairs with the fence of `Seat::try_take`.
    fence(SeqCst);
    now()
}

pub fn sealed_bytes() -> usize {
    COLLECTOR.sealed_bytes.load(Relaxed)
}

fn seats() -> impl Iterator<Item = &'static Seat> {
    // SAFETY: seats are never freed. Acquire pairs with `take_any_seat`.
    unsafe { std::iter::successors(COLLECTOR.newest_seat.load(Acquire).as_ref(), |seat| seat.older.as_ref()) }
}

/// Moves the epoch on, unless somebody is pinned in an earlier one.
pub fn try_advance() {
    let epoch = now();
    // Pairs with the fence of `Seat::try_take`: we see the pin, or it sees all that was unlinked before this epoch.
    fence(SeqCst);
    if seats().all(|seat| [FREE, epoch].contains(&seat.pinned_at.load(Acquire))) {
        let _ = COLLECTOR.epoch.compare_exchange(epoch, epoch + 1, AcqRel, Relaxed);
    }
}

#[cold]
fn take_any_seat() -> &'static Seat {
    let seat = loop {
        if let Some(seat) = seats().find(|seat| seat.pinned_at.load(Relaxed) == FREE && seat.try_take()) {
            break seat;
        }
        let older = seats().next();
        let seat = Box::into_raw(Box::new(Seat {
            pinned_at: AtomicU64::new(FREE),
            older: older.map_or(ptr::null(), ptr::from_ref),
            number: older.map_or(0, |older| older.number + 1),
            has_garbage: AtomicBool::new(false),
            has_sealed: Cell::new(false),
            open: RefCell::default(),
            sealed: RefCell::default(),
            sealed_bytes: Cell::new(0),
            spares: Spares::new(),
        }));
        // SAFETY: the seat is ours unless the exchange succeeds.
        unsafe {
            if COLLECTOR.newest_seat.compare_exchange((*seat).older.cast_mut(), seat, SeqCst, Relaxed).is_err() {
                drop(Box::from_raw(seat));
            }
        }
    };
    SEAT.set(Some(seat));
    seat
}

// But for `try_take`, only the holder of a seat calls these.
impl Seat {
    #[inline]
    fn try_take(&self) -> bool {
        let is_taken = self.pinned_at.compare_exchange(FREE, COLLECTOR.epoch.load(Relaxed), SeqCst, Relaxed).is_ok();
        // Pairs with the fences of `try_advance` and `after_unlinking`.
        fence_for_all_loads();
        is_taken
    }

    #[inline]
    fn leave(&self) {
        self.pinned_at.store(FREE, Release);
    }

    #[cold]
    fn seal(&self) {
        let batch = self.open.take();
        if !batch.garbage.is_empty() {
            COLLECTOR.sealed_bytes.fetch_add(batch.bytes, Relaxed);
            self.sealed_bytes.update(|bytes| bytes + batch.bytes);
            self.sealed.borrow_mut().push_back((after_unlinking(), batch));
        }
    }

    /// The oldest batch, if its grace period is over. Heavy ones go to the landfill instead.
    fn take_due(&self) -> Option<Batch> {
        loop {
            let (_, batch) = self.sealed.borrow_mut().pop_front_if(|(sealed, _)| *sealed + GRACE <= now())?;
            COLLECTOR.sealed_bytes.fetch_sub(batch.bytes, Relaxed);
            self.sealed_bytes.update(|bytes| bytes - batch.bytes);
            if batch.bytes < HEAVY_GARBAGE_BYTES {
                return Some(batch);
            }
            landfill::dump(batch);
        }
    }

    /// Frees a few batches for each that was sealed, so that no call takes long and the queue still shrinks.
    #[cold]
    fn collect(&self) {
        const BATCHES: usize = 3;
        const SEATS_PER_BATCH: usize = 64;
        self.has_sealed.set(false);
        // A step looks at every seat, so with very many it is taken less often.
        let waiting = self.sealed.borrow().len();
        if seats().next().is_none_or(|newest| waiting > newest.number / SEATS_PER_BATCH) {
            try_advance();
        }
        for Batch { mut garbage, bytes } in std::iter::from_fn(|| self.take_due()).take(BATCHES) {
            self.spares.make_room_for(bytes);
            garbage.clear();
            let mut open = self.open.borrow_mut();
            if open.garbage.capacity() == 0 {
                open.garbage = garbage;
            }
        }
    }
}

/// Frees what is due in the seats that nobody has, and tells whether any garbage is left. Call it unpinned.
pub fn sweep() -> bool {
    let mut is_left = false;
    for seat in seats().filter(|seat| seat.has_garbage.load(SeqCst)) {
        if seat.try_take() {
            seat.seal();
            let due: Vec<_> = std::iter::from_fn(|| seat.take_due()).collect();
            seat.spares.release();
            if seat.sealed.borrow().is_empty() {
                seat.sealed.take();
                seat.has_garbage.store(false, SeqCst);
            }
            seat.leave();
            drop(due);
        }
        is_left |= seat.has_garbage.load(SeqCst);
    }
    is_left
}

#[inline]
pub fn with_spares<R>(use_spares: impl FnOnce(&Spares) -> Option<R>) -> Option<R> {
    if REUSES_MEMORY && GUARDS.get() > 0 { use_spares(&SEAT.get()?.spares) } else { None }
}

/// Whether this thread is pinned, for tests that freeze it.
#[cfg(zstore_hooks)]
pub fn is_pinned() -> bool {
    GUARDS.get() > 0
}

/// As `with_spares`, but a thread that is not pinned, as in a transaction, borrows its last seat for a moment.
#[inline]
pub fn borrow_spares<R>(use_spares: impl FnOnce(&Spares) -> Option<R>) -> Option<R> {
    let (seat, is_pinned) = (SEAT.get().filter(|_| REUSES_MEMORY)?, GUARDS.get() > 0);
    if !is_pinned && !seat.try_take() {
        return None;
    }
    let result = use_spares(&seat.spares);
    if !is_pinned {
        seat.leave();
    }
    result
}

/// While this lives, nothing that the thread can reach is freed.
pub struct Guard(&'static Seat);

#[inline]
pub fn pin() -> Guard {
    let is_pinned = GUARDS.get() > 0;
    let seat = SEAT.get().filter(|seat| is_pinned || seat.try_take()).unwrap_or_else(take_any_seat);
    GUARDS.set(GUARDS.get() + 1);
    Guard(seat)
}

impl Guard {
    /// Frees `garbage`, which is about `bytes` large, once all current pins have ended.
    #[inline]
    pub fn retire(&self, garbage: Garbage, bytes: usize) {
        let mut open = self.0.open.borrow_mut();
        open.garbage.push(garbage);
        open.bytes += bytes;
        if open.bytes >= GARBAGE_BATCH_BYTES || open.garbage.len() == 1 {
            let bytes = open.bytes;
            drop(open);
            self.report(bytes);
        }
    }

    #[cold]
    fn report(&self, open_bytes: usize) {
        let seat = self.0;
        if !seat.has_garbage.load(Relaxed) {
            seat.has_garbage.store(true, SeqCst);
            landfill::CHORES.ring();
        }
        if open_bytes >= GARBAGE_BATCH_BYTES {
            seat.seal();
            seat.has_sealed.set(true);
            let heavy = (open_bytes >= HEAVY_GARBAGE_BYTES).then(landfill::bytes);
            DEBT.set(Debt {
                seat_bytes: seat.sealed_bytes.get(),
                landfill_bytes: heavy.unwrap_or(DEBT.get().landfill_bytes),
            });
        }
    }

    /// A small number that no other pinned thread has.
    #[inline]
    pub fn seat_number(&self) -> usize {
        self.0.number
    }
}

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        if GUARDS.get() == 1 {
            if self.0.has_sealed.get() {
                self.0.collect();
            }
            self.0.leave();
        }
        GUARDS.set(GUARDS.get() - 1);
    }
}

/// Only the loom models, which have one for each execution, ever drop the collector.
impl Drop for Collector {
    fn drop(&mut self) {
        let mut seat = self.newest_seat.load(Acquire).cast_const();
        while !seat.is_null() {
            // SAFETY: `take_any_seat` boxed it, and no thread is left.
            seat = mem::take(&mut unsafe { Box::from_raw(seat.cast_mut()) }.older);
        }
    }
}
