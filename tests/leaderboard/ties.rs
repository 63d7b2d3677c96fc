//! Ties at the edges: few fractions, and other commands on the same key.

use std::time::Duration;

use zstore::{Error, Leaderboard, MAX_POINTS, Sources, Store, Submission};

use crate::LARGE;
use crate::model::{Model, ids};

/// Tickets at 2^40 points.
const ROOM: u64 = 2048;

fn both_ways(test: impl Fn(&Store, Leaderboard<u64>, i64)) {
    for (lowest_first, points) in [(false, MAX_POINTS), (false, -MAX_POINTS), (true, MAX_POINTS), (true, -MAX_POINTS)] {
        let store = Store::new();
        test(&store, Model { lowest_first, ..Model::default() }.board(&store, "board"), points);
    }
}

/// A board with `LARGE` players far below any that a test adds.
fn large_board(store: &Store, key: &str) -> Leaderboard<u64> {
    let board = Leaderboard::new(store, key);
    (0..LARGE).for_each(|n| _ = board.set(&(1_000_000 + n), -1000 - n as i64).unwrap());
    board
}

#[test]
fn a_nearly_full_tie_keeps_its_order_through_any_churn() {
    both_ways(|_, board, points| {
        let players = ROOM - 40;
        for id in (0..players).rev() {
            board.set(&id, points).unwrap();
        }
        for id in (players - 200..players).rev() {
            board.set(&id, 0).unwrap();
            board.set(&id, points).unwrap();
        }
        let top = board.top(usize::MAX);
        assert!(top.iter().all(|entry| (entry.points, entry.shared_rank) == (points, 0)));
        assert!(ids(&top).into_iter().eq((0..players - 200).rev().chain((players - 200..players).rev())));
    });
}

#[test]
fn more_ties_than_fractions_keep_their_points_and_stay_behind() {
    both_ways(|_, board, points| {
        for id in 0..ROOM + 50 {
            assert_eq!(board.set(&id, points), Ok(points));
        }
        let top = board.top(usize::MAX);
        assert!(top.iter().all(|entry| entry.points == points));
        assert!(ids(&top[..ROOM as usize - 1]).into_iter().eq(0..ROOM - 1));

        // Once there is room again, so is order.
        (0..100).for_each(|id| assert!(board.remove(&id)));
        [3, 1, 2].iter().for_each(|id| _ = board.set(id, points).unwrap());
        assert_eq!(ids(&board.range(board.len() - 3, 3)), [3, 1, 2]);
    });
}

#[test]
fn pages_survive_the_renumbering_of_a_tie() {
    both_ways(|store, board, points| {
        (0..30).for_each(|id| _ = board.set(&id, points).unwrap());
        (0..20).for_each(|id| assert!(board.remove(&id)));
        let first = board.page(None, 4);
        let before = store.zscore("board", "23");
        board.set(&99, points).unwrap();
        assert_ne!(store.zscore("board", "23"), before, "the tie was not renumbered");
        assert_eq!(ids(&first), [20, 21, 22, 23]);
        assert_eq!(ids(&board.page(first.next.as_ref(), 3)), [24, 25, 26]);

        // The bookmark does not follow its player to the back.
        let second = board.page(None, 4);
        board.remove(&23);
        board.set(&23, points).unwrap();
        assert_eq!(ids(&board.page(second.next.as_ref(), 3)), [24, 25, 26]);
    });
}

#[test]
fn pages_survive_the_renumbering_of_scores_that_other_commands_stored() {
    for fraction in [0.0, 0.25, -0.25] {
        both_ways(|store, board, points| {
            (100..150).for_each(|id| _ = board.set(&id, points).unwrap());
            (100..149).for_each(|id| assert!(board.remove(&id)));
            store.zadd_multiple("board", (0..10).map(|id| (id.to_string(), points as f64 + fraction))).unwrap();
            let (order, first) = (ids(&board.top(11)), board.page(None, 4));
            let before = store.zscore("board", "149");
            board.set(&99, points).unwrap();
            assert_ne!(store.zscore("board", "149"), before, "the tie was not renumbered");
            assert_eq!(ids(&board.page(first.next.as_ref(), 20)), [&order[4..], &[99]].concat());
        });
    }
}

#[test]
fn a_union_has_the_right_points_however_many_ties_came_before() {
    let (store, days) = (Store::new(), ["1", "2", "3", "4", "5", "6", "7"]);
    let points = MAX_POINTS / 8;
    for day in days {
        let board = large_board(&store, day);
        for turn in 0..5000 {
            board.remove(&(turn % 2));
            board.set(&(turn % 2), points).unwrap();
        }
    }
    store.zunionstore("week", &Sources::new(days)).unwrap();
    let week = Leaderboard::<u64>::new(&store, "week");
    assert_eq!([0, 1].map(|id| week.points(&id)), [Some(7 * points); 2]);
    week.set(&2, 7 * points).unwrap();
    assert_eq!((week.rank(&2), week.shared_rank(&2)), (Some(2), Some(0)));
}

#[test]
fn a_submission_goes_behind_players_that_other_commands_put_there() {
    let store = Store::new();
    let board = large_board(&store, "board");
    type Write<'a> = &'a dyn Fn(&str, f64);
    let writes: [Write<'_>; 6] = [
        &|id, score| _ = store.zadd("board", id, score).unwrap(),
        &|id, score| _ = store.zincr("board", id, score).unwrap(),
        &|id, score| _ = store.zadd_multiple("board", (0..600).map(|n| (format!("{id}{n:03}"), score))).unwrap(),
        &|id, score| _ = store.transaction(["board"], |tx| tx.zadd("board", id, score)).unwrap(),
        &|id, score| {
            store.rename("board", "away").unwrap();
            store.zadd("away", id, score).unwrap();
            store.rename("away", "board").unwrap();
        },
        &|id, score| {
            store.zadd("other", id, score).unwrap();
            store.zunionstore("board", &Sources::new(["board", "other"])).unwrap();
            store.del("other");
        },
    ];
    let mut points = 0;
    for write in writes {
        for fraction in [0.0, -1e-9, -0.3, 0.3] {
            points += 10;
            write(&points.to_string(), f64::from(points) + fraction);
            // Bytewise, these come first among equal scores. There are enough to outlast a scan for marks.
            for id in 0..8 {
                board.set(&(9_999_990 + id), points.into()).unwrap();
                let behind = board.around(&(9_999_990 + id), 1).pop().unwrap();
                assert!(behind.points < points.into(), "{behind:?} was there first");
            }
        }
    }
}

#[test]
fn ties_in_a_loaded_set_are_respected_before_and_after_its_scan() {
    let store = Store::new();
    let loaded = (0..10 * LARGE).map(|id| (id.to_string(), id as f64 - 1e-6)).collect();
    store.zload("board", &loaded, None).unwrap();
    let board = Leaderboard::<u64>::new(&store, "board");
    for id in (0..10 * LARGE).step_by(7) {
        board.set(&9_999_999, id as i64).unwrap();
        assert_eq!(board.rank(&9_999_999), board.rank(&id).map(|rank| rank + 1));
    }
}

#[test]
fn ties_outlast_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    for restart in 0..3 {
        let board = large_board(&Store::open(folder.path()).unwrap(), "board");
        (0..20).for_each(|n| _ = board.set(&(999 - 20 * restart - n), 5).unwrap());
        let tying = 20 * (restart + 1);
        assert!(ids(&board.top(tying as usize)).into_iter().eq((1000 - tying..1000).rev()));
    }
}

#[test]
fn a_submission_that_changes_nothing_is_no_write() {
    let store = Store::new();
    let board = Leaderboard::<u64>::new(&store, "board").capped(2);
    [1, 2].iter().for_each(|id| _ = board.set(id, 5).unwrap());
    let watch = store.watch("board");
    for (id, submission) in [(1, Submission::Add(0)), (1, Submission::KeepBest(4)), (3, Submission::Set(5))] {
        assert_eq!(board.submit(&id, submission), Ok(5));
    }
    for points in [MAX_POINTS, i64::MAX, i64::MIN] {
        assert_eq!(board.add(&1, points), Err(Error::PointsOutOfRange));
    }
    assert_eq!(board.set(&3, i64::MIN), Err(Error::PointsOutOfRange));
    assert_eq!(store.transaction(["board"], |tx| Ok::<_, Error>(tx.is_unchanged(&watch))), Ok(true));
}

#[test]
fn a_lower_cap_takes_hold_at_the_next_submission_and_the_deadline_stays() {
    let (store, clock) = crate::support::store_with_clock();
    let board = Leaderboard::<u64>::new(&store, "board");
    (0..10).for_each(|id| _ = board.set(&id, 5).unwrap());
    store.expire(board.key(), Duration::from_secs(60));
    board.clone().capped(3).add(&8, 1).unwrap();
    assert_eq!(ids(&board.top(10)), [8, 0, 1]);
    clock.advance(Duration::from_secs(61));
    assert!(board.is_empty());
}

/// Reading the order would give each of these players the whole number, since nobody else has it.
#[test]
fn a_large_board_takes_its_tickets_from_marks_even_beside_plain_writes() {
    let store = Store::new();
    let board = large_board(&store, "board");
    let has_fraction = |&points: &i64| {
        store.zincr("board", "guest", -1.0).unwrap();
        board.set(&1, points).unwrap();
        store.zscore("board", "1") != Some(points as f64)
    };
    assert!((100..200).filter(has_fraction).count() > 50);
}
