//! The folder that holds the dump and the log, and its locks.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, anyhow, bail, ensure};
use zstore::rdb::{self, LoadOptions, Progress, Totals};
use zstore::{OpenError, Store};

// These are the names that `Store::open` uses.
pub(crate) const DUMP_NAME: &str = "dump.rdb";
const LOCK_NAME: &str = "zstore.lock";
const LOG_NAME: &str = "zstore-log";
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Folder {
    pub path: PathBuf,
    handle: File,
    /// Empty while the log is on, as the store then holds this lock.
    lock_file: OnceLock<File>,
    is_claimed: AtomicBool,
}

impl Folder {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let context = || format!("cannot use the folder {}", path.display());
        let path = path.canonicalize().with_context(context)?;
        ensure!(path.is_dir(), "{} is not a folder", path.display());
        Ok(Self {
            handle: File::open(&path).with_context(context)?,
            path,
            lock_file: OnceLock::new(),
            is_claimed: false.into(),
        })
    }

    pub fn dump(&self) -> PathBuf {
        self.path.join(DUMP_NAME)
    }

    pub fn has_log(&self) -> bool {
        self.path.join(LOG_NAME).join("control").exists()
    }

    /// Keeps out the other servers of this host until the process ends, and writes nothing.
    pub fn claim(&self) -> anyhow::Result<()> {
        self.try_lock(&self.handle).inspect(|()| self.is_claimed.store(true, Relaxed))
    }

    /// Also keeps out other hosts, and programs that embed the store. Taking it again does nothing.
    pub fn lock(&self) -> anyhow::Result<()> {
        self.claim()?;
        if self.lock_file.get().is_none() {
            let path = self.path.join(LOCK_NAME);
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
            let file = file.with_context(|| format!("cannot open {}", path.display()))?;
            self.try_lock(&file)?;
            _ = self.lock_file.set(file);
        }
        Ok(())
    }

    fn try_lock(&self, file: &File) -> anyhow::Result<()> {
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => OpenError::Locked(self.path.clone()).into(),
            TryLockError::Error(error) => anyhow!("cannot lock the folder {}: {error}", self.path.display()),
        })
    }

    /// The store that the dump and the log hold, which goes on logging.
    pub fn load_with_log(&self) -> anyhow::Result<Store> {
        let started = Instant::now();
        let opened = Store::builder().open_with_progress(&self.path, log_progress("loading"));
        let store = opened.map_err(|error| match error {
            OpenError::Save { source, .. } => self.load_error(&source),
            OpenError::Locked(_) => error.into(),
            // Its text has the cause already.
            _ => anyhow!("{error}"),
        })?;
        let found = store.log_status().context("an opened store has a log")?.recovery;
        if found.loaded.bytes > 0 {
            log_totals("loaded", &self.dump(), found.loaded, started);
        }
        if found.replayed > 0 {
            tracing::info!("replayed {} writes from the log", found.replayed);
        }
        if found.torn_bytes > 0 {
            tracing::warn!("cut a torn end of {} bytes, which had not been synced, off the log", found.torn_bytes);
        }
        if let Some(path) = found.log_moved_to {
            tracing::warn!("{DUMP_NAME} is not the save that the log continued, so the log is now {}", path.display());
        }
        Ok(store)
    }

    /// The saved store, in memory only, or an empty one if nothing was saved yet. An earlier server's log goes into
    /// the dump first.
    pub fn load_without_log(&self, will_save: bool) -> anyhow::Result<Store> {
        let dump = self.dump();
        let is_claimed = self.is_claimed.load(Relaxed);
        if self.has_log() {
            match self.load_with_log() {
                // A throwaway server may start anywhere.
                Err(error) if !is_claimed && matches!(error.downcast_ref(), Some(OpenError::Locked(_))) => {
                    tracing::warn!("{error}, so only {DUMP_NAME} is loaded, without that store's log");
                }
                opened => {
                    // Closing a store saves it and removes its log.
                    drop(opened?);
                    ensure!(!self.has_log(), "cannot save the log's writes to {}", dump.display());
                    tracing::warn!("appendonly is off, so the log that was here has been merged into {DUMP_NAME}");
                }
            }
        }
        // A throwaway server makes no lock file, but respects one that is there.
        if will_save || is_claimed && File::options().append(true).open(self.path.join(LOCK_NAME)).is_ok() {
            self.lock()?;
        }
        let started = Instant::now();
        match rdb::load(&dump, &LoadOptions::new(), log_progress("loading")) {
            Ok(loaded) => {
                log_totals("loaded", &dump, loaded.totals, started);
                Ok(loaded.store)
            }
            // A dangling link is data that has gone missing, not a fresh start.
            Err(rdb::Error::Io(error)) if error.kind() == ErrorKind::NotFound && !dump.is_symlink() => Ok(Store::new()),
            Err(error) => Err(self.load_error(&error)),
        }
    }

    fn load_error(&self, error: &rdb::Error) -> anyhow::Error {
        let advice = match error {
            rdb::Error::Foreign { .. } => "; `zstore-server import` copies just its sorted sets to another folder",
            _ => "",
        };
        anyhow!("cannot load {}: {error}{advice}", self.dump().display())
    }

    /// Replaces the dump. Only one call may run at a time.
    pub fn save(&self, store: &Store) -> anyhow::Result<()> {
        let (dump, started) = (self.dump(), Instant::now());
        let saved = if store.log_status().is_some() {
            store.save().map_err(|error| error.to_string())
        } else {
            self.lock()?;
            if let Err(error) = rdb::remove_unfinished(&dump) {
                tracing::warn!("cannot remove the leftovers of earlier saves: {error}");
            }
            rdb::save(store, &dump, log_progress("saving")).map_err(|error| error.to_string())
        };
        match saved {
            Ok(totals) => log_totals("saved", &dump, totals, started),
            Err(error) => bail!("cannot save {}: {error}", dump.display()),
        }
        Ok(())
    }

    /// For a dump that has been replaced: if the new one had the very same bytes, the log would be replayed on it.
    pub fn move_log_aside(&self) -> anyhow::Result<PathBuf> {
        let names = (UNIX_EPOCH.elapsed()?.as_secs()..).map(|number| format!("{LOG_NAME}.replaced-{number}"));
        let path = names.map(|name| self.path.join(name)).find(|path| !path.exists()).expect("numbers do not run out");
        fs::rename(self.path.join(LOG_NAME), &path).context("cannot move the old log aside")?;
        Ok(path)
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
