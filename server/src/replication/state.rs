//! What the connections and the replication thread share.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread::Thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_rustls::TlsConnector;
use zstore::Subscription;

use super::backlog::{Backlog, random_id};
use super::options::{Address, Number, ReplicationOptions, Settings};
use super::role_file::RoleFile;
use crate::failure::Outcome;
use crate::resp::Reply;

pub(crate) struct Replication {
    pub run_id: String,
    pub settings: Settings,
    pub tls: Option<TlsConnector>,
    /// Where the file of a full sync waits to be sent.
    pub folder: PathBuf,
    /// `None` for a server that keeps no files. Locked while an order is given.
    role_file: Mutex<Option<RoleFile>>,
    pub order: watch::Sender<Order>,
    pub status: watch::Sender<Status>,
    /// It becomes true only while no command runs.
    pub is_replica: AtomicBool,
    /// Whether the primary's stream has selected a database other than 0. That lasts through a cut link.
    pub is_in_other_database: AtomicBool,
    /// A primary's changes, once it has had a replica. Whoever has this locked, in either role, sees a backlog that
    /// nobody else adds changes to. It is locked after `Server::running` and a save's turn, and before `backlog`.
    pub source: Mutex<Option<Subscription>>,
    pub backlog: Mutex<Backlog>,
    pub grown: Notify,
    /// How often WAIT has asked for the stream to be brought up to date.
    pub flushes_wanted: AtomicU64,
    /// How many of those have been done, and the offset after the last.
    pub flushed: watch::Sender<(u64, u64)>,
    pub acknowledged: Notify,
    pub good_replicas: AtomicUsize,
    pub syncs: Syncs,
    pub pause: Pause,
    pub thread: OnceLock<Thread>,
}

/// The role that was last asked for.
#[derive(Clone)]
pub(crate) struct Order {
    pub number: u64,
    pub primary: Option<Address>,
}

/// The role that the server has.
#[derive(Clone)]
pub(crate) struct Status {
    pub order: Order,
    pub link: LinkState,
    pub last_heard: Option<Instant>,
    /// `None` if the link is up, or never was.
    pub down_since: Option<Instant>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LinkState {
    Connecting,
    Syncing,
    Up,
    /// The primary has something that cannot be kept here. Only another order starts the link again.
    Stopped,
}

impl Status {
    pub fn new(order: Order) -> Self {
        Self { order, link: LinkState::Connecting, last_heard: None, down_since: None, error: None }
    }
}

/// The syncs that this server has given.
#[derive(Default)]
pub(crate) struct Syncs {
    pub full: AtomicU64,
    pub resumed: AtomicU64,
    pub not_resumed: AtomicU64,
}

/// What a client has said of itself with REPLCONF, and then asked for with PSYNC or SYNC.
#[derive(Default)]
pub(crate) struct SyncRequest {
    pub ip: Option<String>,
    pub port: u16,
    pub wants_only_save: bool,
    /// The id and the offset that it has. SYNC gives none.
    pub place: Option<(Vec<u8>, Option<u64>)>,
}

/// What a client waits for before its next command.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    /// The last order has been obeyed, and the commands from before it, or from before a pause, have ended.
    Settled,
    Replicas {
        count: usize,
        timeout: Option<Duration>,
    },
}

impl Replication {
    /// A server with no `folder` forgets its role.
    pub fn new(options: &ReplicationOptions, tls: Option<TlsConnector>, folder: Option<&Path>) -> anyhow::Result<Self> {
        let flag = options.primary().map_err(|cause| anyhow!("cannot use --replicaof: {cause}"))?;
        let role_file = folder.map(|folder| RoleFile::new(folder, flag.clone()));
        let order = Order { number: 0, primary: role_file.as_ref().map_or(Ok(flag), RoleFile::read)? };
        Ok(Self {
            run_id: random_id(),
            settings: Settings::new(options),
            tls,
            folder: folder.map_or_else(std::env::temp_dir, PathBuf::from),
            role_file: role_file.into(),
            is_replica: order.primary.is_some().into(),
            status: watch::Sender::new(Status::new(order.clone())),
            order: watch::Sender::new(order),
            is_in_other_database: false.into(),
            source: Mutex::default(),
            backlog: Backlog::new().into(),
            grown: Notify::new(),
            flushes_wanted: 0.into(),
            flushed: watch::Sender::default(),
            acknowledged: Notify::new(),
            good_replicas: 0.into(),
            syncs: Syncs::default(),
            pause: Pause::default(),
            thread: OnceLock::new(),
        })
    }

    #[inline]
    pub fn is_replica(&self) -> bool {
        self.is_replica.load(Relaxed)
    }

    #[inline]
    pub fn check_writable(&self) -> Outcome {
        if self.is_replica() {
            Err("READONLY You can't write against a read only replica.".into())
        } else if self.good_replicas.load(Relaxed) < self.settings.get(Number::MinReplicas) {
            Err("NOREPLICAS Not enough good replicas to write.".into())
        } else {
            Ok(())
        }
    }

    /// Whether there is a history to give to a replica.
    pub fn can_serve(&self) -> bool {
        !self.is_replica() || self.status.borrow().link == LinkState::Up
    }

    /// Asks for a role, and tells whether that is news.
    pub fn give_order(&self, primary: Option<Address>) -> std::io::Result<bool> {
        let role_file = self.role_file.lock();
        if self.order.borrow().primary == primary && self.status.borrow().link != LinkState::Stopped {
            return Ok(false);
        }
        role_file.as_ref().map(|file| file.write(primary.as_ref())).transpose()?;
        self.order.send_modify(|order| *order = Order { number: order.number + 1, primary });
        self.wake_thread();
        Ok(true)
    }

    pub fn is_current(&self, order: &Order) -> bool {
        self.order.borrow().number == order.number
    }

    /// Returns once `order` has been replaced.
    pub async fn next_order(&self, order: &Order) {
        _ = self.order.subscribe().wait_for(|next| next.number != order.number).await;
    }

    pub fn wake_thread(&self) {
        self.thread.get().inspect(|thread| thread.unpark());
    }

    /// Adds whole commands to the stream.
    pub fn append(&self, bytes: &[u8]) {
        self.append_to(&mut self.backlog.lock(), bytes);
    }

    fn append_to(&self, backlog: &mut Backlog, bytes: &[u8]) {
        if !bytes.is_empty() {
            let [size, limit] = [Number::BacklogSize, Number::BufferLimit].map(|size| self.settings.get(size) as u64);
            backlog.append(bytes, size, limit);
            self.grown.notify_waiters();
        }
    }

    /// Adds a command that changes no data, if this is a primary with replicas.
    pub fn announce(&self, words: &[&[u8]]) {
        let mut backlog = self.backlog.lock();
        if !self.is_replica() && !backlog.replicas.is_empty() {
            let mut command = Reply::default();
            command.bulks(words.iter());
            self.append_to(&mut backlog, command.unsent());
        }
    }

    /// Brings up to date the count that `min-replicas-to-write` goes by.
    pub fn count_good_replicas(&self, backlog: &Backlog) {
        let max_lag = self.settings.get(Number::MaxLag) as u64;
        self.good_replicas.store(backlog.count(|_, time| time.elapsed().as_secs() <= max_lag), Relaxed);
    }
}

/// What CLIENT PAUSE holds back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Paused {
    Writes,
    All,
}

#[derive(Default)]
pub(crate) struct Pause {
    /// Mirrors `until`, to be read without its lock.
    is_set: AtomicBool,
    until: Mutex<Option<(Paused, Instant)>>,
    /// The shutdowns that are waiting for replicas. `Server::running` orders it with the commands.
    holds: AtomicUsize,
}

/// Writes are paused while this lives.
pub(crate) struct Hold<'a>(&'a Pause);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.holds.fetch_sub(1, Relaxed);
    }
}

impl Pause {
    #[inline]
    pub fn current(&self) -> Option<Paused> {
        let held = (self.holds.load(Relaxed) > 0).then_some(Paused::Writes);
        if !self.is_set.load(Relaxed) {
            return held;
        }
        let mut until = self.until.lock();
        until.take_if(|(_, end)| *end <= Instant::now());
        self.is_set.store(until.is_some(), Relaxed);
        until.map(|(paused, _)| paused).or(held)
    }

    pub fn hold_writes(&self) -> Hold<'_> {
        self.holds.fetch_add(1, Relaxed);
        Hold(self)
    }

    /// A pause that is running becomes neither shorter nor milder.
    pub fn extend(&self, paused: Paused, end: Instant) {
        let mut until = self.until.lock();
        let (running, its_end) = until.filter(|(_, end)| *end > Instant::now()).unwrap_or((paused, end));
        *until = Some((paused.max(running), end.max(its_end)));
        self.is_set.store(true, Relaxed);
    }

    pub fn end(&self) {
        *self.until.lock() = None;
    }
}
