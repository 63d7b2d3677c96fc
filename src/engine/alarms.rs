//! Wakes futures at their timeouts, on a thread that does nothing else and runs only while it is needed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use triomphe::Arc;

use crate::sync::Waiter;
use crate::sync::{Bell, Mutex, global, thread};

/// How long the thread stays with no alarm set, so that one future after another does not start one each.
const LINGER: Duration = Duration::from_secs(1);

struct Alarms {
    /// By time, and by the waiter's address.
    waiters: BTreeMap<(Instant, usize), Arc<Waiter>>,
    has_thread: bool,
}

global! {
    static ALARMS: Mutex<Alarms> = Mutex::new(Alarms { waiters: BTreeMap::new(), has_thread: false });
    static CHANGED: Bell = Bell::new();
}

/// Dropping it cancels it.
pub struct Alarm((Instant, usize));

impl Alarm {
    /// `None` if no thread can be started.
    pub fn set(at: Instant, waiter: &Arc<Waiter>) -> Option<Alarm> {
        let mut alarms = ALARMS.lock();
        if !alarms.has_thread {
            thread::Builder::new().name("zstore-alarms".into()).spawn(ring_alarms).ok()?;
            alarms.has_thread = true;
        }
        let id = (at, Arc::as_ptr(waiter).addr());
        alarms.waiters.insert(id, Arc::clone(waiter));
        if alarms.waiters.keys().next() == Some(&id) {
            CHANGED.ring();
        }
        Some(Alarm(id))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let mut alarms = ALARMS.lock();
        let cancelled = alarms.waiters.remove(&self.0);
        if cancelled.is_some() && alarms.waiters.is_empty() {
            CHANGED.ring();
        }
    }
}

fn ring_alarms() {
    let mut idle_since = None;
    loop {
        let (mut alarms, now) = (ALARMS.lock(), Instant::now());
        let until = match alarms.waiters.keys().next() {
            Some(&(at, _)) => {
                idle_since = None;
                at
            }
            None => *idle_since.get_or_insert(now) + LINGER,
        };
        if until > now {
            drop(alarms);
            CHANGED.wait(Some(until - now));
        } else if let Some((_, waiter)) = alarms.waiters.pop_first() {
            drop(alarms);
            waiter.wake();
        } else {
            alarms.has_thread = false;
            return;
        }
    }
}
