//! The queues that blocked pops wait in.
//!
//! A waiter joins the queue of each of its keys, and then looks again. A write
//! wakes only the first in the queue, who pops for itself, so a cancelled wait
//! loses nothing. Whoever leaves a queue wakes the next if members remain.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use super::Engine;
use super::cell::{Head, Hold};
use crate::Member;
use crate::reclaim::{self, Guard};
use crate::sync::{AtomicWaker, Mutex};

pub struct Waiter {
    /// Its place in arrival order.
    number: u64,
    keys: Vec<Member>,
    waker: AtomicWaker,
    seats: Mutex<Seats>,
}

#[derive(Default)]
struct Seats {
    /// The keyspace of `holds`, if they are complete.
    generation: Option<u64>,
    holds: Vec<Hold>,
    left: bool,
}

impl Waiter {
    /// Runs user code, so call it unpinned.
    pub fn wake(&self) {
        // One task's broken waker must not fail another's committed write, or stop the janitor.
        let _reported_by_the_panic_hook = panic::catch_unwind(AssertUnwindSafe(|| self.waker.wake()));
    }
}

/// Every waiter of a store, for flushes and timeouts. No write touches this.
#[derive(Default)]
pub struct Blocked(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    arrivals: u64,
    waiters: BTreeMap<u64, Arc<Waiter>>,
    alarms: BTreeSet<(Instant, u64)>,
}

impl Blocked {
    /// Wakes the waiters whose alarms are due, and returns the next alarm.
    pub fn wake_overdue(&self) -> Option<Instant> {
        loop {
            let mut registry = self.0.lock();
            let &(alarm, number) = registry.alarms.first()?;
            if alarm > Instant::now() {
                return Some(alarm);
            }
            registry.alarms.pop_first();
            let waiter = Arc::clone(&registry.waiters[&number]);
            drop(registry);
            waiter.wake();
        }
    }
}

/// A waiter's own handle. It goes back through [`Engine::leave_queues`].
#[must_use]
pub struct Ticket {
    waiter: Arc<Waiter>,
    alarm: Option<Instant>,
}

impl Ticket {
    /// Arranges for `waker` to be woken by the next write, and returns the keys on which it is this waiter's turn.
    pub fn turns(&self, waker: &Waker) -> Vec<&[u8]> {
        let waiter = &self.waiter;
        waiter.waker.register(waker);
        let seats = waiter.seats.lock();
        let guard = reclaim::pin();
        let is_first = |hold: &Hold| hold.cell().first_waiter(&guard).is_some_and(|first| Arc::ptr_eq(first, waiter));
        waiter.keys.iter().zip(&seats.holds).filter(|(_, hold)| is_first(hold)).map(|(key, _)| &**key).collect()
    }
}

impl Engine {
    /// Queues a waiter on `keys`. The janitor wakes it at `alarm`.
    pub fn join_queues(&self, keys: Vec<Member>, alarm: Option<Instant>) -> Ticket {
        let mut registry = self.blocked.0.lock();
        registry.arrivals += 1;
        let number = registry.arrivals;
        let waiter = Arc::new(Waiter { number, keys, waker: AtomicWaker::new(), seats: Mutex::default() });
        registry.waiters.insert(number, Arc::clone(&waiter));
        if let Some(alarm) = alarm {
            registry.alarms.insert((alarm, number));
            if registry.alarms.first() == Some(&(alarm, number)) {
                self.wake_janitor();
            }
        }
        drop(registry);
        self.seat(&waiter);
        Ticket { waiter, alarm }
    }

    /// Puts a waiter in the queues of the current keyspace, unless it is there already.
    fn seat(&self, waiter: &Arc<Waiter>) {
        let mut seats = waiter.seats.lock();
        let guard = reclaim::pin();
        while let keyspace = self.keyspace(&guard)
            && !seats.left
            && seats.generation != Some(keyspace.generation)
        {
            // The old queues are in a flushed keyspace, where everyone is about to be woken anyway.
            self.unseat(waiter, &mut seats, &guard);
            for key in &waiter.keys {
                let Some(hold) = self.hold(keyspace.place(key, &self.positions), None, &guard) else { break };
                hold.cell().edit_queue(&guard, |queue| {
                    queue.insert(queue.partition_point(|other| other.number < waiter.number), Arc::clone(waiter));
                });
                seats.holds.push(hold);
            }
            seats.generation = (seats.holds.len() == waiter.keys.len()).then_some(keyspace.generation);
        }
    }

    /// Returns those whose turn it now is, on keys that may have members.
    fn unseat(&self, waiter: &Waiter, seats: &mut Seats, guard: &Guard) -> Vec<Arc<Waiter>> {
        let mut next = Vec::new();
        for (key, hold) in waiter.keys.iter().zip(seats.holds.drain(..)) {
            let cell = hold.cell();
            cell.edit_queue(guard, |queue| queue.retain(|other| other.number != waiter.number));
            if !matches!(cell.head(guard), Head::State(state) if state.is_empty()) {
                next.extend(cell.first_waiter(guard).cloned());
            }
            self.let_go(key, hold, guard);
        }
        next
    }

    pub fn leave_queues(&self, Ticket { waiter, alarm }: Ticket) {
        let mut registry = self.blocked.0.lock();
        registry.waiters.remove(&waiter.number);
        alarm.inspect(|&alarm| _ = registry.alarms.remove(&(alarm, waiter.number)));
        drop(registry);

        let mut seats = waiter.seats.lock();
        seats.left = true;
        let next = self.unseat(&waiter, &mut seats, &reclaim::pin());
        drop(seats);
        // Retired queues keep the waiter, and must not drop its waker while pinned.
        drop(waiter.waker.take());
        next.iter().for_each(|waiter| waiter.wake());
    }

    /// Moves every waiter, in arrival order, to the keyspace that a flush has put in place.
    pub(super) fn requeue_waiters(&self) {
        let waiters: Vec<_> = self.blocked.0.lock().waiters.values().cloned().collect();
        waiters.iter().for_each(|waiter| self.seat(waiter));
        waiters.iter().for_each(|waiter| waiter.wake());
    }
}
