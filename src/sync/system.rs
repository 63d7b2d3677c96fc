//! The real primitives. `loom-tests/shim` has a stand-in for every name here.

use parking_lot::lock_api;

use super::striped::RawStriped;

#[cfg(zstore_hooks)]
pub(crate) use super::hooks::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
#[cfg(not(zstore_hooks))]
pub(crate) use plain::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

pub(crate) use super::bell::Bell;
pub(crate) use std::hint::spin_loop;
pub(crate) use std::sync::atomic::Ordering;
pub(crate) use std::{thread, thread_local};

// Aliases, because the ban in `clippy.toml` follows re-exports.
pub(crate) type AtomicWaker = atomic_waker::AtomicWaker;
pub(crate) type Mutex<T> = parking_lot::Mutex<T>;
pub(crate) type MutexGuard<'a, T> = parking_lot::MutexGuard<'a, T>;

pub(crate) type ReadMostlyLock<T> = lock_api::RwLock<RawStriped, T>;
pub(crate) type ReadMostlyReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawStriped, T>;
pub(crate) type ReadMostlyWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawStriped, T>;

#[cfg(not(zstore_hooks))]
mod plain {
    use std::sync::atomic;

    pub(crate) type AtomicBool = atomic::AtomicBool;
    pub(crate) type AtomicPtr<T> = atomic::AtomicPtr<T>;
    pub(crate) type AtomicU32 = atomic::AtomicU32;
    pub(crate) type AtomicU64 = atomic::AtomicU64;
}

#[inline(always)]
pub(crate) fn fence(order: Ordering) {
    std::sync::atomic::fence(order);
}

/// Declares plain statics. Under loom, each execution has its own.
macro_rules! global {
    ($($item:item)*) => { $($item)* };
}
pub(crate) use global;

/// A secret for a store's hash function.
pub(crate) fn random_seed() -> u64 {
    #[cfg(zstore_hooks)]
    if let Some(seed) = super::hooks::HASH_SEED.get() {
        return seed;
    }
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}
