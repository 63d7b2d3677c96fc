//! Garbage, cursors and snapshots cost a bounded amount while the store is in use.

use fastrand::Rng;
use zstore::{Aggregate, Cursor, PositionRange, ScanOptions, Sources, Store, Transaction};

use crate::allocator::bytes_allocated_during;
use crate::support::threads::{in_parallel, scaled};
use crate::{KIB, Meter, metered, player, players};

/// A store with `len` members in "k", and the bytes that it uses.
fn loaded(meter: Meter, len: usize) -> (Store, usize) {
    let store = Store::new();
    store.zload("k", &players(len), None).unwrap();
    (store, meter.settled())
}

/// Moves, removes and restores members among the first `len`.
fn churn(store: &Store, len: usize, seed: u64, rounds: usize) {
    let mut rng = Rng::with_seed(seed);
    for round in 0..rounds {
        let member = player(rng.usize(..len));
        if round % 4 == 0 {
            store.zrem("k", &member);
        }
        store.zadd("k", &member, rng.usize(..len) as f64).unwrap();
    }
}

#[test]
#[cfg_attr(zstore_tiny, ignore = "the tiny build has too few positions for a million members")]
fn churn_by_64_threads_peaks_under_twice_the_live_data() {
    metered(|meter| {
        const LEN: usize = 1_000_000;
        let (store, before) = loaded(meter, LEN);
        let peak =
            meter.peak_during(|| drop(in_parallel(64, |thread| churn(&store, LEN, thread as u64, scaled(25_000)))));
        let live = before.max(meter.settled());
        println!("live {before} then {live}, peak {peak}");
        assert!(peak < 2 * live, "{peak} bytes at the peak for {live} of live data");
    });
}

/// A writer that finds the order lock taken leaves its changes behind, and later ones must make up for it.
#[test]
fn writers_of_large_batches_that_collide_leave_no_growing_log() {
    metered(|meter| {
        let (store, live) = loaded(meter, 10_000);
        let batch = if cfg!(zstore_tiny) { 8 } else { 200 };
        in_parallel(4, |thread| {
            let mut rng = Rng::with_seed(thread as u64);
            for _ in 0..3000 {
                let pairs = (0..batch).map(|_| (player(rng.usize(..10_000)), rng.f64()));
                store.zadd_multiple("k", pairs).unwrap();
            }
        });
        let after = meter.settled();
        assert!(after < live + 4 * KIB * KIB, "{after} bytes for {live} of live data");
    });
}

#[test]
fn a_union_of_many_like_sets_takes_memory_for_its_result_and_not_for_their_sum() {
    metered(|meter| {
        let (store, live) = loaded(meter, 50_000);
        let sources = Sources::new(["k"; 40]).aggregate(Aggregate::Count);
        let peak = meter.peak_during(|| {
            let union = store.zunion(&sources);
            assert!(union.len() == 50_000 && union.iter().all(|(_, count)| count == 40.0));
        });
        assert!(peak < 10 * live, "{peak} bytes at the peak for {live} of live data");
    });
}

/// Nothing here reads in order, so writers alone must keep the log short.
#[test]
fn garbage_does_not_grow_with_the_number_of_writes() {
    metered(|meter| {
        let (store, live) = loaded(meter, 5000);
        let peak = meter.peak_during(|| {
            churn(&store, 5000, 1, 200_000);
            // Each of these retires hundreds of buckets under one pin.
            for round in 0..300 {
                store.zadd_multiple("k", (0..1000).map(|number| (player(number * 5), f64::from(round)))).unwrap();
            }
        });
        println!("live {live}, peak {peak}");
        assert!(peak < live + 16 * KIB * KIB, "{peak} bytes at the peak for {live} of live data");
    });
}

#[test]
fn large_members_are_freed_as_they_are_replaced() {
    metered(|meter| {
        let (store, live) = loaded(meter, 1000);
        let mut member = vec![0; 256 * KIB];
        let peak = meter.peak_during(|| {
            for round in 0..2000_u32 {
                member[..4].copy_from_slice(&round.to_be_bytes());
                assert!(store.zadd("k", &member, 0.0).unwrap() && store.zrem("k", &member));
            }
        });
        assert!(peak < live + 64 * KIB * KIB, "{peak} bytes at the peak, of 500 MiB written");
    });
}

#[test]
fn abandoned_cursors_cost_nothing() {
    metered(|meter| {
        let (store, live) = loaded(meter, 20_000);
        let options = ScanOptions::new().count(1);
        let mut cursor = Cursor::START;
        for _ in 0..100_000 {
            cursor = store.zscan("k", cursor, &options).next_cursor().unwrap_or(Cursor::START);
        }
        meter.assert_falls_to(live + 8 * KIB, zstore::reclaim);

        // Nor does an open scan keep the set alive.
        let mut open = store.zscan_iter("k", options);
        assert!(open.next().is_some() && store.del("k"));
        meter.assert_falls_to(live / 4, zstore::reclaim);
    });
}

/// Its first bucket is often one that has no member in the range.
#[test]
fn a_scan_of_a_narrow_range_allocates_little_whatever_its_count() {
    metered(|meter| {
        let (store, _) = loaded(meter, 50_000);
        let options = ScanOptions::new().count(usize::MAX);
        for range in PositionRange::ALL.split(500) {
            let scan = |t: &Transaction<'_>| Ok::<_, ()>(t.zscan_range("k", range, Cursor::START, &options));
            let bytes = bytes_allocated_during(|| drop(store.transaction(["k"], scan)));
            assert!(bytes < 100 * KIB, "{bytes} bytes for about 100 members");
        }
    });
}

#[test]
fn a_queue_that_keeps_its_length_keeps_its_size() {
    metered(|meter| {
        const LEN: usize = 20_000;
        let (store, live) = loaded(meter, LEN);
        for number in LEN..20 * LEN {
            assert!(store.zadd("k", player(number), number as f64).unwrap());
            assert_eq!(store.zpopmin("k", 1).first(), Some((player(number - LEN).as_bytes(), (number - LEN) as f64)));
        }
        meter.assert_falls_to(live + live / 2, zstore::reclaim);
    });
}

#[test]
fn a_held_snapshot_costs_at_most_one_more_copy() {
    metered(|meter| {
        const LEN: usize = 50_000;
        let (store, _) = loaded(meter, LEN);
        churn(&store, LEN, 1, 2 * LEN);
        let one_copy = meter.settled();

        let snapshot = store.snapshot("k");
        assert!(meter.settled() < one_copy + one_copy / 50, "taking a snapshot copied the set");
        churn(&store, LEN, 2, 4 * LEN);
        meter.assert_falls_to(2 * one_copy, zstore::reclaim);

        store.del("k");
        meter.assert_falls_to(one_copy, zstore::reclaim);
        assert_eq!(snapshot.iter().count(), LEN);
        drop(snapshot);
        meter.assert_falls_to(one_copy / 10, zstore::reclaim);
    });
}

#[test]
fn a_set_that_shrinks_gives_its_memory_back() {
    metered(|meter| {
        let (store, full) = loaded(meter, 100_000);
        (0..100_000).filter(|number| number % 100 != 0).for_each(|number| assert!(store.zrem("k", player(number))));
        meter.assert_falls_to(full / 10, zstore::reclaim);
    });
}

#[test]
fn memory_usage_is_near_what_the_allocator_counts() {
    metered(|meter| {
        let store = Store::new();
        for (keys, len, width) in [(2000, 10, 14), (1, 50_000, 14), (1, 5000, 500)] {
            let before = meter.settled();
            let keys: Vec<_> = (0..keys).map(|key| format!("{len}:{key}")).collect();
            for key in &keys {
                store.zadd_multiple(key, (0..len).map(|number| (format!("{number:0width$}"), 0.0))).unwrap();
            }
            let reported: usize = keys.iter().map(|key| store.memory_usage(key).unwrap()).sum();
            drop(keys);
            let counted = meter.settled() - before;
            assert!((counted / 2..counted * 2).contains(&reported), "{reported} reported, {counted} counted");
        }
    });
}

/// Survivors crowd into an ever narrower range of positions, where buckets must go on splitting.
#[test]
#[cfg_attr(zstore_tiny, ignore = "the survivors would soon share the last of the tiny build's positions")]
fn draining_from_the_start_while_refilling_does_not_get_dearer() {
    metered(|meter| {
        let (store, live) = loaded(meter, 2000);
        let mut fresh = (2000..).map(player);
        let mut cost_of = |rounds| {
            bytes_allocated_during(|| {
                for _ in 0..rounds {
                    for (member, _) in store.zscan("k", Cursor::START, &ScanOptions::new()).iter() {
                        assert!(store.zrem("k", member) && store.zadd("k", fresh.next().unwrap(), 0.0).unwrap());
                    }
                }
            }) / rounds
        };
        let (early, _, late) = (cost_of(200), cost_of(50_000), cost_of(2000));
        assert!(late < 3 * early, "a round allocated {early} bytes at first, and {late} later");
        meter.assert_falls_to(3 * live, zstore::reclaim);
    });
}

#[test]
fn a_key_with_one_member_of_65_bytes_takes_less_than_in_redis() {
    metered(|meter| {
        const KEYS: usize = 10_000;
        const BYTES_IN_REDIS: usize = 961;
        let store = Store::new();
        (0..KEYS).for_each(|key| assert!(store.zadd(player(key), [b'm'; 65], 0.0).unwrap()));
        let bytes = meter.settled() / KEYS;
        assert!(bytes < BYTES_IN_REDIS, "{bytes} bytes for each key");
    });
}
