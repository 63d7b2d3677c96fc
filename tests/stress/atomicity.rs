//! No write is lost and no reader sees half of one.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use zstore::{AddIf, End, RankRange, ScanOptions, ScoreRange, Store};

use crate::support::threads::{beside, in_parallel, inject_yields, scaled, watchdog};
use crate::support::{fill, name, number, numbered, numbers, store_with_clock};

#[test]
fn no_increment_is_lost() {
    watchdog(|| {
        for members in [3, 500] {
            let store = Store::new();
            let rounds = scaled(20_000);
            in_parallel(8, |_| {
                inject_yields(100);
                for round in 0..rounds {
                    store.zincr("k", name(round % members), 1.0).unwrap();
                }
            });
            let ordered: f64 = store.zrange("k", 0, -1).iter().map(|(_, score)| score).sum();
            let scanned: f64 = store.zscan_iter("k", ScanOptions::new()).map(|(_, score)| score).sum();
            assert_eq!([ordered, scanned], [(8 * rounds) as f64; 2]);
        }
    });
}

#[test]
fn an_add_that_races_the_last_removal_is_not_lost() {
    watchdog(|| {
        let store = Store::new();
        in_parallel(3, |thread| {
            inject_yields(20);
            // The long member makes the key indexed in some of its lives.
            let member = "x".repeat(1 + thread * 40);
            for round in 0..scaled(30_000) {
                assert!(store.zadd("k", &member, round as f64).unwrap());
                assert_eq!(store.zscore("k", &member), Some(round as f64));
                assert!(store.zrem("k", &member));
            }
        });
        assert_eq!(store.dbsize(), 0);
    });
}

#[test]
fn exactly_one_of_many_racing_creators_wins() {
    watchdog(|| {
        let store = Store::new();
        let keys = scaled(10_000);
        let wins = in_parallel(4, |thread| {
            inject_yields(20);
            let claim = |key| store.zadd_with(name(key), [("owner", thread as f64)], AddIf::Absent).unwrap().added;
            (0..keys).map(claim).sum::<usize>()
        });
        assert_eq!((wins.iter().sum::<usize>(), store.dbsize()), (keys, keys));
    });
}

#[test]
fn a_reader_never_sees_writes_made_after_a_set_was_renamed_away() {
    watchdog(|| {
        let store = Store::new();
        let read = |_| {
            inject_yields(5);
            assert_eq!(store.zscore("public", "secret"), None);
            assert_eq!(store.zrank("public", "secret"), None);
            assert_eq!(store.zmscore("public", ["secret"]), [None]);
            assert!([0, 200].contains(&store.zcard("public")));
            assert_eq!(store.zscan_iter("public", ScanOptions::new().count(500).pattern("s*")).count(), 0);
        };
        fill(&store, "public", 0..200);
        beside(2, read, || {
            inject_yields(200);
            for _ in 0..scaled(10_000) {
                store.rename("public", "private").unwrap();
                store.zadd("private", "secret", 1.0).unwrap();
                store.zrem("private", "secret");
                store.rename("private", "public").unwrap();
            }
        });
    });
}

#[test]
fn a_write_to_many_members_is_seen_whole_and_is_not_starved() {
    watchdog(|| {
        for len in [8, 400] {
            let store = Store::new();
            let write_all =
                |score: usize| store.zadd_multiple("k", (0..len).map(|number| (name(number), score as f64)));
            write_all(0).unwrap();
            let meddle = |thread| match thread {
                0 => {
                    let scores = store.zmscore("k", (0..len).map(name));
                    assert!(scores.iter().all(|score| score.is_some() && *score == scores[0]), "{scores:?}");
                }
                1 => {
                    let all = store.zrange_by("k", ScoreRange::new(0.0..).unwrap());
                    assert_eq!(numbers(&all), Vec::from_iter(0..len));
                    assert_eq!(all.first().unwrap().1, all.last().unwrap().1);
                }
                _ => drop(store.zincr("k", "noise", -1.0).unwrap()),
            };
            let write =
                |thread| (0..scaled(400_000 / (len + 40))).for_each(|round| _ = write_all(round * 2 + thread).unwrap());
            beside(4, meddle, || in_parallel(2, write));
        }
    });
}

#[test]
fn each_member_is_removed_by_exactly_one_caller() {
    watchdog(|| {
        let store = Store::new();
        let len = scaled(30_000);
        fill(&store, "k", 0..len);
        let removed = in_parallel(6, |thread| {
            inject_yields(100);
            let mut removed = 0;
            while store.exists("k") {
                removed += match thread {
                    0 => store.zpopmin("k", 1).len(),
                    1 => store.zpopmax("k", 7).len(),
                    2 => store.zmpop(["none", "k"], End::Min, 3).map_or(0, |popped| popped.members.len()),
                    3 => store.zremrange("k", RankRange::new(1, 5)),
                    4 => store.zrem_multiple("k", store.zrange("k", 0, 3).iter().map(|(member, _)| member)),
                    _ => store.zrange("k", 0, 3).iter().filter(|(member, _)| store.zrem("k", member)).count(),
                };
            }
            removed
        });
        assert_eq!(removed.iter().sum::<usize>(), len);
    });
}

#[test]
fn a_key_seen_expired_is_not_revived_by_a_stalled_persist() {
    watchdog(|| {
        let (store, clock) = store_with_clock();
        let current = AtomicUsize::new(0);
        let persist = |_| {
            inject_yields(3);
            store.persist(name(current.load(SeqCst)));
        };
        beside(2, persist, || {
            inject_yields(10);
            let tick = Duration::from_millis(1);
            let race = |round| {
                store.zload(name(round), &numbered([0]), Some(store.now() + tick)).unwrap();
                current.store(round, SeqCst);
                store.zcard("a pause in which PERSIST may start");
                clock.advance(tick);
                store.exists(name(round))
            };
            let verdicts: Vec<_> = (0..scaled(10_000)).map(race).collect();
            for (round, survived) in verdicts.into_iter().enumerate() {
                assert_eq!(store.exists(name(round)), survived);
            }
        });
    });
}

/// One thread writes to the keys in turn, so at any instant the keys hold a run of its writes.
#[test]
fn snapshot_all_and_flushall_each_happen_at_one_instant() {
    watchdog(|| {
        const KEYS: usize = 50;
        let store = Store::new();
        let meddle = |thread| {
            if thread == 0 {
                store.flushall();
                std::thread::sleep(Duration::from_micros(500));
                return;
            }
            inject_yields(200);
            let all = store.snapshot_all();
            let mut written: Vec<_> =
                all.iter().flat_map(|(_, set)| set.iter().map(|(member, _)| number(member))).collect();
            written.sort();
            assert!(written.windows(2).all(|pair| pair[1] == pair[0] + 1), "not one instant: {written:?}");
        };
        beside(3, meddle, || {
            inject_yields(2000);
            (0..scaled(100_000)).for_each(|write| fill(&store, &name(write % KEYS), [write]));
        });
    });
}
