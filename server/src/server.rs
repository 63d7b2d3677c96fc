//! What all connections share.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use zstore::{MAX_MEMBER_LEN, Mode, ScanOptions, Store};

use crate::blocked::Handover;
use crate::memory;
use crate::peers::Peers;
use crate::persistence::{LogWatch, Saver};
use crate::pubsub::PubSub;
use crate::replication::state::Replication;
use crate::scripting::ScriptCache;
use crate::settings::Settings;
use crate::slowlog::SlowLog;
use crate::stats::Stats;

pub(crate) struct Server {
    pub store: Store,
    pub settings: Settings,
    pub saver: Saver,
    pub log_watch: LogWatch,
    pub replication: Replication,
    pub pubsub: PubSub,
    pub peers: Peers,
    pub scripts: ScriptCache,
    pub handover: Handover,
    /// How many are running.
    pub heavy_commands: CachePadded<AtomicUsize>,
    pub stats: Stats,
    pub slowlog: SlowLog,
    /// Held by heavy work that may grow the data, while there is a `maxmemory`.
    pub growing: Mutex<()>,
    pub started: Instant,
    /// Shared while commands run. A shutdown takes it alone, so that the last save holds every
    /// write that was acknowledged.
    pub running: CachePadded<RwLock<()>>,
    pub stopped: Notify,
    /// Locked by a shutdown, so that a second one does not wait for `running` for ever.
    has_stopped: Mutex<bool>,
    /// The longest member ever stored, from which the cost of a read is estimated.
    longest_member: AtomicUsize,
}

/// Whether a shutdown saves first.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shutdown {
    /// `None` saves if there is a log or a save rule.
    pub save: Option<bool>,
    /// Stop even if the save fails.
    pub force: bool,
    /// Do not wait for replicas.
    pub now: bool,
}

impl Server {
    /// The server lives as long as the process, which spares its exit from freeing the store.
    pub fn new(
        store: Store,
        settings: Settings,
        slowlog: SlowLog,
        saver: Saver,
        replication: Replication,
    ) -> &'static Self {
        Box::leak(Box::new(Self {
            store,
            settings,
            saver,
            log_watch: LogWatch::default(),
            replication,
            pubsub: PubSub::default(),
            peers: Peers::default(),
            scripts: ScriptCache::default(),
            handover: Handover::default(),
            heavy_commands: CachePadded::default(),
            stats: Stats::default(),
            slowlog,
            growing: Mutex::new(()),
            started: Instant::now(),
            running: CachePadded::default(),
            stopped: Notify::new(),
            has_stopped: Mutex::new(false),
            longest_member: 0.into(),
        }))
    }

    /// What only waits to be freed does not count, so a removal makes room at once.
    pub fn is_over_maxmemory<M: Mode>(&self, store: &Store<M>) -> bool {
        let limit = self.settings.maxmemory.load(Relaxed);
        limit != 0 && memory::used() > limit && memory::used().saturating_sub(store.stats().garbage_bytes) > limit
    }

    pub fn longest_member(&self) -> usize {
        self.longest_member.load(Relaxed)
    }

    #[inline]
    pub fn note_member(&self, member: &[u8]) {
        if member.len() > self.longest_member() && member.len() <= MAX_MEMBER_LEN {
            self.longest_member.fetch_max(member.len(), Relaxed);
        }
    }

    /// Notes the members that were loaded from a file.
    pub fn note_loaded_members(&self) {
        let options = ScanOptions::new().count(1000);
        for key in self.store.scan_iter(options.clone()) {
            let mut scan = self.store.zscan_iter(key, options.clone());
            while let Some(page) = scan.next_page() {
                page.iter().for_each(|(member, _)| self.note_member(member));
            }
        }
    }

    /// Waits for running commands, saves, and ends the process's serving. If the save fails the
    /// server goes on, because the dump is not current and may be all that is on disk.
    ///
    /// It may be called on an event loop, as no command can run meanwhile. So it needs no new thread.
    pub fn shut_down(&self, shutdown: Shutdown) -> anyhow::Result<()> {
        let mut has_stopped = self.has_stopped.lock();
        if *has_stopped {
            return Ok(());
        }
        let exclusive = self.running.write();
        let save = shutdown.save.unwrap_or_else(|| self.settings.has_log || !self.saver.rules().is_empty());
        if save
            && let Err(error) = self.saver.save(&self.store)
            && !shutdown.force
        {
            tracing::error!("not shutting down, as the dump lacks the latest writes; SHUTDOWN NOSAVE stops anyway");
            return Err(error);
        }
        if let Err(error) = self.store.sync() {
            tracing::error!("the latest writes may be lost: {error}");
        }
        // No command may run after this point.
        std::mem::forget(exclusive);
        *has_stopped = true;
        self.stopped.notify_one();
        Ok(())
    }
}
