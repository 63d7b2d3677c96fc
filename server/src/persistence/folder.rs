//! The folder that holds the dump, and its lock.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use zstore::Store;
use zstore::rdb::{self, LoadOptions, Progress, Totals};

pub(crate) const DUMP_NAME: &str = "dump.rdb";
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Folder {
    pub path: PathBuf,
    /// The lock is on the folder itself, so there is no file to go stale or be deleted.
    handle: File,
}

impl Folder {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let context = || format!("cannot use the folder {}", path.display());
        let path = path.canonicalize().with_context(context)?;
        anyhow::ensure!(path.is_dir(), "{} is not a folder", path.display());
        Ok(Self { handle: File::open(&path).with_context(context)?, path })
    }

    pub fn dump(&self) -> PathBuf {
        self.path.join(DUMP_NAME)
    }

    /// Takes the folder until the process ends. Taking it again does nothing.
    pub fn lock(&self) -> anyhow::Result<()> {
        let path = self.path.display();
        match self.handle.try_lock() {
            Ok(()) => Ok(()),
            Err(TryLockError::WouldBlock) => {
                bail!("the folder {path} is locked: it is in use by another zstore-server")
            }
            Err(TryLockError::Error(error)) => bail!("cannot lock the folder {path}: {error}"),
        }
    }

    /// The saved store, or an empty one if nothing was saved yet.
    pub fn load(&self) -> anyhow::Result<Store> {
        let dump = self.dump();
        let started = Instant::now();
        match rdb::load(&dump, &LoadOptions::new(), log_progress("loading")) {
            Ok(loaded) => {
                log_totals("loaded", &dump, loaded.totals, started);
                Ok(loaded.store)
            }
            // A dangling link is data that has gone missing, not a fresh start.
            Err(rdb::Error::Io(error)) if error.kind() == ErrorKind::NotFound && !dump.is_symlink() => Ok(Store::new()),
            Err(error @ rdb::Error::Foreign { .. }) => bail!(
                "cannot load {}: {error}; `zstore-server import` copies just its sorted sets to another folder",
                dump.display()
            ),
            Err(error) => bail!("cannot load {}: {error}", dump.display()),
        }
    }

    /// Replaces the dump. Only one call may run at a time.
    pub fn save(&self, store: &Store) -> anyhow::Result<()> {
        self.lock()?;
        let dump = self.dump();
        let started = Instant::now();
        if let Err(error) = rdb::remove_unfinished(&dump) {
            tracing::warn!("cannot remove the leftovers of earlier saves: {error}");
        }
        match rdb::save(store, &dump, log_progress("saving")) {
            Ok(totals) => log_totals("saved", &dump, totals, started),
            Err(error) => bail!("cannot save {}: {error}", dump.display()),
        }
        Ok(())
    }
}

pub(super) fn log_progress(doing: &'static str) -> impl FnMut(Progress) {
    let mut logged = Instant::now();
    move |progress| {
        if logged.elapsed() >= PROGRESS_INTERVAL {
            logged = Instant::now();
            let percent = progress.fraction().unwrap_or_default() * 100.0;
            let Totals { keys, members, .. } = progress.done;
            tracing::info!(keys, members, "{doing}: {percent:.0}%");
        }
    }
}

pub(super) fn log_totals(done: &str, file: &Path, totals: Totals, started: Instant) {
    let Totals { keys, members, bytes } = totals;
    tracing::info!(keys, members, bytes, "{done} {} in {:.2?}", file.display(), started.elapsed());
}
