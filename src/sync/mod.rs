//! The door to the atomics, locks and threads that the store's protocols use.
//!
//! The loom models replace `system`, and `--cfg zstore_hooks` wraps its
//! atomics, so both see every step of those protocols. Neither sees `statistic`,
//! or the threads and channels of bulk jobs and of `rdb`.
#![allow(clippy::disallowed_types, clippy::disallowed_methods)]

#[cfg(not(zstore_loom))]
mod bell;
#[cfg(zstore_hooks)]
pub mod hooks;
mod inbox;
mod prefetch;
#[cfg(not(zstore_loom))]
mod striped;
#[cfg(not(zstore_loom))]
mod system;
mod waiter;

pub(crate) use inbox::Inbox;
#[cfg(zstore_loom)]
pub(crate) use loom_shim::sync::{
    RwLock as ReadMostlyLock, RwLockReadGuard as ReadMostlyReadGuard, RwLockWriteGuard as ReadMostlyWriteGuard, *,
};
pub(crate) use prefetch::{prefetch, prefetch_bytes};
#[cfg(not(zstore_loom))]
pub(crate) use system::*;
pub(crate) use waiter::{Waiter, block_on};

/// Atomics that neither the models nor the hooks see. Most only count, or steer heuristics.
pub(crate) mod statistic {
    pub(crate) type AtomicBool = std::sync::atomic::AtomicBool;
    pub(crate) type AtomicU64 = std::sync::atomic::AtomicU64;
    pub(crate) type AtomicIsize = std::sync::atomic::AtomicIsize;
    pub(crate) type AtomicUsize = std::sync::atomic::AtomicUsize;
}

/// Plain memory that another atomic publishes. It is atomic only so that a reader may load, and then
/// ignore, bytes that are being written. Its accesses are no steps of any protocol.
pub(crate) type PlainWord = std::sync::atomic::AtomicU64;

/// Goes between a `SeqCst` read-modify-write and a `SeqCst` load. They are ordered already, but loom
/// treats such accesses as `AcqRel`, and needs a fence to say so.
#[inline(always)]
pub(crate) fn fence_after_update() {
    if cfg!(zstore_loom) {
        fence(Ordering::SeqCst);
    }
}

/// Goes before giving up a reference to an `Arc`, and before freeing its value. Its count orders the two, but loom
/// does not see it.
#[inline(always)]
pub(crate) fn fence_for_count() {
    fence_after_update();
}

/// Goes between a `SeqCst` read-modify-write and loads of any ordering. On x86 the former is a full fence already.
#[inline(always)]
pub(crate) fn fence_for_all_loads() {
    if cfg!(all(target_arch = "x86_64", not(zstore_loom))) {
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
    } else {
        fence(Ordering::SeqCst);
    }
}

/// True on every 64th call by a thread.
#[inline]
pub(crate) fn now_and_then() -> bool {
    use std::cell::Cell;
    self::thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
    CALLS.replace(CALLS.get().wrapping_add(4)) == 0
}
