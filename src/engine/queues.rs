//! The queues that blocked pops wait in.
//!
//! A waiter joins the queue of each of its keys, and then looks again. A write
//! wakes only the first in the queue, who pops for itself, so a cancelled wait
//! loses nothing. Whoever leaves a queue wakes the next if members remain.
//! Writers find the first waiter in the key's cell, and never take the lock here.

use std::collections::BTreeMap;
use std::mem;
use std::task::Waker;

use triomphe::Arc;

use crate::Member;
use crate::keyspace::{Head, Hold, Keyspace};
use crate::log::Pinned;
use crate::sync::Mutex;
use crate::sync::Ordering::Relaxed;
use crate::sync::Waiter;
use crate::sync::statistic::AtomicUsize;

#[derive(Default)]
pub struct Queues {
    registry: Mutex<Registry>,
    waiters: AtomicUsize,
}

#[derive(Default)]
struct Registry {
    arrivals: u64,
    by_key: BTreeMap<Member, Queue>,
}

struct Queue {
    hold: Hold,
    by_arrival: BTreeMap<u64, Arc<Waiter>>,
}

impl Queue {
    /// Shows writers who is first, and returns that waiter if the key may have members.
    fn publish_first(&self, pinned: &Pinned<'_>) -> Option<Arc<Waiter>> {
        let (cell, first) = (self.hold.cell(), self.by_arrival.values().next().cloned());
        cell.set_first_waiter(first.clone(), pinned);
        first.filter(|_| !matches!(cell.head(pinned), Head::State(state) if state.is_empty()))
    }

    fn is_first(&self, arrival: u64) -> bool {
        self.by_arrival.keys().next() == Some(&arrival)
    }
}

/// A waiter's own handle. It goes back through [`Queues::leave`].
#[must_use]
pub struct Ticket {
    pub waiter: Arc<Waiter>,
    arrival: u64,
    keys: Vec<Member>,
}

impl Queues {
    pub fn waiters(&self) -> usize {
        self.waiters.load(Relaxed)
    }

    /// Queues a waiter on `keys`, which are distinct.
    pub fn join(&self, keyspace: &Keyspace, keys: Vec<Member>) -> Ticket {
        let (mut registry, waiter) = (self.registry.lock(), Arc::new(Waiter::new()));
        registry.arrivals += 1;
        let (arrival, pinned) = (registry.arrivals, keyspace.pin());
        for key in &keys {
            let new_queue = || Queue { hold: keyspace.hold(key, &pinned), by_arrival: BTreeMap::new() };
            let queue = registry.by_key.entry(key.clone()).or_insert_with(new_queue);
            queue.by_arrival.insert(arrival, Arc::clone(&waiter));
            if queue.is_first(arrival) {
                queue.publish_first(&pinned);
            }
        }
        self.waiters.fetch_add(1, Relaxed);
        Ticket { waiter, arrival, keys }
    }

    /// Arranges for `waker` to be woken by the next write, and returns the keys on which it is this waiter's turn.
    pub fn turns<'t>(&self, ticket: &'t Ticket, waker: &Waker) -> Vec<&'t [u8]> {
        ticket.waiter.register(waker);
        let registry = self.registry.lock();
        ticket.keys.iter().filter(|&key| registry.by_key[key].is_first(ticket.arrival)).map(|key| &**key).collect()
    }

    pub fn leave(&self, keyspace: &Keyspace, ticket: Ticket) {
        let (mut registry, pinned, mut next) = (self.registry.lock(), keyspace.pin(), Vec::new());
        for key in &ticket.keys {
            let queue = registry.by_key.get_mut(key).expect("the waiter is in its queues");
            let was_first = queue.is_first(ticket.arrival);
            queue.by_arrival.remove(&ticket.arrival);
            if was_first {
                next.extend(queue.publish_first(&pinned));
            }
            if let Some(queue) = queue.by_arrival.is_empty().then(|| registry.by_key.remove(key)).flatten() {
                keyspace.let_go(key, queue.hold, &pinned);
            }
        }
        self.waiters.fetch_sub(1, Relaxed);
        drop((pinned, registry));
        ticket.waiter.retire();
        next.iter().for_each(|waiter| waiter.wake());
    }

    /// Moves every queue to the generation that a flush has put in place.
    pub fn follow_flush(&self, keyspace: &Keyspace) {
        let (mut registry, pinned, mut first) = (self.registry.lock(), keyspace.pin(), Vec::new());
        for (key, queue) in &mut registry.by_key {
            let old = mem::replace(&mut queue.hold, keyspace.hold(key, &pinned));
            keyspace.let_go(key, old, &pinned);
            first.extend(queue.publish_first(&pinned));
        }
        drop((pinned, registry));
        first.iter().for_each(|waiter| waiter.wake());
    }
}
