//! Blocking pops. Futures are polled by hand, which fixes the order of events exactly.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use zstore::{End, Error, PopFuture, Popped, Sources, Store};

use crate::support::threads::{PATIENCE, eventually, let_others_block, watchdog};
use crate::support::{fill, name, numbered, numbers};

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

struct Waiter {
    future: PopFuture,
    woken: Arc<Flag>,
}

impl Waiter {
    fn blocked_on(store: &Store, keys: &[&str]) -> Self {
        Self::blocked(store.bzmpop_async(keys, End::Min, 1, None))
    }

    fn blocked(future: PopFuture) -> Self {
        let mut waiter = Self { future, woken: Arc::default() };
        assert!(waiter.poll().is_pending());
        waiter
    }

    /// Each poll brings a new waker, as a task that moves between threads may.
    fn poll(&mut self) -> Poll<Option<Popped>> {
        self.woken = Arc::default();
        let waker = Waker::from(self.woken.clone());
        Pin::new(&mut self.future).poll(&mut Context::from_waker(&waker))
    }

    fn is_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }

    /// The waiter must have been woken, and must now get this member of this key.
    #[track_caller]
    fn assert_gets(mut self, key: &str, number: usize) {
        assert!(self.is_woken(), "the wake-up was lost");
        let Poll::Ready(Some(popped)) = self.poll() else {
            panic!("the waiter got nothing");
        };
        assert_eq!((&*popped.key, numbers(&popped.members)), (key.as_bytes(), vec![number]));
    }
}

/// Each puts member 0 into the missing key "k", given that "source" holds it.
const WAYS_TO_FILL: [fn(&Store); 9] = [
    |store| fill(store, "k", [0]),
    |store| _ = store.zincr("k", name(0), 0.0),
    |store| _ = store.zadd_multiple("k", numbered(0..300).iter()),
    |store| _ = store.zload("k", &numbered(0..300), None),
    |store| _ = store.rename("source", "k"),
    |store| _ = store.copy("source", "k"),
    |store| _ = store.zunionstore("k", &Sources::new(["source"])),
    |store| _ = store.transaction(["k"], |tx| tx.zadd("k", name(0), 0.0)),
    |store| {
        store.flushall();
        fill(store, "k", [0]);
    },
];

#[test]
fn every_way_to_fill_a_key_wakes_a_future() {
    for fill_key in WAYS_TO_FILL {
        let store = Store::new();
        fill(&store, "source", [0]);
        let waiter = Waiter::blocked_on(&store, &["other", "k"]);
        fill_key(&store);
        waiter.assert_gets("k", 0);
    }
}

#[test]
fn every_way_to_fill_a_key_wakes_a_thread() {
    watchdog(|| {
        for fill_key in WAYS_TO_FILL {
            let store = Store::new();
            fill(&store, "source", [0]);
            let waiter = thread::spawn({
                let store = store.clone();
                move || store.bzpopmin(["other", "k"], None)
            });
            let_others_block();
            fill_key(&store);
            assert_eq!(numbers(&waiter.join().unwrap().unwrap().members), [0]);
        }
    });
}

#[test]
fn a_pop_takes_from_the_first_key_that_has_members() {
    watchdog(|| {
        let store = Store::new();
        fill(&store, "b", 0..4);
        fill(&store, "c", 10..12);
        let keys = ["a", "b", "c"];
        let taken = |popped: Option<Popped>| numbers(&popped.unwrap().members);
        assert_eq!(taken(store.bzpopmax(keys, None)), [3]);
        assert_eq!(taken(store.bzpopmin(keys, None)), [0]);
        assert_eq!(taken(store.bzmpop(keys, End::Max, 5, None)), [2, 1]);
        assert_eq!(taken(pollster::block_on(store.bzmpop_async(keys, End::Min, 5, None))), [10, 11]);
    });
}

#[test]
fn waiters_are_served_in_arrival_order_whoever_is_polled_first() {
    let store = Store::new();
    let mut waiters: Vec<_> = (0..5).map(|_| Waiter::blocked_on(&store, &["k"])).collect();
    store.zadd_multiple("k", numbered(0..5).iter()).unwrap();
    for number in 0..5 {
        let first = waiters.remove(0);
        assert!(waiters.iter_mut().rev().all(|later| later.poll().is_pending()));
        first.assert_gets("k", number);
    }
}

#[test]
fn a_waiter_keeps_its_place_when_a_plain_pop_gets_there_first() {
    let store = Store::new();
    let [mut first, mut second] = [(); 2].map(|()| Waiter::blocked_on(&store, &["k"]));
    fill(&store, "k", [0]);
    assert_eq!(store.zpopmin("k", 1).len(), 1);
    assert!(second.poll().is_pending() && first.poll().is_pending());
    fill(&store, "k", [1]);
    assert!(second.poll().is_pending());
    first.assert_gets("k", 1);
}

#[test]
fn a_waiter_served_from_one_key_passes_on_its_turn_at_the_others() {
    let store = Store::new();
    let both = Waiter::blocked_on(&store, &["a", "b", "a"]);
    let only_b = Waiter::blocked_on(&store, &["b"]);
    fill(&store, "b", [1]);
    fill(&store, "a", [0]);
    both.assert_gets("a", 0);
    only_b.assert_gets("b", 1);
}

#[test]
fn a_cancelled_wait_loses_no_member_and_passes_on_its_wake_up() {
    let store = Store::new();
    let [before, after, patient, last] = [(); 4].map(|()| Waiter::blocked_on(&store, &["k"]));
    drop(before);
    fill(&store, "k", [0]);
    drop(after);
    patient.assert_gets("k", 0);

    fill(&store, "k", [1]);
    drop(last);
    drop(store.bzmpop_async(["k"], End::Min, 1, None));
    assert_eq!(store.zrange("k", 0, -1), numbered([1]));
}

#[test]
fn a_waiter_is_invisible_and_is_not_polled_for_other_keys() {
    let store = Store::new();
    let waiter = Waiter::blocked_on(&store, &["k"]);
    assert!(!store.exists("k") && !store.del("k") && store.dbsize() == 0 && store.keys("*").is_empty());
    assert!(matches!(store.rename("k", "other"), Err(Error::NoSuchKey)));
    fill(&store, "other", 0..10);
    let_others_block();
    assert!(!waiter.is_woken());
}

#[test]
fn a_waiter_stays_with_its_key_through_flushall_rename_and_del() {
    let removals: [fn(&Store); 3] =
        [|store| store.flushall(), |store| _ = store.rename("k", "away"), |store| _ = store.del("k")];
    for remove in removals {
        let store = Store::new();
        let mut waiter = Waiter::blocked_on(&store, &["k"]);
        fill(&store, "k", [0]);
        remove(&store);
        assert!(waiter.poll().is_pending());
        fill(&store, "k", [1]);
        waiter.assert_gets("k", 1);
    }
}

#[test]
fn a_waiter_sees_only_the_end_of_a_committed_transaction() {
    let store = Store::new();
    let mut waiter = Waiter::blocked_on(&store, &["k"]);
    let failed = store.transaction(["k"], |tx| tx.zadd("k", name(0), 0.0).and_then(|_| tx.zadd("k", "m", f64::NAN)));
    assert!(failed.is_err() && waiter.poll().is_pending());

    let committed = store.transaction(["k"], |tx| {
        tx.zadd_multiple("k", numbered(1..4).iter())?;
        Ok::<_, Error>(tx.zrem("k", name(1)))
    });
    assert!(committed.unwrap());
    waiter.assert_gets("k", 2);
}

#[test]
fn a_timeout_ends_the_wait_no_sooner_than_asked_and_frees_its_place() {
    watchdog(|| {
        let timeout = Duration::from_millis(40);
        let waits: [fn(&Store, Duration) -> Option<Popped>; 2] = [
            |store, timeout| store.bzpopmin(["k"], Some(timeout)),
            |store, timeout| pollster::block_on(store.bzmpop_async(["k"], End::Min, 1, Some(timeout))),
        ];
        for wait in waits {
            let store = Store::new();
            let start = Instant::now();
            assert!(wait(&store, timeout).is_none());
            assert!(start.elapsed() >= timeout);
            assert!(wait(&store, Duration::ZERO).is_none());

            let next = Waiter::blocked_on(&store, &["k"]);
            fill(&store, "k", [0]);
            next.assert_gets("k", 0);
        }
    });
}

#[test]
fn a_short_timeout_is_not_held_up_by_a_longer_one() {
    let store = Store::new();
    let pop = |timeout| store.bzmpop_async(["k"], End::Min, 1, Some(timeout));
    let mut long = Waiter::blocked(pop(PATIENCE * 10));
    let_others_block();
    let mut short = Waiter { future: pop(Duration::from_millis(20)), woken: Arc::default() };
    while short.poll().is_pending() {
        eventually("the short wait is woken", || short.is_woken());
    }
    assert!(long.poll().is_pending());
}

#[test]
fn a_panicking_waker_harms_neither_writers_nor_other_waiters() {
    struct Broken(Arc<Flag>);

    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            self.0.wake_by_ref();
            // Unwinds like `panic!`, without printing.
            std::panic::resume_unwind(Box::new(()));
        }
    }

    let store = Store::new();
    let blocked_with_broken_waker = |key, timeout| {
        let mut waiter = Waiter { future: store.bzmpop_async([key], End::Min, 1, timeout), woken: Arc::default() };
        let waker = Waker::from(Arc::new(Broken(waiter.woken.clone())));
        Pin::new(&mut waiter.future).poll(&mut Context::from_waker(&waker)).is_pending().then_some(waiter)
    };

    let broken = blocked_with_broken_waker("k", None).unwrap();
    let next = Waiter::blocked_on(&store, &["k"]);
    fill(&store, "k", [0]);
    assert!(broken.is_woken());
    drop(broken);
    next.assert_gets("k", 0);

    // One thread times out every future and sweeps expired keys, so it must survive the first of these.
    for _ in 0..2 {
        let timed = std::iter::repeat_with(|| blocked_with_broken_waker("k", Some(Duration::from_millis(20))));
        let broken = timed.flatten().next().unwrap();
        eventually("the timeout wakes the waiter", || broken.is_woken());
    }
}
