//! The only door to atomics, locks, threads and the epoch.
//!
//! The loom models replace `system`, and `--cfg zstore_hooks` wraps its
//! atomics, so both see every step that the library takes.
#![allow(clippy::disallowed_types, clippy::disallowed_methods)]

#[cfg(zstore_hooks)]
pub mod hooks;
mod prefetch;
#[cfg(not(zstore_loom))]
mod striped;
#[cfg(not(zstore_loom))]
mod system;

use std::cell::Cell;

#[cfg(zstore_loom)]
pub(crate) use loom_shim::sync::{
    RwLock as ReadMostlyLock, RwLockReadGuard as ReadMostlyReadGuard, RwLockWriteGuard as ReadMostlyWriteGuard, *,
};
pub(crate) use prefetch::{prefetch, prefetch_bytes};
#[cfg(not(zstore_loom))]
pub(crate) use system::*;

/// Atomics that only steer heuristics, so that no check needs to see them.
pub(crate) mod statistic {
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

/// True on every 64th call by a thread.
#[inline]
pub(crate) fn now_and_then() -> bool {
    self::thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
    CALLS.replace(CALLS.get().wrapping_add(4)) == 0
}
