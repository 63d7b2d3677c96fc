//! The only door to atomics, locks, threads and the epoch.
//!
//! The loom models replace this module, and `--cfg zstore_hooks` wraps its
//! atomics, so both see every step that the library takes.
#![allow(clippy::disallowed_types, clippy::disallowed_methods)]

#[cfg(zstore_hooks)]
pub mod hooks;
mod prefetch;

use std::cell::Cell;
use std::sync::LazyLock;

#[cfg(zstore_hooks)]
pub(crate) use hooks::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
#[cfg(not(zstore_hooks))]
pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

pub(crate) use atomic_waker::AtomicWaker;
pub(crate) use crossbeam_epoch::{Guard as EpochGuard, LocalHandle as EpochHandle};
pub(crate) use parking_lot::lock_api::{RawMutex as RawLock, RawMutexTimed as RawLockTimed};
pub(crate) use parking_lot::{Mutex, RawMutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
pub(crate) use prefetch::{prefetch, prefetch_bytes};
pub(crate) use std::hint::spin_loop;
pub(crate) use std::sync::atomic::{Ordering, fence};
pub(crate) use std::{thread, thread_local};

/// Atomics that only steer heuristics, so that no check needs to see them.
pub(crate) mod statistic {
    pub(crate) use std::sync::atomic::{AtomicIsize, AtomicUsize};
}

/// Registers with the library's own collector, which the pins of other
/// crossbeam users cannot hold up.
pub(crate) fn register_with_epoch() -> EpochHandle {
    static COLLECTOR: LazyLock<crossbeam_epoch::Collector> = LazyLock::new(Default::default);
    COLLECTOR.register()
}

/// A secret for a store's hash function.
pub(crate) fn random_seed() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

/// True on every 64th call by a thread.
#[inline]
pub(crate) fn now_and_then() -> bool {
    thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
    CALLS.replace(CALLS.get().wrapping_add(4)) == 0
}
