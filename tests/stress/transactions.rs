//! Transactions and multi-key commands against each other and against plain calls.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fastrand::Rng;
use zstore::{End, Error, Sources, Store};

use crate::support::threads::{beside, in_parallel, inject_yields, scaled, watchdog};
use crate::support::{fill, name, number};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

#[test]
fn members_moved_between_keys_in_any_order_are_always_all_there() {
    watchdog(|| {
        for len in [6, 600] {
            let store = Store::new();
            fill(&store, "a", 0..len);
            let audit = |thread| {
                inject_yields(50);
                let mut found: Vec<_> = match thread {
                    0 => store.snapshot_all().iter().flat_map(|(_, set)| set.iter().map(|(_, score)| score)).collect(),
                    _ => store.zunion(&Sources::new(KEYS)).iter().map(|(_, score)| score).collect(),
                };
                found.sort_by(f64::total_cmp);
                assert!(found.iter().copied().eq((0..len).map(|number| number as f64)), "{found:?}");
            };
            let shuffle = |thread: usize| {
                inject_yields(200);
                let mut rng = Rng::with_seed(thread as u64);
                for _ in 0..scaled(2500) {
                    let [from, to] = [(); 2].map(|()| rng.choice(KEYS).unwrap());
                    _ = store.rename_nx(to, from);
                    _ = store.transaction([from, to], |tx| {
                        let popped = tx.zpop(from, End::Min, rng.usize(1..6));
                        if rng.u32(..4) == 0 {
                            return Err(Error::NoSuchKey);
                        }
                        tx.zadd_multiple(to, popped.iter())
                    });
                }
            };
            beside(2, audit, || in_parallel(6, shuffle));
            audit(0);
        }
    });
}

#[test]
fn a_transaction_appears_on_all_its_keys_at_once() {
    watchdog(|| {
        let store = Store::new();
        fill(&store, "a", 0..300);
        let read = |_| {
            inject_yields(20);
            let mut keys = KEYS;
            fastrand::shuffle(&mut keys);
            let counts = keys.map(|key| store.zscore(key, "count"));
            assert!(counts.is_sorted(), "a later read of {keys:?} saw an earlier state: {counts:?}");
        };
        beside(2, read, || {
            inject_yields(50);
            for _ in 0..scaled(10_000) {
                let outcome =
                    store.transaction(KEYS, |tx| KEYS.iter().try_for_each(|key| tx.zincr(key, "count", 1.0).map(drop)));
                outcome.unwrap();
            }
        });
    });
}

#[test]
fn transactions_watches_and_plain_increments_lose_nothing() {
    fn add_in_transaction(store: &Store) {
        let outcome = store.transaction(["k"], |tx| tx.zadd("k", "n", tx.zscore("k", "n").unwrap_or(0.0) + 1.0));
        outcome.unwrap();
    }

    fn try_to_add_under_watch(store: &Store) -> bool {
        let watch = store.watch("k");
        let next = store.zscore("k", "n").unwrap_or(0.0) + 1.0;
        let outcome =
            store.transaction(["k"], |tx| tx.is_unchanged(&watch).then(|| tx.zadd("k", "n", next)).transpose());
        outcome.unwrap().is_some()
    }

    watchdog(|| {
        for others in [0, 300] {
            let store = Store::new();
            fill(&store, "k", 0..others);
            let rounds = scaled(5000);
            in_parallel(6, |thread| {
                inject_yields(100);
                for _ in 0..rounds {
                    match thread % 3 {
                        0 => add_in_transaction(&store),
                        1 => while !try_to_add_under_watch(&store) {},
                        _ => drop(store.zincr("k", "n", 1.0).unwrap()),
                    }
                }
            });
            assert_eq!(store.zscore("k", "n"), Some((6 * rounds) as f64));
        }
    });
}

#[test]
fn writes_that_race_a_rename_end_up_in_exactly_one_key() {
    watchdog(|| {
        let store = Store::new();
        let per_writer = scaled(20_000);
        let drained = AtomicUsize::new(0);
        let drain = |_| {
            if store.rename("inbox", "batch").is_ok() {
                let sum = store.zrange("batch", 0, -1).iter().map(|(member, _)| number(member)).sum();
                drained.fetch_add(sum, SeqCst);
            }
        };
        let write = |thread: usize| {
            inject_yields(100);
            for number in thread * per_writer..(thread + 1) * per_writer {
                assert!(store.zadd("inbox", name(number + 1), 0.0).unwrap());
            }
        };
        beside(1, drain, || in_parallel(3, write));
        drain(0);
        assert_eq!(drained.into_inner(), (1..=3 * per_writer).sum());
    });
}
