//! Whatever is dropped, deleted or expired is freed.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use zstore::{End, PackedLimits, Store};

use crate::allocator::frees_during;
use crate::support::generator::{Generator, Profile};
use crate::support::threads::{in_parallel, inject_yields, scaled};
use crate::support::{driver, fill, name, store_with_clock};
use crate::{KIB, metered, player, players};

/// Room for what the test harness and the collector allocate for themselves.
const NOISE: usize = 24 * KIB;

const HOUR: Duration = Duration::from_secs(3600);

fn nothing() {}

#[test]
fn nothing_leaks_after_every_command_has_raced_every_other() {
    metered(|meter| {
        let profile = Profile {
            keys: 4,
            members: 300,
            batch: 100,
            scores: 20,
            long_members: true,
            extra_writes: 40,
            atomic_only: true,
        };
        for seed in 0..scaled(12) as u64 {
            let (store, clock) = store_with_clock();
            store.set_packed_limits(PackedLimits { members: 16, member_len: 255 }).unwrap();
            in_parallel(4, |thread| {
                inject_yields(200);
                let mut generator = Generator::new(seed * 4 + thread as u64, profile);
                let mut _held = None;
                for turn in 0..4000 {
                    driver::step(&store, &clock, &generator.step());
                    if turn % 500 == 0 {
                        _held = Some((store.snapshot(generator.key()), store.watch(generator.key())));
                        clock.advance(Duration::from_millis(1));
                        generator.now += 4;
                    }
                }
            });
        }
        meter.assert_falls_to(NOISE, zstore::reclaim);
    });
}

#[test]
fn dropping_the_last_store_frees_its_data_with_no_further_call() {
    metered(|meter| {
        let store = Store::new();
        store.zload("large", &players(100_000), None).unwrap();
        for key in (0..10_000).map(name) {
            store.zadd(&key, [b'x'; 100], 0.0).unwrap();
            store.expire(&key, HOUR);
        }
        let (used, clone) = (meter.used(), store.clone());
        drop(store);
        assert_eq!(clone.dbsize(), 10_001);
        drop(clone);
        meter.assert_falls_to(used / 50, nothing);
        meter.assert_falls_to(NOISE, zstore::reclaim);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn dropping_the_last_store_stops_its_threads() {
    use crate::support::threads::eventually;

    fn store_threads() -> usize {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap();
        let names = tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("comm")).ok());
        names.filter(|name| name.starts_with("zstore")).count()
    }

    metered(|_| {
        let store = Store::new();
        store.zload("k", &players(100_000), None).unwrap();
        store.expire("k", HOUR);
        let mut waiter = store.bzmpop_async(["empty"], End::Min, 1, Some(HOUR));
        assert!(Pin::new(&mut waiter).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        eventually("the store starts a thread", || store_threads() > 0);
        drop((waiter, store));
        eventually("the store's threads stop", || store_threads() == 0);
    });
}

#[test]
fn expired_keys_are_freed_though_nobody_touches_them() {
    metered(|meter| {
        let (store, clock) = store_with_clock();
        let empty = meter.used();
        store.zload("large", &players(100_000), Some(store.now() + HOUR)).unwrap();
        // A deadline must be swept however the key came by it.
        for number in 0..20_000 {
            let key = name(number);
            fill(&store, "new", 0..5);
            store.expire("new", HOUR);
            match number % 3 {
                0 => store.rename("new", key).unwrap(),
                1 => store.copy("new", key).unwrap(),
                _ => {
                    store.transaction([&key], |tx| tx.zadd(&key, "m", 0.0).map(|_| _ = tx.expire(&key, HOUR))).unwrap()
                }
            }
        }
        let used = meter.settled();
        clock.advance(HOUR);
        meter.assert_falls_to(empty + used / 10, nothing);
    });
}

#[test]
fn a_removed_set_is_freed_though_the_store_goes_idle() {
    metered(|meter| {
        let removals: [fn(&Store); 4] = [
            |store| assert!(store.del("k")),
            |store| store.flushall(),
            |store| assert_eq!(store.zload("k", &players(1), None).unwrap(), 1),
            |store| assert!(store.zremrange("k", zstore::RankRange::new(1, -1)) > 0),
        ];
        for remove in removals {
            let store = Store::new();
            store.zload("k", &players(200_000), None).unwrap();
            let used = meter.used();
            remove(&store);
            meter.assert_falls_to(used / 10, nothing);
        }
    });
}

#[test]
#[cfg_attr(zstore_tiny, ignore = "the tiny build has too few positions for ten million members")]
fn deleting_ten_million_members_pauses_no_call() {
    metered(|meter| {
        let store = Store::new();
        store.zload("huge", &players(10_000_000), None).unwrap();
        fill(&store, "other", 0..1000);
        let used = meter.settled();

        // The set is several hundred thousand blocks; this many take about a millisecond to free.
        let assert_brief = |call: &dyn Fn()| {
            let frees = frees_during(call);
            assert!(frees < 10_000, "one call freed {frees} blocks");
        };
        assert_brief(&|| assert!(store.del("huge")));
        meter.assert_falls_to(used / 100, || {
            for number in 0..1000 {
                assert_brief(&|| assert!(store.zscore("other", name(number)).is_some()));
                assert_brief(&|| assert!(store.zincr("other", player(number), 1.0).is_ok()));
            }
        });
    });
}

#[test]
fn watches_waits_and_transactions_on_missing_keys_leave_nothing_behind() {
    metered(|meter| {
        let store = Store::new();
        let touch = |number| {
            let key = |kind: &str| format!("{kind}{number}");
            drop(store.watch(key("watched")));
            store.transaction([key("reserved")], |_| Ok::<_, ()>(())).unwrap();
            store.zunion(&zstore::Sources::new([key("source")]));
            let mut waiter = store.bzmpop_async([key("awaited")], End::Min, 1, Some(HOUR));
            assert!(Pin::new(&mut waiter).poll(&mut Context::from_waker(Waker::noop())).is_pending());
        };
        (0..5000).for_each(touch);
        let warm = meter.settled();
        (5000..35_000).for_each(touch);
        meter.assert_falls_to(warm + 4 * NOISE, zstore::reclaim);
    });
}

#[test]
fn deadlines_that_are_renewed_or_deleted_do_not_pile_up() {
    metered(|meter| {
        let (store, clock) = store_with_clock();
        fill(&store, "renewed", [0]);
        let renew = |number| {
            clock.advance(Duration::from_millis(1));
            assert!(store.expire("renewed", HOUR));
            fill(&store, &name(number), [0]);
            assert!(store.expire(name(number), HOUR) && store.del(name(number)));
        };
        (0..5000).for_each(renew);
        let warm = meter.settled();
        (5000..55_000).for_each(renew);
        meter.assert_falls_to(warm + 4 * NOISE, zstore::reclaim);
    });
}
