//! Boards under many threads.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use zstore::{Error, Leaderboard, MAX_POINTS, Store, Submission};

use crate::LARGE;
use crate::model::{Model, ids};
use crate::support::threads::{beside, in_parallel, inject_yields, scaled, watchdog};

const THREADS: usize = 4;

fn board(store: &Store) -> Leaderboard<u64> {
    Leaderboard::new(store, "board")
}

/// Each thread moves its own players among a few points, and notes when each move began and ended.
fn race(players_each: u64, base: i64) {
    let (store, clock) = (Store::new(), AtomicU64::new(0));
    let play = |thread: usize| {
        inject_yields(50);
        let (board, mut rng) = (board(&store), fastrand::Rng::with_seed(thread as u64));
        let mut moves = vec![(0, 0, 0); players_each as usize];
        for turn in 0..players_each + scaled(4000) as u64 {
            let index = if turn < players_each { turn } else { rng.u64(..players_each) };
            let (points, began) = (base - rng.i64(0..3), clock.fetch_add(1, SeqCst));
            assert_eq!(board.set(&(thread as u64 * players_each + index), points), Ok(points));
            if moves[index as usize].0 != points {
                moves[index as usize] = (points, began, clock.fetch_add(1, SeqCst));
            }
        }
        moves
    };
    // A copy is a new set, whose marks have to be scanned again beside the writers.
    let disturb = |_| {
        store.zincr("board", "guest", 1.0).unwrap();
        store.zrem("board", "guest");
        if fastrand::u32(..300) == 0 {
            _ = store.transaction(["board", "copy"], |tx| tx.copy("board", "copy").and(tx.rename("copy", "board")));
        }
    };
    let moves = beside(1, disturb, || in_parallel(THREADS, play)).concat();

    let entries = board(&store).top(usize::MAX);
    assert_eq!(entries.len(), moves.len());
    for tie in entries.chunk_by(|a, b| a.points == b.points) {
        let mut latest_start = 0;
        for entry in tie {
            let (points, began, ended) = moves[entry.id as usize];
            assert_eq!(entry.points, points);
            assert!(ended > latest_start, "{entry:?} is behind a player who came later");
            latest_start = latest_start.max(began);
        }
    }
}

#[test]
fn the_earlier_of_two_submissions_wins_the_tie() {
    watchdog(|| {
        for base in [-1, 1 << 33, MAX_POINTS] {
            [5, LARGE / 3].into_iter().for_each(|players_each| race(players_each, base));
        }
    });
}

#[test]
fn no_addition_is_lost() {
    watchdog(|| {
        for (players, start) in [(3, 0), (LARGE, 0), (3, MAX_POINTS / 2)] {
            let (store, rounds) = (Store::new(), scaled(3000));
            (0..players).for_each(|id| _ = board(&store).set(&id, start).unwrap());
            in_parallel(THREADS, |_| {
                inject_yields(50);
                (0..rounds).for_each(|_| (0..3).for_each(|id| _ = board(&store).add(&id, 1).unwrap()));
            });
            assert!((0..3).all(|id| board(&store).points(&id) == Some(start + (THREADS * rounds) as i64)));
        }
    });
}

#[test]
fn a_cap_is_never_passed_and_ends_with_the_best() {
    watchdog(|| {
        let (store, count) = (Store::new(), scaled(3000) as u64);
        let mut model = Model { cap: Some(150), ..Model::default() };
        let board = model.board(&store, "board");
        let points = |id: u64| (id * 7919 % 100_003) as i64;
        let submit = |thread| (0..count).map(move |n| n * THREADS as u64 + thread as u64);
        beside(
            1,
            |_| assert!(board.len() <= 150),
            || {
                in_parallel(THREADS, |thread| {
                    submit(thread).for_each(|id| _ = board.keep_best(&id, points(id)).unwrap())
                })
            },
        );
        (0..THREADS).flat_map(submit).for_each(|id| _ = model.submit(id, Submission::Set(points(id))));
        assert!(board.top(usize::MAX).iter().map(|entry| entry.points).eq(model.players.iter().map(|player| player.1)));
    });
}

/// Players 0 and 1 swap the top and the bottom in transactions, 2 comes and goes with 0 at the top, and the rest tie.
#[test]
fn each_read_is_of_one_instant() {
    watchdog(|| {
        for players in [10, LARGE] {
            let store = Store::new();
            let board = board(&store);
            let swap = |up: u64| {
                store.transaction(["board"], |tx| {
                    board.submit_in(tx, &up, Submission::Set(9))?;
                    board.submit_in(tx, &(1 - up), Submission::Set(1))?;
                    if up == 0 {
                        board.submit_in(tx, &2, Submission::Set(7)).map(drop)?
                    } else {
                        _ = tx.zrem("board", "2")
                    }
                    Ok::<_, Error>(())
                })
            };
            (3..players).for_each(|id| _ = board.set(&id, 5).unwrap());
            swap(0).unwrap();
            let last = players as usize - 1;
            let read = |_| {
                inject_yields(5);
                for _ in 0..scaled(1500) {
                    let friends = board.friends([0, 1, 2]);
                    let seen: Vec<_> = friends.iter().map(|it| (it.id, it.points, it.rank, it.shared_rank)).collect();
                    let states = [
                        &[(0, 9, 0, 0), (2, 7, 1, 1), (1, 1, last, last)][..],
                        &[(1, 9, 0, 0), (0, 1, last - 1, last - 1)],
                    ];
                    assert!(states.contains(&&seen[..]), "{seen:?}");
                    assert!([Some(0), Some(last - 1)].contains(&board.shared_rank(&0)));
                    let around = ids(&board.around(&0, 1));
                    assert!(around == [0, 2] || around == [players - 1, 0], "{around:?}");
                }
            };
            beside(1, |_| [1, 0].into_iter().for_each(|up| swap(up).unwrap()), || in_parallel(3, read));
        }
    });
}

#[test]
fn reads_go_on_while_the_key_is_reserved() {
    watchdog(|| {
        for players in [10, LARGE] {
            let store = Store::new();
            let board = board(&store);
            (0..players).for_each(|id| _ = board.set(&id, 5).unwrap());
            let read = |_| {
                assert_eq!((board.shared_rank(&3), board.percentile(&3)), (Some(0), Some(100.0)));
                assert_eq!(
                    [board.around(&1, 1), board.friends([2, 0, 1]), board.page(None, 3).entries],
                    [(); 3].map(|()| board.top(3))
                );
            };
            store.transaction(["board"], |tx| tx.zadd("board", "0", 0.0).map(|_| in_parallel(1, read))).unwrap();
        }
    });
}

#[test]
fn exports_and_pages_miss_nobody_beside_writers() {
    watchdog(|| {
        let store = Store::new();
        let board = board(&store);
        (0..2 * LARGE).for_each(|id| _ = board.set(&id, (id % 5) as i64).unwrap());
        // Even ids stay as they are, odd ones move, and guests come and go.
        let write = |_| {
            let id = 2 * fastrand::u64(..LARGE) + 1;
            board.set(&id, fastrand::i64(0..5)).unwrap();
            _ = board.remove(&(id + 2 * LARGE)) || board.add(&(id + 2 * LARGE), 2).is_ok();
        };
        let still = |ids: Vec<u64>| ids.into_iter().filter(|id| id % 2 == 0).collect::<Vec<_>>();
        let expected = still(ids(&board.top(usize::MAX)));
        beside(2, write, || {
            for _ in 0..scaled(10) {
                let mut exported: Vec<_> = board.export().map(|(id, _)| id).filter(|&id| id < 2 * LARGE).collect();
                exported.sort_unstable();
                assert!(exported.into_iter().eq(0..2 * LARGE));

                let pages = std::iter::successors(Some(board.page(None, 97)), |page| {
                    page.next.as_ref().map(|next| board.page(Some(next), 97))
                });
                assert_eq!(still(pages.flatten().map(|entry| entry.id).collect()), expected);
            }
        });
    });
}

#[test]
fn snapshots_of_several_keys_share_one_instant() {
    watchdog(|| {
        let store = Store::new();
        crate::support::fill(&store, "large", 0..LARGE as usize);
        let transfer = |_| {
            let moved = store
                .transaction(["large", "small"], |tx| tx.zincr("large", "m", -1.0).and(tx.zincr("small", "m", 1.0)));
            moved.unwrap();
        };
        beside(2, transfer, || {
            for _ in 0..scaled(300) {
                let sets = store.snapshot_multiple(["small", "none", "large", "small"]);
                let [small, none, large, again] = [0, 1, 2, 3].map(|at| sets[at].zscore("m").unwrap_or(0.0));
                assert_eq!((small + large, none, again), (0.0, 0.0, small));
            }
        });
    });
}
