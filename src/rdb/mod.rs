//! Saving and loading in RDB, the file format of Redis and Valkey.
//!
//! ```
//! use zstore::{Store, rdb};
//!
//! let store = Store::new();
//! store.zadd("board", "John", 12.0)?;
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("dump.rdb");
//! rdb::save(&store, &path, |_| {})?;
//!
//! let loaded = rdb::load(&path, &rdb::LoadOptions::new(), |_| {})?;
//! assert_eq!(loaded.store.zscore("board", "John"), Some(12.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Files are written in version 11, which Redis 7.2 and later and every Valkey
//! load. Files of Redis up to 8.8 (version 14) and Valkey up to 9.1 (version
//! 80) can be read. `docs/persistence.md` says what a crash can lose.

mod build;
mod compact;
mod dump;
mod error;
mod file;
mod foreign;
mod format;
mod input;
mod load;
mod records;
mod save;
mod set;
mod skipped;

use std::panic::resume_unwind;
use std::thread::ScopedJoinHandle;

pub use dump::{decode_dump, dump, restore};
pub use error::Error;
pub use file::{remove_unfinished, save};
pub use load::{LoadOptions, Loaded, import, import_from, load, load_from};
pub use save::{SaveTurn, StartedSave, save_and_subscribe, save_to};
pub use skipped::{Kind, Skipped, SkippedGroup};
pub(crate) use {file::Unfinished, load::load_into, load::read_sets, save::write_capture};

type Result<T> = std::result::Result<T, Error>;

/// How much was saved or loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Sorted sets.
    pub keys: u64,
    /// Members of all those sets.
    pub members: u64,
    /// Bytes written or read.
    pub bytes: u64,
}

/// How far a save or a load has come.
///
/// The callback that receives it runs on the calling thread, about once per
/// MiB and once more when all data has been written or loaded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// What has been written or read so far.
    pub done: Totals,
    fraction: Option<f64>,
}

impl Progress {
    /// The bytes that pass between two reports.
    const STEP: usize = 1 << 20;

    fn new(done: Totals, part: u64, whole: Option<u64>) -> Self {
        let fraction = whole.map(|whole| if part < whole { part as f64 / whole as f64 } else { 1.0 });
        Self { done, fraction }
    }

    /// The share of the work that is done, from 0 to 1, or `None` when loading
    /// from a reader, whose length is unknown.
    pub fn fraction(&self) -> Option<f64> {
        self.fraction
    }
}

/// How many threads work beside the caller's. All data passes through the
/// calling thread, which cannot keep more than a few busy.
fn worker_count() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4))
}

/// Waits until the workers have exited, which the end of a scope does not, and
/// passes on any panic.
fn join_all<T>(workers: Vec<ScopedJoinHandle<'_, T>>) -> Vec<T> {
    workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
}
