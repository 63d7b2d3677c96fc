//! The connected clients, as other clients see and reach them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::Wake;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::resp::Protocol;

#[derive(Default)]
pub(crate) struct Peers {
    by_id: Mutex<BTreeMap<u64, Arc<Peer>>>,
    last_id: AtomicU64,
}

impl Peers {
    pub fn add(&self, address: String, local_address: String) -> Arc<Peer> {
        let peer = Arc::new(Peer {
            id: self.last_id.fetch_add(1, Relaxed) + 1,
            address,
            local_address,
            connected: Instant::now(),
            details: Mutex::default(),
            wake: Notify::new(),
            idle_ticks: 0.into(),
            killed: false.into(),
            task: OnceLock::new(),
        });
        self.by_id.lock().insert(peer.id, peer.clone());
        peer
    }

    pub fn remove(&self, peer: &Peer) {
        self.by_id.lock().remove(&peer.id);
    }

    pub fn len(&self) -> usize {
        self.by_id.lock().len()
    }

    pub fn get(&self, id: i64) -> Option<Arc<Peer>> {
        self.by_id.lock().get(&id.try_into().ok()?).cloned()
    }

    /// Oldest first.
    pub fn all(&self) -> Vec<Arc<Peer>> {
        self.by_id.lock().values().cloned().collect()
    }

    /// Counts one more second against each idle client, and closes those that are past `timeout`.
    pub fn count_idle_second(&self, timeout: u32) {
        for peer in self.all() {
            let ticks = peer.idle_ticks.fetch_update(Relaxed, Relaxed, |ticks| (ticks > 0).then_some(ticks + 1));
            if ticks.is_ok_and(|ticks| ticks > timeout.into()) {
                tracing::debug!("closing the idle connection from {}", peer.address);
                self.kill(&peer);
            }
        }
    }

    pub fn kill(&self, peer: &Peer) {
        self.remove(peer);
        peer.kill();
    }
}

pub(crate) struct Peer {
    pub id: u64,
    pub address: String,
    pub local_address: String,
    pub connected: Instant,
    details: Mutex<Details>,
    wake: Notify,
    /// 0 unless the server is waiting for the client, and then 1 more than the seconds counted since.
    idle_ticks: AtomicU64,
    killed: AtomicBool,
    task: OnceLock<AbortHandle>,
}

#[derive(Default)]
pub(crate) struct Details {
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub activity: Activity,
    pub blocking: Blocking,
    pub kind: Kind,
}

/// The types of CLIENT LIST and CLIENT KILL.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Normal,
    Primary,
    Replica,
    Subscriber,
}

pub(crate) struct Activity {
    pub time: Instant,
    pub last_command: &'static str,
    pub commands: u64,
    pub queued: Option<usize>,
    pub watched: usize,
    /// To channels, and to patterns.
    pub subscriptions: [usize; 2],
    pub protocol: Protocol,
}

impl Default for Activity {
    fn default() -> Self {
        Self {
            time: Instant::now(),
            last_command: "NULL",
            commands: 0,
            queued: None,
            watched: 0,
            subscriptions: [0; 2],
            protocol: Protocol::Resp2,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Blocking {
    #[default]
    No,
    Waiting,
    /// CLIENT UNBLOCK has asked for the wait to end.
    ToTimeOut,
    ToFail,
    /// The server is becoming a replica, where nothing may be popped.
    ToBeDemoted,
}

impl Peer {
    pub fn details(&self) -> MutexGuard<'_, Details> {
        self.details.lock()
    }

    pub fn set_task(&self, task: AbortHandle) {
        self.task.get_or_init(|| task);
    }

    pub fn set_idle(&self, idle: bool) {
        self.idle_ticks.store(idle.into(), Relaxed);
    }

    pub fn kill(&self) {
        self.killed.store(true, Relaxed);
        match self.task.get() {
            Some(task) => task.abort(),
            None => self.wake_up(),
        }
    }

    pub fn wake_up(&self) {
        self.wake.notify_one();
    }

    pub fn is_killed(&self) -> bool {
        self.killed.load(Relaxed)
    }

    /// Ends the client's blocking command in the given way, if it is in one.
    pub fn unblock(&self, how: Blocking) -> bool {
        let blocking = &mut self.details().blocking;
        let waiting = *blocking == Blocking::Waiting;
        if waiting {
            *blocking = how;
            self.wake.notify_one();
        }
        waiting
    }

    /// Returns when the client's blocking command should be polled again, or it has messages.
    pub async fn woken(&self) {
        self.wake.notified().await;
    }
}

impl Wake for Peer {
    fn wake(self: Arc<Self>) {
        self.wake.notify_one();
    }
}
