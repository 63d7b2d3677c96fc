//! What the library runs on under loom, and the means to run a race on it.
//!
//! Loom runs all threads of a model as coroutines on one real thread, so the
//! bookkeeping here is plain thread-local state, which adds no steps to explore.

#[cfg(not(all(zstore_loom, crossbeam_loom)))]
compile_error!("this needs the flags in loom-tests/.cargo/config.toml: run scripts/loom");

mod atomic;
mod epoch;
mod execution;
mod heap;
mod local;
mod lock;
mod thread;

pub use epoch::{Reclaimer, collect};
pub use execution::{Explored, explore, race};
pub use thread::run_janitor;

/// The stand-in for the library's `sync/system.rs`.
pub mod sync {
    pub use std::sync::atomic::Ordering;

    pub use lock_api::{RawMutex as RawLock, RawMutexTimed as RawLockTimed};
    pub use loom::hint::spin_loop;

    pub use crate::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, fence};
    pub use crate::epoch::{EpochGuard, EpochHandle, register_with_epoch};
    pub use crate::local::LocalKey;
    pub use crate::local_to_model_thread as thread_local;
    pub use crate::lock::{AtomicWaker, Mutex, RawMutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

    pub mod thread {
        pub use loom::thread::yield_now;

        pub use crate::epoch::sleep;
        pub use crate::thread::{Builder, JoinHandle, Thread, current, park, park_timeout};
    }

    /// Fixed, because every execution must replay the one before it.
    pub fn random_seed() -> u64 {
        0x5eed
    }
}
