//! What the library runs on under loom, and the means to run a race on it.
//!
//! Loom runs all threads of a model as coroutines on one real thread, so the
//! bookkeeping here is plain thread-local state, which adds no steps to explore.

#[cfg(not(zstore_loom))]
compile_error!("this needs the flags in loom-tests/.cargo/config.toml: run scripts/loom");

mod atomic;
mod epoch;
mod execution;
mod global;
mod heap;
mod local;
mod lock;
mod thread;

pub use epoch::Reclaimer;
pub use execution::{Explored, explore, race};

/// What the library's `reclaim/modelled.rs` uses in place of its epoch, unless a model asks for the real one.
pub mod stand_in {
    pub use crate::epoch::{Guard, is_chosen, pin, wait_for_pins};
}

/// The stand-in for the library's `sync/system.rs`.
pub mod sync {
    pub use std::sync::atomic::Ordering;

    pub use loom::hint::spin_loop;

    pub use crate::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, fence};
    pub use crate::global::Global;
    pub use crate::global_to_execution as global;
    pub use crate::local::LocalKey;
    pub use crate::local_to_model_thread as thread_local;
    pub use crate::lock::{AtomicWaker, Bell, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

    pub mod thread {
        pub use loom::thread::yield_now;

        pub use crate::thread::{Builder, JoinHandle, Thread, current, park, park_timeout, scope, sleep};
    }

    /// Fixed, because every execution must replay the one before it.
    pub fn random_seed() -> u64 {
        0x5eed
    }
}
