//! Runs saves, one at a time, and keeps their record.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex};
use zstore::Store;

use super::folder::Folder;
use super::rules::SaveRules;

/// How often the rules are checked.
const TICK: Duration = Duration::from_millis(250);
const RETRY_DELAY: Duration = Duration::from_secs(5);

pub(crate) struct Saver {
    pub folder: Folder,
    /// Write commands that the dump may lack.
    changes: CachePadded<AtomicU64>,
    state: Mutex<State>,
    requested: Condvar,
    /// Held for the length of a save.
    saving: Mutex<()>,
}

struct State {
    rules: SaveRules,
    status: Status,
    /// The start of the last save, and of the last one that succeeded.
    attempted: Instant,
    saved: Instant,
}

#[derive(Clone)]
pub(crate) struct Status {
    pub requested: bool,
    pub in_progress: bool,
    pub saves: u64,
    /// When the last good save ended, or else when the server started.
    pub last_save: SystemTime,
    pub last_duration: Option<Duration>,
    pub last_error: Option<String>,
}

impl Status {
    pub fn is_busy(&self) -> bool {
        self.requested || self.in_progress
    }
}

impl Saver {
    pub fn new(folder: Folder, rules: SaveRules) -> Self {
        let status = Status {
            requested: false,
            in_progress: false,
            saves: 0,
            last_save: SystemTime::now(),
            last_duration: None,
            last_error: None,
        };
        Self {
            folder,
            changes: CachePadded::default(),
            state: Mutex::new(State { rules, status, attempted: Instant::now(), saved: Instant::now() }),
            requested: Condvar::new(),
            saving: Mutex::new(()),
        }
    }

    /// Called after the writes, so that a save which counts them also sees them.
    pub fn note_changes(&self, count: u64) {
        if count > 0 {
            self.changes.fetch_add(count, Ordering::Release);
        }
    }

    pub fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    pub fn rules(&self) -> SaveRules {
        self.state.lock().rules.clone()
    }

    pub fn set_rules(&self, rules: SaveRules) {
        self.state.lock().rules = rules;
    }

    pub fn status(&self) -> Status {
        self.state.lock().status.clone()
    }

    /// Asks for a background save, which starts as soon as no other is running.
    pub fn request(&self) {
        self.state.lock().status.requested = true;
        self.requested.notify_one();
    }

    /// The background thread's whole life.
    pub fn run(&self, store: &Store) {
        loop {
            let mut state = self.state.lock();
            while !state.is_due(self.changes()) {
                self.requested.wait_for(&mut state, TICK);
            }
            drop(state);
            // A failure has been logged and recorded.
            _ = self.save(store);
        }
    }

    /// Saves on this thread, after any save that is running.
    pub fn save(&self, store: &Store) -> anyhow::Result<()> {
        let _saving = self.saving.lock();
        let started = Instant::now();
        {
            let status = &mut self.state.lock().status;
            (status.requested, status.in_progress) = (false, true);
        }
        let changes = self.changes();
        let result = self.folder.save(store);

        let mut state = self.state.lock();
        state.attempted = started;
        state.status.in_progress = false;
        state.status.last_duration = Some(started.elapsed());
        state.status.last_error = result.as_ref().err().map(|error| format!("{error:#}"));
        if result.is_ok() {
            self.changes.fetch_sub(changes, Ordering::Relaxed);
            state.saved = started;
            state.status.saves += 1;
            state.status.last_save = SystemTime::now();
        }
        drop(state);
        result.inspect_err(|error| tracing::error!("{error:#}"))
    }
}

impl State {
    fn is_due(&self, changes: u64) -> bool {
        let status = &self.status;
        let resting = status.last_error.is_some() && self.attempted.elapsed() < RETRY_DELAY;
        // Allow for a save twice as slow as the last, and for noticing late.
        let lead = status.last_duration.unwrap_or_default() * 2 + Duration::from_secs(2);
        status.requested || !status.in_progress && !resting && self.rules.is_due(changes, self.saved.elapsed(), lead)
    }
}
