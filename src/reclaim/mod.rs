//! Deferred freeing, on top of `crossbeam-epoch`.
//!
//! The collector frees only a few objects per pin, so each thread gathers its
//! garbage and hands it over as one object per batch. A batch whose grace period
//! is over goes back to that thread, which has it in cache and can reuse its
//! [`blocks`]. Garbage too large to free inside somebody's call goes to a
//! [`Landfill`] instead.
#![allow(unsafe_code)]

pub mod blocks;
pub mod huge_pages;

use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use arrayvec::ArrayVec;

pub use blocks::Block;

use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::statistic::AtomicUsize;
use crate::sync::{self, AtomicBool, AtomicPtr, EpochGuard, EpochHandle, Mutex, thread, thread_local};
use crate::tuning::{GARBAGE_ALLOWANCE, GARBAGE_BATCH_BYTES, RETURNED_BATCHES, REUSES_MEMORY};

/// Bytes handed to the collector and not yet freed.
static UNCOLLECTED: AtomicUsize = AtomicUsize::new(0);

/// An allocation that no new call can reach. Dropping this frees it.
pub struct Garbage {
    object: *mut (),
    free: unsafe fn(*mut ()),
}

// SAFETY: the constructors require that any thread may free the object.
unsafe impl Send for Garbage {}

impl Garbage {
    /// # Safety
    /// Once every current pin has ended, any thread may call `free(object)`, once.
    #[inline]
    pub unsafe fn new(object: *mut (), free: unsafe fn(*mut ())) -> Self {
        Garbage { object, free }
    }

    /// # Safety
    /// `object` came from `Box::into_raw`, and is otherwise as for [`Garbage::new`].
    #[inline]
    pub unsafe fn boxed<T>(object: *const T) -> Self {
        unsafe fn free<T>(object: *mut ()) {
            // SAFETY: the contract of `boxed`.
            drop(unsafe { Box::from_raw(object.cast::<T>()) });
        }
        Garbage { object: object.cast_mut().cast(), free: free::<T> }
    }

    /// # Safety
    /// `object` came from [`Block::into_raw`], and is otherwise as for [`Garbage::new`].
    #[inline]
    pub unsafe fn block<T>(object: *mut T) -> Self {
        unsafe fn free<T>(object: *mut ()) {
            // SAFETY: the contract of `block`.
            drop(unsafe { Block::from_raw(object.cast::<T>()) });
        }
        Garbage { object: object.cast(), free: free::<T> }
    }
}

impl Drop for Garbage {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: garbage is dropped only after a grace period, by this module.
        unsafe { (self.free)(self.object) }
    }
}

#[derive(Default)]
struct Batch {
    garbage: Vec<Garbage>,
    bytes: usize,
}

/// Batches that are safe to free, waiting for the thread that retired them. Nobody ever waits for this lock.
type Returned = Mutex<ArrayVec<Batch, RETURNED_BATCHES>>;

struct Local {
    epoch: EpochHandle,
    batch: RefCell<Batch>,
    returned: Option<Arc<Returned>>,
}

thread_local! {
    static LOCAL: Local = Local::new();
    static HANDED_OVER: Cell<bool> = const { Cell::new(false) };
}

impl Local {
    fn new() -> Self {
        blocks::release_spares(true);
        Local {
            epoch: sync::register_with_epoch(),
            batch: RefCell::default(),
            returned: REUSES_MEMORY.then(Arc::default),
        }
    }

    #[cold]
    fn hand_over(&self) {
        let guard = self.epoch.pin();
        let batch = self.batch.take();
        if !batch.garbage.is_empty() {
            UNCOLLECTED.fetch_add(batch.bytes, Relaxed);
            // An oversized batch must not wait for a thread that may have gone idle.
            let home = self.returned.as_ref().filter(|_| batch.bytes < 2 * GARBAGE_BATCH_BYTES).map(Arc::downgrade);
            guard.defer(move || {
                UNCOLLECTED.fetch_sub(batch.bytes, Relaxed);
                // If the thread has ended, is busy there, or is not collecting what it has, the batch is freed here.
                let home = home.and_then(|home| home.upgrade());
                let _refused = home.as_deref().and_then(Mutex::try_lock).map(|mut returned| returned.try_push(batch));
            });
        }
        guard.flush();
        self.free_returned();
    }

    fn free_returned(&self) {
        let returned = self.returned.as_deref().and_then(Mutex::try_lock).map(|mut returned| returned.take());
        for Batch { mut garbage, bytes } in returned.into_iter().flatten() {
            blocks::make_room_for(bytes);
            garbage.clear();
            let mut current = self.batch.borrow_mut();
            if current.garbage.capacity() == 0 {
                current.garbage = garbage;
            }
        }
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.hand_over();
        blocks::release_spares(false);
    }
}

#[inline]
fn with_local<R>(mut use_local: impl FnMut(&Local) -> R) -> R {
    // Another thread-local's destructor may call the store after ours is gone.
    LOCAL.try_with(&mut use_local).unwrap_or_else(|_| use_local(&Local::new()))
}

/// While this lives, nothing that the thread can reach is freed.
pub struct Guard(#[expect(dead_code, reason = "held for its destructor")] EpochGuard);

#[inline]
pub fn pin() -> Guard {
    Guard(with_local(|local| local.epoch.pin()))
}

impl Guard {
    /// Frees `garbage`, which is about `bytes` large, once all current pins have ended.
    #[inline]
    pub fn retire(&self, garbage: Garbage, bytes: usize) {
        let mut garbage = Some(garbage);
        with_local(|local| {
            let mut batch = local.batch.borrow_mut();
            batch.garbage.extend(garbage.take());
            batch.bytes += bytes;
            if batch.bytes >= GARBAGE_BATCH_BYTES {
                drop(batch);
                local.hand_over();
                HANDED_OVER.with(|flag| flag.set(true));
            }
        });
    }
}

/// Gives up the processor if garbage is piling up. Call it unpinned.
///
/// With more threads than cores, most are descheduled while pinned, and the
/// epoch stands still until each has run again. Yielding here lets them run,
/// and parks this thread at a point where it holds nobody up.
#[inline]
pub fn relieve(live_bytes: usize) {
    if HANDED_OVER.with(Cell::take) && UNCOLLECTED.load(Relaxed) > GARBAGE_ALLOWANCE.max(live_bytes / 4) {
        thread::yield_now();
    }
}

/// Hands over this thread's garbage and frees some that is due.
fn collect() {
    with_local(Local::hand_over);
}

/// The time until every pin that exists now has ended.
pub struct GracePeriod(Arc<AtomicBool>);

impl GracePeriod {
    pub fn start() -> Self {
        let over = Arc::new(AtomicBool::new(false));
        let signal = Arc::clone(&over);
        with_local(|local| {
            local.hand_over();
            let signal = Arc::clone(&signal);
            // Release pairs with `is_over`: the pinned calls happen before what follows the wait.
            local.epoch.pin().defer(move || signal.store(true, Release));
        });
        GracePeriod(over)
    }

    /// Tries to move the epoch on. Call it unpinned.
    pub fn is_over(&self) -> bool {
        const ROUNDS: usize = 16;
        (0..ROUNDS).any(|_| {
            collect();
            self.0.load(Acquire)
        })
    }

    /// Call it unpinned.
    pub fn wait(self) {
        self.wait_doing(|| ());
    }

    fn wait_doing(self, mut chore: impl FnMut()) {
        while !self.is_over() {
            chore();
            thread::sleep(Duration::from_micros(100));
        }
    }
}

/// Frees the memory that this thread has retired, and all that other threads
/// have already handed over, waiting for calls in progress to finish with it.
///
/// Stores do this by themselves as they run. Call it to measure memory, or to
/// check for leaks. Each other running thread may keep back a few hundred KiB.
pub fn reclaim() {
    GracePeriod::start().wait();
    release_caches();
}

/// Frees what this thread keeps only for reuse.
pub fn release_caches() {
    with_local(|local| {
        local.free_returned();
        local.batch.borrow_mut().garbage.shrink_to_fit();
        blocks::release_spares(true);
    });
    crate::members::release_spare();
}

/// A lock-free stack of large garbage, for a background thread to free.
pub struct Landfill(AtomicPtr<Load>);

struct Load {
    _garbage: Garbage,
    below: *mut Load,
}

impl Landfill {
    pub fn new() -> Self {
        Landfill(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn dump(&self, garbage: Garbage) {
        let load = Box::into_raw(Box::new(Load { _garbage: garbage, below: ptr::null_mut() }));
        // Release pairs with `empty`.
        let _ = self.0.fetch_update(Release, Relaxed, |top| {
            // SAFETY: `load` is ours until the exchange succeeds.
            unsafe { (*load).below = top };
            Some(load)
        });
    }

    /// Waits for a grace period and frees everything, doing `chore` now and then. Call it unpinned.
    pub fn empty(&self, mut chore: impl FnMut()) {
        // Acquire pairs with `dump`.
        let mut top = self.0.swap(ptr::null_mut(), Acquire);
        if !top.is_null() {
            GracePeriod::start().wait_doing(&mut chore);
        }
        while !top.is_null() {
            // SAFETY: the swap made the whole stack ours.
            top = unsafe { Box::from_raw(top) }.below;
            chore();
        }
    }
}

impl Drop for Landfill {
    fn drop(&mut self) {
        self.empty(|| ());
    }
}
