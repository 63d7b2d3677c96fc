//! Whether a store's writes are being logged, and the stamp that ties a state to its record.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::frame::{Offset, Status};
use super::order::Log;
use crate::reclaim::{self, Guard};
use crate::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{AtomicU32, AtomicU64};

/// A durable store has its log from the start. Any other gets one in memory, which is on while somebody uses it.
pub struct Journal {
    users: AtomicU32,
    log: OnceLock<Log>,
    feed_bytes: usize,
}

/// While this lives, every write is logged.
pub struct Logging(Arc<Journal>);

impl Journal {
    pub fn new(feed_bytes: usize) -> Arc<Self> {
        Arc::new(Journal { users: AtomicU32::new(0), log: OnceLock::new(), feed_bytes })
    }

    /// Logs to `disk` from now on. Nobody else has the store yet.
    pub fn make_durable(&self, disk: super::Disk, generation_shift: u64) -> &Log {
        self.users.store(1, SeqCst);
        self.log.get_or_init(|| Log::new(Some(disk), generation_shift, self.feed_bytes))
    }

    /// The log, even if it is off.
    #[inline]
    pub fn log(&self) -> Option<&Log> {
        self.log.get()
    }

    /// The log, if it is on. If not, a write may go unlogged, provided that it commits under the same pin.
    #[inline]
    pub fn active(&self) -> Option<&Log> {
        // Acquire pairs with `switch_on`.
        if self.users.load(Acquire) == 0 { None } else { self.log() }
    }

    /// Call it unpinned. It waits for the calls that are running.
    pub fn switch_on(self: &Arc<Self>) -> Logging {
        let log = self.log.get_or_init(|| Log::new(None, 0, self.feed_bytes));
        self.users.fetch_add(1, SeqCst);
        if log.disk.is_none() {
            reclaim::wait_for_pins();
        }
        Logging(Arc::clone(self))
    }

    #[inline(always)]
    pub fn pin(&self) -> Pinned<'_> {
        Pinned { guard: reclaim::pin(), journal: self }
    }
}

impl Deref for Logging {
    type Target = Log;

    fn deref(&self) -> &Log {
        self.0.log().expect("the log is on")
    }
}

impl Clone for Logging {
    fn clone(&self) -> Self {
        self.0.users.fetch_add(1, Relaxed);
        Logging(Arc::clone(&self.0))
    }
}

impl Drop for Logging {
    fn drop(&mut self) {
        self.0.users.fetch_sub(1, Release);
        self.trim();
    }
}

/// A thread that is pinned for work on one store.
pub struct Pinned<'j> {
    guard: Guard,
    pub journal: &'j Journal,
}

impl Deref for Pinned<'_> {
    type Target = Guard;

    #[inline]
    fn deref(&self) -> &Guard {
        &self.guard
    }
}

/// Set while the record may still be tentative.
const UNCOMMITTED: u64 = 1;

/// The offset of the record that made a state, or zero if that was not logged.
pub struct Stamp(AtomicU64);

impl Stamp {
    #[inline]
    pub fn new() -> Self {
        Stamp(AtomicU64::new(0))
    }

    /// For a state that has not taken effect yet, which publishes this.
    #[inline]
    pub fn set(&self, offset: Offset) {
        self.0.store(offset | UNCOMMITTED, Relaxed);
    }

    pub fn offset(&self) -> Offset {
        self.0.load(Relaxed) & !UNCOMMITTED
    }

    /// Everybody calls this before using a state that has taken effect, so that what is seen is in the log.
    #[inline]
    pub fn commit(&self, pinned: &Pinned<'_>) {
        #[inline(never)]
        fn commit(stamp: &Stamp, offset: Offset, pinned: &Pinned<'_>) {
            pinned.journal.log().expect("a stamp comes from a log").decide(offset, Status::Committed, pinned);
            stamp.0.store(offset, Release);
        }
        // Acquire pairs with the store above: the record is committed before whatever we do next.
        let stamp = self.0.load(Acquire);
        if stamp & UNCOMMITTED != 0 {
            commit(self, stamp & !UNCOMMITTED, pinned);
        }
    }
}
