//! The settings of a new store.

use std::sync::Arc;

use super::{Direct, Store};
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
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    clock: Option<ManualClock>,
    packed_limits: PackedLimits,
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

    /// An empty store, in memory.
    pub fn build(self) -> Store {
        let engine = Engine::new(self.clock.map_or(Clock::System, Clock::Manual), self.packed_limits);
        Store(Direct(Arc::new(Tended::new(engine))))
    }
}
