//! Ranks, ranges, snapshots and ordered paging beside writers.

use fastrand::Rng;
use zstore::{Members, Query, ScoreRange, Store};

use crate::support::threads::{beside, in_parallel, scaled, watchdog};
use crate::support::{fill, name, number, numbers};

fn assert_ascending(members: &Members) {
    let keys = || members.iter().map(|(member, score)| (score, member));
    assert!(keys().zip(keys().skip(1)).all(|(a, b)| a < b));
}

/// With more threads than cores some reader always holds the order lock.
#[test]
fn sixteen_threads_of_ordered_reads_and_writes_all_finish() {
    watchdog(|| {
        const LEN: usize = 1000;
        let store = Store::new();
        fill(&store, "k", 0..LEN);
        store.zadd_multiple("k", [("floor", -1.0), ("ceiling", 1e9)]).unwrap();
        in_parallel(16, |thread| {
            let mut rng = Rng::with_seed(thread as u64);
            for _ in 0..scaled(10_000) {
                let member = name(rng.usize(..LEN));
                match rng.u32(..8) {
                    0..3 => assert!(!store.zadd("k", member, f64::from(rng.u32(..50))).unwrap()),
                    3 => assert!((1..=LEN).contains(&store.zrank("k", member).unwrap())),
                    4 => assert_eq!(store.zrank("k", "ceiling"), Some(LEN + 1)),
                    5 => assert_eq!(store.zrevrank("k", "floor"), Some(LEN + 1)),
                    6 => assert_eq!(store.zcount("k", ScoreRange::new(0.0..1e9).unwrap()), LEN),
                    _ => {
                        let start = rng.isize(..).rem_euclid(LEN as isize - 10);
                        let ten = store.zrange("k", start, start + 9);
                        assert_eq!(ten.len(), 10);
                        assert_ascending(&ten);
                    }
                }
            }
        });
    });
}

#[test]
fn a_member_whose_score_is_moving_is_seen_exactly_once() {
    watchdog(|| {
        for len in [50, 1000] {
            let store = Store::new();
            fill(&store, "k", 0..len);
            let write = |_| assert!(!store.zadd("k", name(fastrand::usize(..len)), fastrand::f64()).unwrap());
            beside(3, write, || {
                for _ in 0..scaled(1000) {
                    let all = store.zrange("k", 0, -1);
                    assert_ascending(&all);
                    let mut found = numbers(&all);
                    found.sort();
                    assert_eq!(found, Vec::from_iter(0..len));
                }
            });
        }
    });
}

#[test]
fn a_snapshot_of_long_members_stays_fixed_while_the_set_is_rewritten() {
    watchdog(|| {
        let store = Store::new();
        let long = || format!("{:0300}", fastrand::usize(..600));
        let write = |thread| match (thread, fastrand::u32(..3000)) {
            (0, 0) => drop(store.del("k")),
            (0, _) => drop(store.zrem("k", long())),
            _ => drop(store.zadd("k", long(), f64::from(fastrand::u8(..9))).unwrap()),
        };
        beside(3, write, || {
            let mut held = std::collections::VecDeque::new();
            for _ in 0..scaled(600) {
                let snapshot = store.snapshot("k");
                held.push_back((snapshot.zrange(0, -1), snapshot));
                if held.len() > 20 {
                    let (members, snapshot) = held.pop_front().unwrap();
                    assert_ascending(&members);
                    assert!(snapshot.iter().eq(members.iter()));
                    for (rank, (member, score)) in members.iter().enumerate().step_by(7) {
                        assert_eq!(snapshot.zrank_withscore(member), Some((rank, score)));
                    }
                }
            }
        });
    });
}

/// Reads scores 2 to 7 in pages, each continuing after the last member of the one before.
fn page_through(store: &Store, reverse: bool, page_len: usize) -> Vec<usize> {
    let start = Query::new(ScoreRange::new(2.0..8.0).unwrap()).limit(page_len);
    let start = if reverse { start.rev() } else { start };
    let mut found = Vec::new();
    let mut page = store.zrange_by("k", start);
    while let Some((member, score)) = page.last() {
        found.extend(page.iter().map(|(member, _)| number(member)));
        page = store.zrange_by("k", start.after(score, member).unwrap());
    }
    found
}

#[test]
fn ordered_paging_neither_skips_nor_repeats_a_member_that_stays_put() {
    watchdog(|| {
        const LEN: usize = 2000;
        // Even members stay put, in runs of equal scores. Odd ones come, go and move between them.
        let score = |number: usize| (number * 10 / LEN) as f64;
        let store = Store::new();
        store.zadd_multiple("k", (0..LEN).map(|number| (name(number), score(number)))).unwrap();
        let write = |_| {
            let odd = name(fastrand::usize(..LEN) | 1);
            if fastrand::bool() {
                store.zrem("k", odd);
            } else {
                store.zadd("k", odd, score(fastrand::usize(..LEN))).unwrap();
            }
        };
        beside(3, write, || {
            for round in 0..scaled(120) {
                let reverse = round % 2 == 1;
                let mut found = page_through(&store, reverse, [1, 10, 64][round % 3]);
                found.retain(|number| number % 2 == 0);
                if reverse {
                    found.reverse();
                }
                assert_eq!(found, Vec::from_iter((LEN / 10 * 2..LEN / 10 * 8).step_by(2)));
            }
        });
    });
}
