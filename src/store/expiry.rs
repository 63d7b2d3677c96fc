//! Deadlines: the EXPIRE, TTL and PERSIST families.

use std::time::{Duration, SystemTime};

use super::{Mode, Store};
use crate::clock::Millis;
use crate::engine::{Retries, Scope};

/// When a key is given a new deadline: the flags of EXPIRE. No deadline counts as later than any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ExpireIf {
    /// No condition.
    #[default]
    Always,
    /// The key has no deadline (`NX`).
    Persistent,
    /// The key has a deadline (`XX`).
    Expiring,
    /// The new deadline is later (`GT`).
    Later,
    /// The new deadline is sooner (`LT`).
    Sooner,
    /// The key has a deadline, and the new one is sooner (`XX LT`).
    ExpiringAndSooner,
}

impl ExpireIf {
    fn allows(self, old: Millis, new: Millis) -> bool {
        match self {
            ExpireIf::Always => true,
            ExpireIf::Persistent => old == Millis::NEVER,
            ExpireIf::Expiring => old != Millis::NEVER,
            ExpireIf::Later => new > old,
            ExpireIf::Sooner => new < old,
            ExpireIf::ExpiringAndSooner => old != Millis::NEVER && new < old,
        }
    }
}

/// Whether and when a key expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expiry<T> {
    /// The key does not exist.
    Missing,
    /// The key has no deadline.
    Persistent,
    /// The key expires after this long, or at this time.
    Expires(T),
}

impl<M: Mode> Store<M> {
    /// Makes a key expire after `ttl`, and tells whether it exists (EXPIRE, PEXPIRE).
    ///
    /// Deadlines are whole milliseconds. From its deadline on a key is gone for
    /// every caller, and its memory returns even if nobody touches it.
    /// Lock-free: it waits only while the key is reserved.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let store = zstore::Store::new();
    /// store.zadd("hits", "first", 1.0)?;
    /// assert!(store.expire("hits", Duration::from_secs(60)));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn expire(&self, key: impl AsRef<[u8]>, ttl: Duration) -> bool {
        set_deadline(self.scope(), key.as_ref(), |now| now.plus(ttl), ExpireIf::Always)
    }

    /// Makes a key expire at `deadline`, and tells whether it exists (EXPIREAT, PEXPIREAT).
    ///
    /// A deadline that has passed deletes the key. It waits as [`expire`](Self::expire) does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("hits", "first", 1.0)?;
    /// store.expire_at("hits", store.now());
    /// assert!(!store.exists("hits"));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn expire_at(&self, key: impl AsRef<[u8]>, deadline: SystemTime) -> bool {
        self.expire_with(key, deadline, ExpireIf::Always)
    }

    /// As [`expire_at`](Self::expire_at), but `false` and no change unless `condition` holds. It waits likewise.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let store = zstore::Store::new();
    /// store.zadd("hits", "first", 1.0)?;
    /// let deadline = store.now() + Duration::from_secs(60);
    /// assert!(!store.expire_with("hits", deadline, zstore::ExpireIf::Expiring));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn expire_with(&self, key: impl AsRef<[u8]>, deadline: SystemTime, condition: ExpireIf) -> bool {
        set_deadline(self.scope(), key.as_ref(), |_| deadline.into(), condition)
    }

    /// Lifts a key's deadline, and tells whether it had one (PERSIST). It waits as [`expire`](Self::expire) does.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let store = zstore::Store::new();
    /// store.zadd("hits", "first", 1.0)?;
    /// store.expire("hits", Duration::from_secs(60));
    /// assert!(store.persist("hits"));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn persist(&self, key: impl AsRef<[u8]>) -> bool {
        set_deadline(self.scope(), key.as_ref(), |_| Millis::NEVER, ExpireIf::Expiring)
    }

    /// How long a key has left (TTL, PTTL). Lock-free.
    ///
    /// ```
    /// assert_eq!(zstore::Store::new().ttl("hits"), zstore::Expiry::Missing);
    /// ```
    pub fn ttl(&self, key: impl AsRef<[u8]>) -> Expiry<Duration> {
        let scope = self.scope();
        expiry(scope, key.as_ref(), |deadline| Duration::from_millis(deadline.0.saturating_sub(scope.now().0)))
    }

    /// A key's deadline (EXPIRETIME, PEXPIRETIME). Lock-free.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("hits", "first", 1.0)?;
    /// assert_eq!(store.expire_time("hits"), zstore::Expiry::Persistent);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn expire_time(&self, key: impl AsRef<[u8]>) -> Expiry<SystemTime> {
        expiry(self.scope(), key.as_ref(), SystemTime::from)
    }

    /// The time that deadlines go by, in whole milliseconds. It stands still during a transaction.
    ///
    /// ```
    /// assert!(zstore::Store::new().now() <= std::time::SystemTime::now());
    /// ```
    pub fn now(&self) -> SystemTime {
        self.scope().now().into()
    }
}

fn set_deadline(scope: Scope<'_>, key: &[u8], deadline: impl FnOnce(Millis) -> Millis, condition: ExpireIf) -> bool {
    let now = scope.now();
    let deadline = deadline(now);
    scope.modify(key, Retries::ENDLESS, |view, delta| {
        let is_allowed = view.exists() && condition.allows(view.deadline, deadline);
        is_allowed.then(|| if deadline <= now { delta.delete() } else { delta.set_deadline(deadline) }).is_some()
    })
}

fn expiry<T>(scope: Scope<'_>, key: &[u8], describe: impl FnOnce(Millis) -> T) -> Expiry<T> {
    match scope.read(key, |view| view.exists().then_some(view.deadline)) {
        None => Expiry::Missing,
        Some(Millis::NEVER) => Expiry::Persistent,
        Some(deadline) => Expiry::Expires(describe(deadline)),
    }
}
