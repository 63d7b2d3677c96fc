//! With constant data, memory stays under twice its size plus a fixed allowance, whatever the commands.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use zstore::Store;

use crate::support::threads::{beside, in_parallel, scaled};
use crate::{KIB, Meter, metered, player, players};

const MIB: usize = KIB * KIB;

/// What a store with `live` bytes of data may use.
fn bound(live: usize) -> usize {
    2 * live + 64_000_000
}

/// Calls `round(thread, number)` on each thread. Looking after each round stops a fault before it takes gigabytes.
fn assert_flat(meter: Meter, limit: usize, threads: usize, rounds: usize, round: impl Fn(usize, usize) + Sync) {
    in_parallel(threads, |thread| {
        for number in 0..scaled(rounds) {
            round(thread, number);
            let used = meter.used();
            assert!(used < limit, "{used} bytes are used, and the limit is {limit}");
        }
    });
}

#[test]
fn a_key_that_comes_and_goes_with_one_long_member() {
    metered(|meter| {
        let store = Store::new();
        assert_flat(meter, bound(0), 8, 30_000, |thread, _| {
            let (key, member) = ([thread as u8], [b'm'; 100]);
            assert!(store.zadd(key, member, 0.0).unwrap() && store.zrem(key, member));
        });
    });
}

#[test]
fn sets_that_are_loaded_and_deleted() {
    metered(|meter| {
        let (store, members) = (Store::new(), players(200));
        assert_flat(meter, bound(0), 8, 3000, |thread, _| {
            assert!(store.zload([thread as u8], &members, None) == Ok(200) && store.del([thread as u8]));
        });
    });
}

#[test]
fn sets_that_expire_after_ten_milliseconds() {
    metered(|meter| {
        let (store, members) = (Store::new(), players(200));
        // Even at 100,000 sets a second, those that are live fit in this.
        let live = 16 * MIB;
        assert_flat(meter, bound(live), 8, 3000, |thread, round| {
            let key = format!("{thread}:{round}");
            store.zload(&key, &members, None).unwrap();
            assert!(store.expire(&key, Duration::from_millis(10)));
        });
    });
}

#[test]
fn large_batches_of_new_scores() {
    metered(|meter| {
        let (store, members) = (Store::new(), players(10_000));
        (0..8).for_each(|key| assert_eq!(store.zload([key], &members, None), Ok(10_000)));
        assert_flat(meter, bound(meter.settled()), 8, 400, |thread, round| {
            let rescored = members.iter().step_by(10).map(|(member, score)| (member, score + 1.0 + round as f64));
            assert_eq!(store.zadd_multiple([thread as u8], rescored), Ok(0));
        });
    });
}

#[test]
fn new_scores_for_members_of_a_mebibyte() {
    metered(|_| {
        const THREADS: usize = 16;
        let members: Vec<_> = (0..THREADS).map(|thread| vec![thread as u8; MIB]).collect();
        let (meter, store) = (Meter::start(), Store::new());
        store.zadd_multiple("k", members.iter().map(|member| (member, -1.0))).unwrap();
        let in_flight = THREADS * MIB;
        assert_flat(meter, bound(meter.settled()) + in_flight, THREADS, 100, |thread, round| {
            assert_eq!(store.zadd("k", &members[thread], round as f64), Ok(false));
        });
    });
}

#[test]
fn an_idle_store_frees_the_huge_members_that_it_has_lost() {
    metered(|meter| {
        let store = Store::new();
        store.zload("k", &players(1000), None).unwrap();
        let live = meter.settled();
        (0..31).for_each(|byte| assert!(store.zadd("k", vec![byte; 8 * MIB], 0.0).unwrap()));
        (0..31).for_each(|byte| assert!(store.zrem("k", vec![byte; 8 * MIB])));
        meter.assert_falls_to(live + 4 * MIB, || ());
    });
}

#[test]
#[cfg_attr(zstore_tiny, ignore = "tiny buckets make the read itself too slow")]
fn a_long_read_of_scores_ends_beside_a_loop_of_large_writes() {
    metered(|meter| {
        const LEN: usize = 300_000;
        /// About a hundred times what the writer gets done in the time that the reads take alone.
        const MOST_WRITES: usize = 50_000;
        let (store, writes) = (Store::new(), AtomicUsize::new(0));
        let members: Vec<_> = (0..LEN).map(player).collect();
        store.zload("k", &players(LEN), None).unwrap();
        let limit = bound(meter.settled());

        let write = |_| {
            let round = writes.fetch_add(1, Relaxed);
            assert!(round < MOST_WRITES, "the reads are starved");
            assert!(meter.used() < limit, "{} bytes are used, and the limit is {limit}", meter.used());
            store.zadd_multiple("k", members[..513].iter().map(|member| (member, round as f64))).unwrap();
        };
        beside(1, write, || {
            while writes.load(Relaxed) < 2 {
                std::thread::yield_now();
            }
            for _ in 0..5 {
                let scores = store.zmscore("k", &members);
                assert!(scores[..513].iter().all(|&score| score == scores[0]), "the read saw part of a write");
                assert!((513..LEN).all(|number| scores[number] == Some(number as f64)));
            }
        });
    });
}
