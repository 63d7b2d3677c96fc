//! The settings of a new store.

use std::sync::{Arc, OnceLock};

use super::{Direct, Shared, Store};
use crate::clock::Clock;
use crate::engine::{Engine, Tended};
use crate::{ManualClock, PackedLimits, Result};

/// Makes a [`Store`] with settings of your choice.
///
/// ```
/// use zstore::{PackedLimits, Store};
///
/// let store = Store::builder().packed_limits(PackedLimits { members: 16, member_len: 32 })?.build();
/// assert_eq!(store.packed_limits().members, 16);
/// # Ok::<(), zstore::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    clock: Option<ManualClock>,
    packed_limits: PackedLimits,
    feed_bytes: usize,
    pub(crate) sync_policy: SyncPolicy,
}

/// When a durable store waits for its disk. Either way, a write that has returned survives the death of the process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SyncPolicy {
    /// In the background, so a power cut loses about the last second at most.
    #[default]
    EverySecond,
    /// Before each write returns. Writes then wait as [`Store::sync`] does, and are not lock-free.
    ///
    /// A write whose sync fails has still taken effect, and returns as usual. [`Store::has_lost_writes`] tells.
    EveryWrite,
}

impl Default for Builder {
    fn default() -> Self {
        Builder {
            clock: None,
            packed_limits: PackedLimits::default(),
            feed_bytes: 64 << 20,
            sync_policy: SyncPolicy::default(),
        }
    }
}

impl Builder {
    /// Makes deadlines go by `clock` instead of the system's time.
    pub fn clock(self, clock: ManualClock) -> Self {
        Builder { clock: Some(clock), ..self }
    }

    /// Sets the limits within which a set is kept packed. Fails if one is beyond [`PackedLimits::MAX`].
    pub fn packed_limits(self, limits: PackedLimits) -> Result<Self> {
        Ok(Builder { packed_limits: limits.checked()?, ..self })
    }

    /// Sets how many bytes of changes are kept for a subscriber that has fallen behind: 64 MiB by default.
    ///
    /// A change takes about 30 bytes besides its key and member.
    pub fn feed_bytes(self, feed_bytes: usize) -> Self {
        Builder { feed_bytes, ..self }
    }

    /// Sets when a store that is [opened](Builder::open) from a folder waits for its disk.
    pub fn sync_policy(self, sync_policy: SyncPolicy) -> Self {
        Builder { sync_policy, ..self }
    }

    /// An empty store, in memory.
    pub fn build(self) -> Store {
        let engine = Engine::new(Clock::new(self.clock), self.packed_limits, self.feed_bytes);
        Store(Direct(Arc::new(Shared { attachment: OnceLock::new(), tended: Tended::new(engine) })))
    }
}
