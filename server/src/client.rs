//! The state that a client's commands build up.

use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use zstore::Watch;

use crate::blocked::Blocked;
use crate::lap::Lap;
use crate::peers::{Activity, Peer};
use crate::persistence::Fsync;
use crate::pubsub::{By, Subscriber};
use crate::replication::state::{SyncRequest, Wait};
use crate::resp::{Protocol, Requests};
use crate::server::{Server, Shutdown};
use crate::stats::Counts;

pub(crate) struct Client {
    pub peer: Arc<Peer>,
    pub authenticated: bool,
    /// The commands since MULTI.
    pub transaction: Option<Queue>,
    pub watches: HashMap<Vec<u8>, Watch>,
    pub blocked: Option<Blocked>,
    pub subscriber: Option<Subscriber>,
    /// The channels and messages that the running transaction publishes once it has committed.
    pub unpublished: Vec<(Vec<u8>, Vec<u8>)>,
    pub sync_request: SyncRequest,
    /// Whether its commands are the stream of this server's primary.
    pub is_primary: bool,
    /// Keys that the last command wrote to, and that others are blocked on.
    pub awaited_keys: Vec<Vec<u8>>,
    pub replies: Replies,
    pub ending: Option<Ending>,
    pub last_command: &'static str,
    pub commands: u64,
    pub lap: Lap,
    /// What the running transaction's commands did. It joins the lap unless they have to run again.
    pub nested: Counts,
    /// Writes that the saver has yet to hear of.
    pub changes: u64,
    /// A BGSAVE that the saver has yet to hear of.
    pub wants_save: bool,
    /// Whether this turn's replies are to wait for the disk.
    pub wants_sync: bool,
}

/// The commands between MULTI and EXEC.
#[derive(Default)]
pub(crate) struct Queue {
    pub requests: Requests,
    /// A command was refused, so EXEC will run none.
    pub spoiled: bool,
}

impl Queue {
    pub fn spoil(&mut self) {
        *self = Self { spoiled: true, ..Self::default() };
    }
}

/// The modes of CLIENT REPLY.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replies {
    On,
    Off,
    SkipThisAndNext,
    SkipThis,
}

/// What a command can ask to happen after it.
pub(crate) enum Ending {
    Close,
    /// Close without sending what is left.
    Drop,
    Shutdown(Shutdown),
    Wait(Wait),
    /// Serve the client as a replica from now on.
    Sync(Box<SyncRequest>),
}

impl Client {
    pub fn new(peer: Arc<Peer>, authenticated: bool) -> Self {
        Self {
            peer,
            authenticated,
            transaction: None,
            watches: HashMap::default(),
            blocked: None,
            subscriber: None,
            unpublished: Vec::new(),
            sync_request: SyncRequest::default(),
            is_primary: false,
            awaited_keys: Vec::new(),
            replies: Replies::On,
            ending: None,
            last_command: "NULL",
            commands: 0,
            lap: Lap::new(),
            nested: Counts::default(),
            changes: 0,
            wants_save: false,
            wants_sync: false,
        }
    }

    /// Tells the saver of this client's writes.
    pub fn report_changes(&mut self, server: &Server) {
        self.wants_sync |= self.changes > 0 && server.settings.fsync() == Fsync::Always;
        server.saver.note_changes(mem::take(&mut self.changes));
    }

    /// Makes the coming EXEC fail, if a transaction is open.
    pub fn spoil_transaction(&mut self) {
        if let Some(queue) = &mut self.transaction {
            queue.spoil();
        }
    }

    pub fn discard_transaction(&mut self) {
        self.transaction = None;
        self.watches.clear();
    }

    /// Whether the reply just written is to be dropped.
    pub fn take_muted(&mut self) -> bool {
        let muted = self.replies != Replies::On;
        self.replies = match self.replies {
            Replies::SkipThisAndNext => Replies::SkipThis,
            Replies::SkipThis if self.blocked.is_none() => Replies::On,
            unchanged => unchanged,
        };
        muted
    }

    /// Brings up to date what CLIENT LIST shows of this client.
    pub fn publish(&self, protocol: Protocol) {
        self.peer.details().activity = Activity {
            time: self.lap.started(),
            last_command: self.last_command,
            commands: self.commands,
            queued: self.transaction.as_ref().map(|queue| queue.requests.len()),
            watched: self.watches.len(),
            subscriptions: [By::Name, By::Pattern]
                .map(|by| self.subscriber.as_ref().map_or(0, |own| own.names(by).len())),
            protocol,
        };
    }
}
