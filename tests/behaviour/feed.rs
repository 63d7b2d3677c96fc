//! Subscriptions: what they tell, where they start, and what a slow one costs.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake};
use std::time::Duration;

use futures_core::Stream;
use zstore::{Event, Lagged, Member, PackedLimits, Store, Subscription, rdb};

use crate::support::generator::{Generator, Profile};
use crate::support::mirror::Mirror;
use crate::support::threads::{eventually, in_parallel, inject_yields, scaled, watchdog};
use crate::support::{driver, fill, name, store_with_clock};

const SECOND: Duration = Duration::from_secs(1);
const BUSY: Profile =
    Profile { keys: 6, members: 120, batch: 60, scores: 20, long_members: true, extra_writes: 40, atomic_only: true };

fn bytes(text: &str) -> Member {
    text.as_bytes().into()
}

fn member(key: &str, member: &str, old: Option<f64>, new: Option<f64>) -> Event {
    Event::Member { key: bytes(key), member: bytes(member), old, new }
}

fn so_far(changes: &mut Subscription) -> Vec<Vec<Event>> {
    std::iter::from_fn(|| changes.try_next().unwrap()).collect()
}

#[test]
fn each_kind_of_write_has_its_event() {
    let (store, clock) = store_with_clock();
    let mut changes = store.subscribe();
    store.zadd("a", "x", 1.0).unwrap();
    store.zadd("a", "x", 1.0).unwrap();
    store.zincr("a", "x", 1.0).unwrap();
    store.copy("a", "b").unwrap();
    store.rename("b", "c").unwrap();
    store.expire("c", SECOND);
    let deadline = Some(store.now() + SECOND);
    clock.advance(SECOND);
    assert!(!store.exists("c"));
    store.zpopmin("a", 1);
    store.zadd("d", "y", 3.0).unwrap();
    store.del("d");
    store.flushall();
    let expected = [
        member("a", "x", None, Some(1.0)),
        member("a", "x", Some(1.0), Some(2.0)),
        Event::Replaced { key: bytes("b"), members: [("x", 2.0)].into_iter().collect() },
        Event::Renamed { from: bytes("b"), to: bytes("c") },
        Event::Deadline { key: bytes("c"), deadline },
        Event::Expired { key: bytes("c") },
        member("a", "x", Some(2.0), None),
        member("d", "y", None, Some(3.0)),
        Event::Deleted { key: bytes("d") },
        Event::Flushed,
    ];
    drop(store);
    assert_eq!(changes.by_ref().map(Result::unwrap).collect::<Vec<_>>(), expected.map(|event| vec![event]));
}

#[test]
fn a_transaction_is_one_item_and_a_rollback_is_none() {
    let store = Store::new();
    store.zadd("from", "x", 1.0).unwrap();
    let mut changes = store.subscribe();
    let transfer =
        |score| store.transaction(["from", "to"], |tx| tx.zadd("to", "x", score).map(|_| tx.zrem("from", "x")));
    transfer(f64::NAN).unwrap_err();
    transfer(2.0).unwrap();
    assert_eq!(so_far(&mut changes), [[member("from", "x", Some(1.0), None), member("to", "x", None, Some(2.0))]]);
}

#[test]
fn swapping_two_large_sets_logs_no_members() {
    let store = Store::new();
    fill(&store, "a", 0..1000);
    fill(&store, "b", 1000..3000);
    let (keys, mut changes) = store.subscribe_with_snapshot();
    let swap = [("a", "spare"), ("b", "a"), ("spare", "b")];
    store.transaction(["a", "b", "spare"], |tx| swap.iter().try_for_each(|(from, to)| tx.rename(from, to))).unwrap();
    let (events, mut mirror) = (so_far(&mut changes).concat(), Mirror::of(keys));
    assert_eq!(events, swap.map(|(from, to)| Event::Renamed { from: bytes(from), to: bytes(to) }));
    events.iter().for_each(|event| mirror.apply(event));
    assert_eq!(mirror, Mirror::of(store.snapshot_all()));
}

#[test]
fn a_write_far_larger_than_a_segment_is_one_item() {
    let store = Store::new();
    let mut changes = store.subscribe();
    store.zadd("k", vec![7; 1 << 20], 1.0).unwrap();
    store.zadd_multiple("k", (0..20_000).map(|number| (name(number), 0.0))).unwrap();
    assert_eq!(so_far(&mut changes).iter().map(Vec::len).collect::<Vec<_>>(), [1, 20_000]);
}

#[test]
fn subscriptions_that_start_among_writers_have_no_gap_and_no_repeat() {
    watchdog(|| {
        for seed in 0..scaled(12) as u64 {
            let (store, clock) = store_with_clock();
            store.set_packed_limits(PackedLimits { members: [0, 16, 128][seed as usize % 3], member_len: 64 }).unwrap();
            let followers = in_parallel(4, |thread| {
                inject_yields(30);
                let mut generator = Generator::new(seed * 4 + thread as u64, BUSY);
                let mut followers = Vec::new();
                for turn in 1..1200 {
                    driver::step(&store, &clock, &generator.step());
                    if turn % 300 == 70 * thread {
                        let (keys, changes) = store.subscribe_with_snapshot();
                        followers.push((Mirror::of(keys), changes));
                    }
                }
                followers
            });
            let expected = Mirror::of(store.snapshot_all());
            for (mut mirror, mut changes) in followers.into_iter().flatten() {
                mirror.catch_up(&mut changes);
                assert_eq!(mirror.without_expired(store.now()), expected, "seed {seed}");
            }
        }
    });
}

#[test]
fn a_save_and_its_subscription_make_a_copy() {
    let (store, mut file) = (Store::new(), Vec::new());
    fill(&store, "k", 0..500);
    let (_, mut changes) = rdb::save_and_subscribe(&store, &mut file).unwrap();
    store.zrem("k", name(7));
    store.rename("k", "new").unwrap();
    let copy = rdb::load_from(&file[..], &rdb::LoadOptions::new(), |_| ()).unwrap().store;
    so_far(&mut changes).iter().flatten().for_each(|event| copy.apply(event).unwrap());
    assert_eq!(Mirror::of(copy.snapshot_all()), Mirror::of(store.snapshot_all()));
}

#[test]
fn a_save_keeps_a_key_that_expires_or_is_flushed_meanwhile() {
    for remove in [|store: &Store| assert_eq!(store.dbsize(), 0), Store::flushall] {
        let (store, clock) = store_with_clock();
        for key in (0..64).map(name) {
            store.zadd(&key, vec![0; 64 << 10], 1.0).unwrap();
            store.expire(&key, SECOND);
        }
        let totals = rdb::save_to(&store, std::io::sink(), |_| {
            clock.advance(SECOND);
            remove(&store);
        });
        assert_eq!(totals.unwrap().keys, 64);
    }
}

#[test]
fn snapshot_all_keeps_a_key_that_a_transaction_is_saving_from_its_deadline() {
    let (store, clock) = store_with_clock();
    for key in ["saved", "lost"] {
        store.zadd(key, "x", 1.0).unwrap();
        store.expire(key, SECOND);
    }
    let keys = store.transaction(["saved"], |tx| {
        assert!(tx.persist("saved"));
        clock.advance(SECOND);
        std::thread::scope(|scope| scope.spawn(|| store.snapshot_all()).join())
    });
    assert_eq!(keys.unwrap().into_iter().map(|(key, _)| key).collect::<Vec<_>>(), [bytes("saved")]);
    assert!(store.exists("saved"));
}

#[test]
fn a_subscriber_that_falls_behind_is_told_so_and_others_go_on() {
    let store = Store::builder().feed_bytes(64 << 10).build();
    let (mut slow, mut quick) = (store.subscribe(), store.subscribe());
    for number in 0..50_000 {
        store.zadd("k", "x", f64::from(number)).unwrap();
        assert_eq!(so_far(&mut quick).len(), 1);
    }
    assert_eq!((slow.next(), slow.next(), slow.try_next()), (Some(Err(Lagged)), None, Err(Lagged)));
}

#[test]
fn a_stream_is_woken_by_a_write_by_an_expiry_and_by_the_end() {
    struct Count(AtomicUsize);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    let ((store, clock), wakes) = (store_with_clock(), Arc::new(Count(0.into())));
    let (mut stream, waker) = (store.subscribe().into_stream(), Arc::clone(&wakes).into());
    let mut after = |change: Box<dyn FnOnce() + '_>| {
        let mut poll = || Pin::new(&mut stream).poll_next(&mut Context::from_waker(&waker));
        while poll().is_ready() {}
        change();
        loop {
            eventually("the stream is woken", || wakes.0.swap(0, SeqCst) > 0);
            if let Poll::Ready(item) = poll() {
                return item.map(Result::unwrap);
            }
        }
    };
    assert_eq!(after(Box::new(|| _ = store.zadd("k", "x", 1.0))), Some(vec![member("k", "x", None, Some(1.0))]));
    store.expire("k", SECOND);
    assert_eq!(after(Box::new(|| clock.advance(SECOND))), Some(vec![Event::Expired { key: bytes("k") }]));
    assert_eq!(after(Box::new(|| drop(store))), None);
}
