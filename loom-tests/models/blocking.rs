//! Blocked pops. A lost wake-up leaves a thread parked, which loom reports as a deadlock.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Wake, Waker};

use loom_shim::Reclaimer;
use zstore::{End, PopFuture, Store};

use crate::model::{Model, calls};
use crate::scene::Scene;

fn packed(scene: &Scene) {
    scene.pack_up_to(8);
}

fn pop(store: &Store) -> usize {
    store.bzpopmin(["k"], None).map_or(0, |popped| popped.members.len())
}

fn queued(scene: &Scene) -> PopFuture {
    packed(scene);
    let mut future = scene.bzmpop_async(["k"], End::Min, 1, None);
    assert!(Pin::new(&mut future).poll(&mut Context::from_waker(Waker::noop())).is_pending());
    future
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn a_pop_against_a_write() {
    Model::new(packed)
        .thread(calls![s => s.zadd("k", "a", 1.0)])
        .thread(calls![s => pop(s)])
        .blocking()
        .reclaimer(Reclaimer::Batching)
        .check();
}

#[test]
fn a_pop_against_a_transaction() {
    Model::new(packed)
        .thread(calls![s => s.transaction(["k"], |t| t.zadd("k", "a", 1.0))])
        .thread(calls![s => pop(s)])
        .blocking()
        .reclaimer(Reclaimer::Batching)
        .check();
}

#[test]
fn a_pop_against_flushall() {
    Model::new(packed)
        .thread(calls![s => s.flushall(), s.zadd("k", "a", 1.0)])
        .thread(calls![s => pop(s)])
        .blocking()
        .reclaimer(Reclaimer::Batching)
        .check();
}

/// The second in the queue joins it, or looks again, while the first is woken and gives up.
#[test]
fn a_pop_against_a_write_and_a_cancellation() {
    Model::new(|s| s.keep(queued(s)))
        .thread(calls![s => s.zadd("k", "a", 1.0), drop(s.take::<PopFuture>())])
        .thread(calls![s => pop(s)])
        .blocking()
        .reclaimer(Reclaimer::Batching)
        .check();
}

/// The write may find either the cancelled future or its successor first in the queue.
#[test]
fn a_write_against_a_cancellation() {
    Model::new(|s| {
        let (first, mut second) = (queued(s), queued(s));
        let woken = Arc::new(Woken::default());
        assert!(Pin::new(&mut second).poll(&mut Context::from_waker(&Arc::clone(&woken).into())).is_pending());
        s.keep(first);
        s.keep((second, woken));
    })
    .thread(calls![s => s.zadd("k", "a", 1.0)])
    .thread(calls![s => drop(s.take::<PopFuture>())])
    .finally(|s| assert!(s.take::<(PopFuture, Arc<Woken>)>().1.0.load(Relaxed), "the wake-up was lost"))
    .reclaimer(Reclaimer::Batching)
    .preemptions(3)
    .check();
}

/// The last to leave a queue gives up its hold on the cell, and the next to come makes both anew.
#[test]
fn a_pop_joins_a_queue_that_is_being_removed() {
    Model::new(|s| s.keep(queued(s)))
        .thread(calls![s => drop(s.take::<PopFuture>()), s.zadd("k", "a", 1.0)])
        .thread(calls![s => pop(s)])
        .blocking()
        .reclaimer(Reclaimer::Batching)
        .check();
}
