//! What all handles of one store share.

use std::sync::{Arc, Weak};

use dashmap::DashMap;

use super::queues::Queues;
use crate::clock::{Clock, Millis};
use crate::keyspace::Keyspace;
use crate::position::Position;
use crate::set::{BacklogGauge, SetBuilder, SetSnapshot};
use crate::sync::Ordering::Relaxed;
use crate::sync::statistic::AtomicUsize;
use crate::sync::{AtomicBool, AtomicU64, Inbox, Mutex, RwLock};
use crate::{Member, PackedLimits};

pub struct Engine {
    pub keyspace: Keyspace,
    pub clock: Clock,
    /// Both [`PackedLimits`]: members above the low eight bits, member length in them.
    packed_limits: AtomicUsize,
    /// Tells writers to pass the gate. Relaxed: the grace period that follows the store publishes it.
    pub(super) is_capturing: AtomicBool,
    /// The keys set aside since a capture's instant. A commit holds the read lock, so that it falls wholly
    /// before or wholly after that instant.
    pub(super) capture_gate: Box<RwLock<Option<DashMap<Member, SetSnapshot>>>>,
    /// Held by one capture or one flush at a time.
    pub(super) exclusive: Mutex<()>,
    pub queues: Box<Queues>,
    pub(super) backlog: BacklogGauge,
    pub(super) chores: Box<Chores>,
    pub this: Weak<Engine>,
}

/// What the janitor has to do for a store.
pub(super) struct Chores {
    /// No later than any deadline, except during the janitor's sweep.
    pub next_deadline: AtomicU64,
    /// Where there are sets with a backlog.
    pub behind: Inbox<Position>,
    pub rounds: AtomicUsize,
    pub expired_keys: AtomicUsize,
}

impl Engine {
    pub fn new(clock: Clock, limits: PackedLimits) -> Arc<Self> {
        let engine = Arc::new_cyclic(|this| Engine {
            keyspace: Keyspace::new(),
            clock,
            packed_limits: AtomicUsize::new(0),
            is_capturing: AtomicBool::new(false),
            capture_gate: Box::new(RwLock::new(None)),
            exclusive: Mutex::new(()),
            queues: Box::default(),
            backlog: BacklogGauge::default(),
            chores: Box::new(Chores {
                next_deadline: AtomicU64::new(Millis::NEVER.0),
                behind: Inbox::new(),
                rounds: AtomicUsize::new(0),
                expired_keys: AtomicUsize::new(0),
            }),
            this: this.clone(),
        });
        engine.set_packed_limits(limits);
        engine
    }

    /// `limits` are within [`PackedLimits::MAX`].
    pub fn set_packed_limits(&self, limits: PackedLimits) {
        self.packed_limits.store(limits.members << 8 | limits.member_len, Relaxed);
    }

    #[inline]
    pub fn set_builder(&self) -> SetBuilder<'_> {
        let limits = self.packed_limits.load(Relaxed);
        let limits = PackedLimits { members: limits >> 8, member_len: limits & 0xff };
        SetBuilder { limits, positions: &self.keyspace.positions, backlog: &self.backlog }
    }
}
