//! Random submissions, with every read compared with the model.

use fastrand::Rng;
use zstore::leaderboard::Bookmark;
use zstore::{Error, Leaderboard, MAX_POINTS, Store, Submission};

use crate::LARGE;
use crate::model::Model;

/// The live board and its snapshot have the same reads, and no trait in common.
macro_rules! check_reads {
    ($board:expr, $model:expr, $players:expr, $rng:expr) => {{
        let (board, all) = ($board, $model.entries());
        let part = |from: usize, count| all.iter().skip(from).take(count).copied().collect::<Vec<_>>();
        let (id, count, from) = ($rng.u64(..$players), $rng.usize(..12), $rng.usize(..all.len() + 3));
        let entry = all.iter().find(|entry| entry.id == id).copied();
        assert_eq!((board.len(), board.is_empty()), (all.len(), all.is_empty()));
        assert_eq!(board.top(usize::MAX), all);
        assert_eq!(board.top(count), part(0, count));
        assert_eq!(board.range(from, count), part(from, count));
        assert_eq!(board.entry(&id), entry);
        assert_eq!(board.points(&id), entry.map(|entry| entry.points));
        assert_eq!(board.rank(&id), entry.map(|entry| entry.rank));
        assert_eq!(board.shared_rank(&id), entry.map(|entry| entry.shared_rank));
        let share = |better: usize| 100.0 * (all.len() - better) as f64 / all.len() as f64;
        assert_eq!(board.percentile(&id), entry.map(|entry| share(entry.shared_rank)));
        let near = all.iter().filter(|other| entry.is_some_and(|entry| entry.rank.abs_diff(other.rank) <= count));
        assert_eq!(board.around(&id, count), near.copied().collect::<Vec<_>>());
        let friends: Vec<_> = (0..count).map(|_| $rng.u64(..$players + 2)).collect();
        let found: Vec<_> = all.iter().filter(|entry| friends.contains(&entry.id)).copied().collect();
        assert_eq!(board.friends(&friends), found);

        let size = 1 + $rng.usize(all.len() / 8..=all.len());
        let (mut page, mut seen) = (board.page(None, size), 0);
        while let Some(next) = page.next.take() {
            assert_eq!(page.entries, part(seen, size));
            seen += size;
            page = board.page(Bookmark::from_bytes(&next.to_bytes()).as_ref(), size);
            assert!(!page.is_empty());
        }
        assert_eq!(page.entries, all[seen..]);
    }};
}

fn check(board: &Leaderboard<u64>, model: &Model, players: u64, rng: &mut Rng) {
    check_reads!(board, model, players, rng);
    check_reads!(board.snapshot(), model, players, rng);
    assert!(board.snapshot().into_iter().eq(model.entries()));
    let (mut exported, mut expected): (Vec<_>, _) = (board.export().collect(), model.players.clone());
    exported.sort_unstable();
    expected.sort_unstable();
    assert_eq!(exported, expected);
}

/// Points cluster around `centres`, so that most players tie.
fn play(seed: u64, players: u64, cap: Option<usize>, centres: &[i64]) {
    let (store, rng) = (Store::new(), &mut Rng::with_seed(seed));
    let mut model = Model { lowest_first: seed % 2 == 1, cap, ..Model::default() };
    let steps = 3000 + 8 * players;
    for step in 0..steps {
        // A handle has no memory, so a new one must do as well as an old one.
        let (board, id) = (model.board(&store, "board"), rng.u64(..players));
        let points = centres[rng.usize(..centres.len())] + rng.i64(-2..=2);
        let submission = match rng.u32(..7) {
            0..3 => Submission::Set(points),
            3..5 => Submission::Add(rng.i64(-2..=2)),
            _ => Submission::KeepBest(points),
        };
        match rng.u32(..20) {
            0 => assert_eq!(board.remove(&id), model.remove(id)),
            1 => {
                let submitted = store.transaction([board.key()], |tx| {
                    let others = [id + 1, id + 2].map(|other| board.submit_in(tx, &(other % players), submission).ok());
                    Ok::<_, Error>((others, board.submit_in(tx, &id, submission).ok()))
                });
                let others = [id + 1, id + 2].map(|other| model.submit(other % players, submission));
                assert_eq!(submitted, Ok((others, model.submit(id, submission))));
            }
            _ => assert_eq!(board.submit(&id, submission), model.submit(id, submission).ok_or(Error::PointsOutOfRange)),
        }
        if step % (steps / 40) == 0 {
            check(&board, &model, players, rng);
        }
        if step == steps / 2 {
            // As a restart does, this leaves the scores and nothing else.
            store.zload("board", &store.zrange("board", 0, -1), None).unwrap();
        }
    }
    check(&model.board(&store, "board"), &model, players, rng);
}

fn play_sizes(cap: impl Fn(u64) -> Option<usize>, centres: &[i64]) {
    for (seed, players) in (0..).zip([3, 3, 40, 40, 300, 300, LARGE, LARGE]) {
        play(seed, players, cap(players), centres);
    }
}

#[test]
fn heavy_ties_on_both_sides_of_zero() {
    play_sizes(|_| None, &[0]);
}

#[test]
fn points_of_every_size_on_one_board() {
    play_sizes(|_| None, &[0, -1000, 1 << 20, -(1 << 32), 1 << 36, 1 << 39]);
}

#[test]
fn points_at_the_limits_where_fractions_run_out() {
    play_sizes(|_| None, &[MAX_POINTS, -MAX_POINTS]);
}

#[test]
fn a_cap_keeps_the_best() {
    play_sizes(|players| Some(players as usize * 3 / 4), &[0, 7]);
    play(0, 5, Some(0), &[0]);
    play(1, 5, Some(1), &[MAX_POINTS]);
}
