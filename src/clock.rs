//! Time, in the whole milliseconds that deadlines are kept in.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, ptr};

use crate::sync::Ordering::SeqCst;
use crate::sync::{AtomicU64, statistic, thread_local};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millis(pub u64);

impl Millis {
    /// The deadline of a key that does not expire.
    pub const NEVER: Millis = Millis(u64::MAX);
    /// Later times are clamped to this one, which is also Redis's limit.
    const LATEST: u64 = i64::MAX as u64;

    #[inline]
    pub fn plus(self, duration: Duration) -> Millis {
        Millis((u128::from(self.0) + duration.as_millis()).min(Self::LATEST.into()) as u64)
    }

    /// `None` for [`Millis::NEVER`].
    #[inline]
    pub fn to_deadline(self) -> Option<SystemTime> {
        (self != Millis::NEVER).then(|| self.into())
    }
}

impl From<SystemTime> for Millis {
    #[inline]
    fn from(time: SystemTime) -> Self {
        Millis(0).plus(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl From<Millis> for SystemTime {
    #[inline]
    fn from(time: Millis) -> Self {
        saturating_add(UNIX_EPOCH, time.0)
    }
}

/// Stops at the last whole millisecond that a `SystemTime` can hold. On Windows that is in the year 30828,
/// long before [`Millis::LATEST`].
#[inline]
fn saturating_add(origin: SystemTime, millis: u64) -> SystemTime {
    let add = |time: SystemTime, millis| time.checked_add(Duration::from_millis(millis));
    let latest = || (0..u64::BITS).rev().fold(origin, |time, bit| add(time, 1 << bit).unwrap_or(time));
    add(origin, millis).unwrap_or_else(latest)
}

/// A clock that moves only when told to, for testing expiry.
///
/// It governs deadlines. The timeouts of blocking pops always use real time.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use zstore::{ManualClock, Store};
///
/// let clock = ManualClock::new(SystemTime::now());
/// let store = Store::with_clock(clock.clone());
/// store.zadd("session", "token", 0.0)?;
/// store.expire("session", Duration::from_secs(60));
/// clock.advance(Duration::from_secs(60));
/// assert!(!store.exists("session"));
/// # Ok::<(), zstore::Error>(())
/// ```
#[derive(Clone)]
pub struct ManualClock(Arc<AtomicU64>);

// SeqCst throughout: like real time, every thread sees one order of readings.
impl ManualClock {
    /// A clock that stands at `start`, rounded down to a millisecond.
    pub fn new(start: SystemTime) -> Self {
        ManualClock(Arc::new(AtomicU64::new(Millis::from(start).0)))
    }

    /// Moves this clock and its clones forward by the whole milliseconds in `duration`.
    pub fn advance(&self, duration: Duration) {
        let _ = self.0.fetch_update(SeqCst, SeqCst, |now| Some(Millis(now).plus(duration).0));
    }

    /// The time that the clock stands at.
    pub fn now(&self) -> SystemTime {
        self.millis().into()
    }

    fn millis(&self) -> Millis {
        Millis(self.0.load(SeqCst))
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ManualClock").field(&self.now()).finish()
    }
}

thread_local! {
    /// The address of the clock for whose primary this thread is making changes.
    static AS_PRIMARY: Cell<usize> = const { Cell::new(0) };
}

/// Not a trait, because the clock is read while pinned, where no user code may run.
pub struct Clock {
    manual: Option<ManualClock>,
    /// SeqCst, so that a janitor that sees it running also sees the log that a recovery has started.
    is_stopped: statistic::AtomicBool,
    /// Expired keys are hidden, and not removed. SeqCst, so that a janitor that is summoned sees the end of that.
    is_replica: statistic::AtomicBool,
}

impl Clock {
    /// The system's, unless there is a `manual` one.
    pub fn new(manual: Option<ManualClock>) -> Self {
        Clock { manual, is_stopped: false.into(), is_replica: false.into() }
    }

    pub fn is_manual(&self) -> bool {
        self.manual.is_some()
    }

    /// Makes it show the beginning of time, so that nothing expires.
    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
    }

    pub fn start(&self) {
        self.is_stopped.store(false, SeqCst);
    }

    pub fn set_replica(&self, is_replica: bool) {
        self.is_replica.store(is_replica, SeqCst);
    }

    #[inline]
    pub fn is_replica(&self) -> bool {
        self.is_replica.load(SeqCst)
    }

    /// Stops a replica's clock for this thread alone, while `changes` runs.
    pub fn as_primary<R>(&self, changes: impl FnOnce() -> R) -> R {
        struct Restore(usize);
        impl Drop for Restore {
            fn drop(&mut self) {
                AS_PRIMARY.set(self.0);
            }
        }
        let _restore = Restore(AS_PRIMARY.replace(ptr::from_ref(self).addr()));
        changes()
    }

    #[inline]
    pub fn is_stopped_for_primary(&self) -> bool {
        self.is_replica() && AS_PRIMARY.get() == ptr::from_ref(self).addr()
    }

    /// Sweeps remove the keys whose deadline is no later.
    pub fn sweep_time(&self) -> Millis {
        if self.is_replica() { Millis(0) } else { self.now() }
    }

    #[inline]
    pub fn now(&self) -> Millis {
        match &self.manual {
            _ if self.is_stopped.load(SeqCst) || self.is_stopped_for_primary() => Millis(0),
            None => SystemTime::now().into(),
            Some(clock) => clock.millis(),
        }
    }

    #[inline]
    pub fn has_reached(&self, deadline: Millis) -> bool {
        deadline != Millis::NEVER && deadline <= self.now()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// An origin near the end of Linux's range leaves as little room as a narrow `SystemTime` does.
    #[test]
    fn a_time_beyond_the_range_of_system_time_becomes_the_latest_there_is() {
        let origin = UNIX_EPOCH + Duration::from_secs(i64::MAX as u64 - 9);
        let latest_deadline = Millis(0).plus(Duration::MAX).0;
        for (millis, added) in [(0, 0), (9998, 9998), (9999, 9999), (10_000, 9999), (latest_deadline, 9999)] {
            assert_eq!(saturating_add(origin, millis), origin + Duration::from_millis(added));
        }
    }
}
