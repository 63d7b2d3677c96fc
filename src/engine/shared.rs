//! What all handles of one store share.

use std::sync::{Arc, Weak};

use super::aside::SetAside;
use super::queues::Queues;
use crate::PackedLimits;
use crate::clock::{Clock, Millis};
use crate::keyspace::Keyspace;
use crate::log::Journal;
use crate::position::Position;
use crate::reclaim::AtomicArc;
use crate::set::{BacklogGauge, SetBuilder};
use crate::sync::Ordering::Relaxed;
use crate::sync::statistic::AtomicUsize;
use crate::sync::{AtomicU64, Inbox, Mutex};

pub struct Engine {
    pub keyspace: Keyspace,
    pub clock: Clock,
    /// Both [`PackedLimits`]: members above the low eight bits, member length in them.
    packed_limits: AtomicUsize,
    /// Of the capture that is running.
    pub(super) aside: AtomicArc<SetAside>,
    pub(super) capturing: Mutex<()>,
    /// Held by a transaction that may flush, and while the log is cut.
    pub(super) flushing: Mutex<()>,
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
    /// How many have been added since they were last taken.
    pub reports: AtomicUsize,
    pub rounds: AtomicUsize,
    pub expired_keys: AtomicUsize,
}

impl Engine {
    pub fn new(clock: Clock, limits: PackedLimits, feed_bytes: usize) -> Arc<Self> {
        let engine = Arc::new_cyclic(|this| Engine {
            keyspace: Keyspace::new(Journal::new(feed_bytes)),
            clock,
            packed_limits: AtomicUsize::new(0),
            aside: AtomicArc::new(None),
            capturing: Mutex::new(()),
            flushing: Mutex::new(()),
            queues: Box::default(),
            backlog: BacklogGauge::default(),
            chores: Box::new(Chores {
                next_deadline: AtomicU64::new(Millis::NEVER.0),
                behind: Inbox::new(),
                reports: AtomicUsize::new(0),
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
