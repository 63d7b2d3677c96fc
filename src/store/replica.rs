//! A store as the replica of another, its *primary*, which alone decides what has expired.

use super::Store;
use crate::{engine, reclaim};

impl Store {
    /// Makes the store a replica, or ends that.
    ///
    /// A replica hides a key whose deadline has passed, but keeps it: its primary may have lifted the deadline
    /// in time, with a change that is still on its way. Until then [`dbsize`](Store::dbsize) counts the key.
    /// It waits for the removals of expired keys that are under way. Write to a replica only inside [`as_primary`](Store::as_primary).
    ///
    /// ```
    /// # use std::time::{Duration, SystemTime};
    /// # let clock = zstore::ManualClock::new(SystemTime::now());
    /// # let store = zstore::Store::with_clock(clock.clone());
    /// store.zadd("session", "token", 0.0)?;
    /// store.expire("session", Duration::from_secs(60));
    /// store.set_replica(true);
    /// clock.advance(Duration::from_secs(60));
    /// assert!(!store.exists("session"));
    /// store.as_primary(|| store.persist("session"));
    /// assert!(store.exists("session"));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn set_replica(&self, is_replica: bool) {
        let engine = self.scope().engine();
        engine.clock.set_replica(is_replica);
        if is_replica {
            // Whoever is removing an expired key is pinned.
            reclaim::wait_for_pins();
        } else {
            engine::sweep_soon(engine);
        }
    }

    /// Runs `changes`, which came from this replica's primary, on this thread.
    ///
    /// For them [`now`](Store::now) is the beginning of time, so they find every key, and must give each
    /// deadline as a time and not as a duration. On a store that is no replica, this changes nothing.
    pub fn as_primary<R>(&self, changes: impl FnOnce() -> R) -> R {
        self.scope().engine().clock.as_primary(changes)
    }
}
