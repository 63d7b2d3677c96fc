//! One point in time across all keys, taken while writers run.
//!
//! A capture walks the keyspace and freezes each key. Meanwhile every write
//! goes through a transaction, and the first to change a key sets aside what
//! the key held before. What was set aside wins over what the walk saw.

use dashmap::DashMap;

use super::Engine;
use super::shard::Key;
use crate::Member;
use crate::position::Position;
use crate::reclaim::GracePeriod;
use crate::set::{SetSnapshot, State};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::{AtomicBool, Mutex, RwLock};

pub struct Capture {
    /// Tells writers to pass the gate. Relaxed: the grace period that follows the store publishes it.
    active: AtomicBool,
    /// The keys set aside since the capture's instant. A commit holds the read
    /// lock, so that it falls wholly before or wholly after that instant.
    gate: Box<RwLock<Option<DashMap<Member, SetSnapshot>>>>,
    /// Held by one capture or one flush at a time.
    exclusive: Mutex<()>,
}

impl Capture {
    pub fn new() -> Self {
        Capture { active: AtomicBool::new(false), gate: Box::new(RwLock::new(None)), exclusive: Mutex::new(()) }
    }

    /// If not, a write may commit directly, provided that it does so under the same pin.
    #[inline]
    pub fn is_active(&self) -> bool {
        self.active.load(Relaxed)
    }

    pub fn exclude(&self) -> impl Drop {
        self.exclusive.lock()
    }

    /// Runs `commit`, which replaces the `changed` reserved states. The caller is pinned.
    #[inline]
    pub fn commit<'a>(&self, changed: impl Iterator<Item = (&'a Member, State<'a>)>, commit: impl FnOnce()) {
        let gate = self.is_active().then(|| self.gate.read());
        if let Some(Some(set_aside)) = gate.as_deref() {
            for (key, state) in changed.filter(|(key, _)| !set_aside.contains_key(*key)) {
                set_aside.insert(key.clone(), state.snapshot());
            }
        }
        commit();
    }
}

impl Engine {
    pub fn capture(&self) -> Vec<(Member, SetSnapshot)> {
        let capture = &self.capture;
        let _exclusive = capture.exclude();
        capture.active.store(true, SeqCst);
        // Writers that missed the flag finish first.
        GracePeriod::start().wait();
        let instant = {
            let mut gate = capture.gate.write();
            *gate = Some(DashMap::new());
            self.clock.now()
        };

        let mut keys = Vec::new();
        self.walk_cells(Position::FIRST..=Position::LAST, usize::MAX, |Key { key, .. }, cell, guard| {
            if let Some(state) = self.state_in(key, cell, guard).filter(|state| !state.is_empty()) {
                keys.push((Member::from(key), self.snapshot_of(key, Some(state), guard)));
            }
            true
        });

        let set_aside = capture.gate.write().take().unwrap_or_default().into_read_only();
        capture.active.store(false, SeqCst);
        if !set_aside.is_empty() {
            keys.retain(|(key, _)| !set_aside.contains_key(key));
            keys.extend(set_aside.into_inner());
        }
        keys.retain(|(_, set)| set.len() > 0 && set.deadline > instant);
        keys
    }
}
