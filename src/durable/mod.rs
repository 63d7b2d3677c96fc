//! Stores that live in a folder: opening one, and the calls that wait for its disk.
//!
//! The folder has the last save, `dump.rdb`, and the log of all that came after it.

mod error;
mod keeper;
mod recover;
mod replace;
mod replay;
mod save;

use std::fmt;
use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

pub use error::OpenError;
use keeper::{Keeper, Running};
pub use recover::Recovery;
pub use save::SaveStatus;

use crate::log::Offset;
use crate::sync::Waiter;
use crate::{Builder, Store, rdb};

/// The figures of [`Store::log_status`].
#[derive(Debug)]
#[non_exhaustive]
pub struct LogStatus {
    /// The bytes of the log since the last save, which a restart would read.
    pub bytes: u64,
    /// Those of them that may not be on disk yet.
    pub unsynced_bytes: u64,
    /// Why writes that add anything are being refused, if they are.
    pub failure: Option<io::Error>,
    /// How the saves have gone.
    pub saves: SaveStatus,
    /// What was found when the store was opened.
    pub recovery: Recovery,
}

impl Builder {
    /// As [`Store::open`], with these settings.
    pub fn open(self, folder: impl AsRef<Path>) -> Result<Store, OpenError> {
        self.open_with_progress(folder, |_| ())
    }

    /// As [`open`](Builder::open), and tells `progress` how far the load of the save has come.
    pub fn open_with_progress(
        self,
        folder: impl AsRef<Path>,
        progress: impl FnMut(rdb::Progress),
    ) -> Result<Store, OpenError> {
        let (policy, store) = (self.sync_policy, self.build());
        let opened = recover::open(&store, folder.as_ref(), policy, progress)?;
        store.attach(Running::start(store.shared_engine(), opened).map_err(OpenError::Thread)?);
        Ok(store)
    }
}

impl Store {
    /// Opens the durable store in `folder`, which is created if need be, and locks the folder.
    ///
    /// A write that has returned survives the death of the process. After about a second, or after
    /// [`sync`](Store::sync), it survives a power cut too. Dropping the last clone saves the store,
    /// and leaves a `dump.rdb` that Redis can load. `docs/persistence.md` has the rest.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// let store = zstore::Store::open(&folder)?;
    /// store.zadd("board", "John", 12.0)?;
    /// store.sync()?;
    /// drop(store);
    /// assert_eq!(zstore::Store::open(&folder)?.zscore("board", "John"), Some(12.0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(folder: impl AsRef<Path>) -> Result<Store, OpenError> {
        Store::builder().open(folder)
    }

    #[track_caller]
    fn keeper(&self) -> Option<&Arc<Keeper>> {
        self.attachment::<Running>().map(|running| &running.keeper)
    }

    /// Waits until every write that has returned is on disk. Callers at the same time share one `fsync`.
    ///
    /// It also waits for writes that are under way. For a store in memory it does nothing.
    ///
    /// # Errors
    ///
    /// The disk has failed or is full, and some of those writes are not on it. Later calls fail
    /// too, until a save, which the store keeps trying, has covered them.
    pub fn sync(&self) -> io::Result<()> {
        self.keeper().map_or(Ok(()), |keeper| keeper.log().sync())
    }

    /// As [`sync`](Store::sync), as a future for any runtime. It covers the writes that returned before this call.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = zstore::Store::open(&folder)?;
    /// store.zadd("board", "John", 12.0)?;
    /// pollster::block_on(store.sync_async())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sync_async(&self) -> SyncFuture {
        let until = self.keeper().map_or(0, |keeper| keeper.log().end());
        SyncFuture { store: self.clone(), until, waiter: None }
    }

    /// Replaces `dump.rdb` and starts the log afresh, on this thread, while others go on writing.
    ///
    /// The store does this by itself whenever the log has outgrown the data. Call it before copying
    /// `dump.rdb` as a backup.
    ///
    /// # Errors
    ///
    /// The store is in memory, or the file could not be written. Nothing is lost then.
    pub fn save(&self) -> io::Result<rdb::Totals> {
        let in_memory = || io::Error::new(io::ErrorKind::Unsupported, "the store has no folder: use `rdb::save`");
        self.keeper().ok_or_else(in_memory)?.saver.save()
    }

    /// The state of the log, in O(1), or `None` for a store in memory.
    pub fn log_status(&self) -> Option<LogStatus> {
        let keeper = self.keeper()?;
        let (disk, end) = (keeper.disk(), keeper.log().end());
        Some(LogStatus {
            bytes: end.saturating_sub(disk.saved()),
            unsynced_bytes: end.saturating_sub(disk.synced()),
            failure: disk.is_failing().then(|| disk.last_error()).flatten(),
            saves: keeper.saver.status(),
            recovery: keeper.recovery.clone(),
        })
    }

    /// Whether some writes may be in neither the log's files nor the last save, because the disk is full or has
    /// failed. The next save that succeeds mends that. It is cheap enough to ask after each removal.
    pub fn has_lost_writes(&self) -> bool {
        self.keeper().is_some_and(|keeper| keeper.disk().is_broken())
    }
}

/// The future of [`Store::sync_async`].
#[must_use = "a future does nothing unless it is polled"]
pub struct SyncFuture {
    store: Store,
    until: Offset,
    waiter: Option<Arc<Waiter>>,
}

impl Future for SyncFuture {
    type Output = io::Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let SyncFuture { store, until, waiter } = self.get_mut();
        let Some(keeper) = store.keeper() else { return Poll::Ready(Ok(())) };
        if let Some(outcome) = keeper.disk().outcome(*until) {
            return Poll::Ready(outcome);
        }
        // A request that has been answered is gone, though a save may have changed the answer since.
        let waiter = waiter.insert(Arc::new(Waiter::new()));
        waiter.register(context.waker());
        keeper.request_sync(*until, waiter);
        Poll::Pending
    }
}

impl fmt::Debug for SyncFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SyncFuture").finish_non_exhaustive()
    }
}
