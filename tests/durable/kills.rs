//! What survives `kill -9`: all that had returned, all that a read had shown, and nothing by halves.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use zstore::{ManualClock, Members, Store};

use crate::folder::content;
use crate::killer::{Board, Child, Workload, kill_repeatedly};
use crate::support::command::{Bytes, Command, KeyCommand, Step};
use crate::support::generator::{Generator, Profile};
use crate::support::mirror::Mirror;
use crate::support::{driver, name, number, time};

fn scores(content: &Mirror, key: &str) -> Vec<(Vec<u8>, f64)> {
    let set = content.0.get(key.as_bytes()).into_iter().flat_map(|set| &set.scores);
    set.map(|(member, &score)| (member.to_vec(), score)).collect()
}

fn score(content: &Mirror, key: &str, member: &str) -> u64 {
    let found = content.0.get(key.as_bytes()).and_then(|set| set.scores.get(member.as_bytes()));
    found.map_or(0, |&score| score as u64)
}

/// Each thread has keys of its own and runs every kind of command on them, so that its outcome can be worked out.
mod every_command {
    use super::*;

    pub const WORKLOAD: Workload = Workload { threads: 3, work, check, is_mapped: true };

    /// Only the first thread moves the clock, and only its keys live short enough to notice.
    fn steps(board: &Board, thread: usize) -> impl Iterator<Item = Step> {
        let (members, batch) = [(120, 60), (30, 8), (1500, 900)][thread];
        let profile =
            Profile { keys: 4, members, batch, scores: 20, long_members: true, extra_writes: 40, atomic_only: false };
        let mut generator = Generator::new(board.seed.load(SeqCst) * 8 + thread as u64, profile);
        generator.keys = generator.keys.iter().map(|key| Bytes::new([&[thread as u8], &key[..]].concat())).collect();
        generator.now = board.start_time() * if thread == 0 { 1 } else { 2 };
        let is_own = move |command: &Command| match command {
            Command::Key(_, KeyCommand::Expire(_)) => thread == 0,
            _ => !command.keys().is_empty(),
        };
        std::iter::repeat_with(move || generator.step()).filter(move |step| match step {
            Step::Command(command) => is_own(command),
            Step::Transaction(commands, _) => commands.iter().all(is_own),
            Step::AdvanceClock(_) => thread == 0,
            Step::BlockingPop(..) | Step::SnapshotAll => true,
        })
    }

    fn work(child: &Child<'_>, thread: usize) {
        let mut steps = steps(child.board, thread);
        child.repeat(thread, |_| drop(driver::step(child.store, child.clock, &steps.next().unwrap())));
    }

    fn check(board: &Board, before: &Mirror, after: &Mirror) {
        for thread in 0..WORKLOAD.threads {
            let own = |all: &Mirror| {
                Mirror(all.0.clone().into_iter().filter(|(key, _)| usize::from(key[0]) == thread).collect())
            };
            let clock = ManualClock::new(time(board.start_time()));
            let (store, mut steps) = (Store::with_clock(clock.clone()), steps(board, thread));
            for (key, set) in own(before).0 {
                let members: Members = set.scores.iter().map(|(member, &score)| (member, score)).collect();
                store.zload(key, &members, set.deadline).unwrap();
            }
            let returned = board.returned[thread].load(SeqCst) as usize;
            // The step that was under way may have taken effect.
            let is_right = [returned, 1].into_iter().any(|count| {
                steps.by_ref().take(count).for_each(|step| drop(driver::step(&store, &clock, &step)));
                own(after).without_expired(clock.now()) == content(&store)
            });
            assert!(is_right, "thread {thread} is not where {returned} steps, or one more, leave it");
        }
    }
}

/// Threads race for the same keys, while one notes what its reads show.
mod shared_keys {
    use super::*;

    pub const WORKLOAD: Workload = Workload { threads: 6, work, check, is_mapped: true };
    const LARGE: usize = 1500;

    fn work(&Child { store, clock, board }: &Child<'_>, thread: usize) {
        let long = "x".repeat(40_000);
        Child { store, clock, board }.repeat(thread, |step| match thread {
            0 | 1 => _ = store.zincr("count", "all", 1.0).unwrap(),
            2 => {
                let both = store.transaction(["count", "twin"], |tx| {
                    tx.zincr("count", "all", 1.0)?;
                    tx.zincr("count", "pairs", 1.0)?;
                    tx.zincr("twin", "pairs", 1.0)
                });
                both.unwrap();
            }
            3 => {
                let next = store.zscore("large", &long).unwrap_or(0.0) + 1.0;
                let members = (0..LARGE).map(name).chain([long.clone()]);
                store.zadd_multiple("large", members.map(|member| (member, next))).unwrap();
            }
            4 if step % 2 == 1 => _ = store.copy("count", "spare"),
            4 => _ = store.rename("spare", "copy"),
            _ => {
                for (note, (key, member)) in [("count", "all"), ("twin", "pairs"), ("large", &long)].iter().enumerate()
                {
                    board.notes[note].store(store.zscore(key, member).unwrap_or(0.0) as u64, SeqCst);
                }
                thread::yield_now();
            }
        });
    }

    fn check(board: &Board, before: &Mirror, after: &Mirror) {
        let counts = [("count", "all", 0..3), ("twin", "pairs", 2..3), ("large", &name(0), 3..4)];
        for (note, (key, member, threads)) in counts.into_iter().enumerate() {
            let returned: u64 = board.returned[threads.clone()].iter().map(|count| count.load(SeqCst)).sum();
            let (least, found) = (score(before, key, member) + returned, score(after, key, member));
            assert!((least..=least + threads.len() as u64).contains(&found), "{key} has {found}, not {least}");
            assert!(found >= board.notes[note].load(SeqCst), "a read had shown more of {key}");
        }
        assert_eq!(score(after, "count", "pairs"), score(after, "twin", "pairs"), "half a transaction");
        let large = scores(after, "large");
        assert!([0, LARGE + 1].contains(&large.len()) && large.iter().all(|pair| pair.1 == large[0].1), "half a write");
        for copy in ["spare", "copy"] {
            assert!(score(after, copy, "all") <= score(after, "count", "all"), "a copy is ahead of its source");
        }
    }
}

/// Writers add rising numbers beside flushes, so each must be left with an unbroken run that starts at the last flush.
mod flushes {
    use super::*;

    pub const WORKLOAD: Workload = Workload { threads: WRITERS + 1, work, check, is_mapped: true };
    const WRITERS: usize = 3;

    fn key(board: &Board, what: impl std::fmt::Display) -> String {
        format!("{}:{what}", board.seed.load(SeqCst))
    }

    fn work(child: &Child<'_>, thread: usize) {
        let (Child { store, board, .. }, own) = (child, key(child.board, thread));
        if thread < WRITERS {
            return child.repeat(thread, |step| _ = store.zadd(&own, name(step as usize), 0.0).unwrap());
        }
        child.repeat(thread, |step| {
            thread::sleep(Duration::from_millis(1));
            let returned = (0..WRITERS).map(|writer| (name(writer), board.returned[writer].load(SeqCst) as f64));
            let marks: Vec<_> = returned.chain([("flushes".into(), step as f64)]).collect();
            let flush = store.flushing_transaction([&own], |tx| {
                tx.flushall();
                tx.zadd_multiple(&own, marks.clone())
            });
            flush.unwrap();
            (0..WRITERS).for_each(|writer| board.notes[writer].store(board.returned[writer].load(SeqCst), SeqCst));
            board.notes[WRITERS].store(step, SeqCst);
        });
    }

    fn check(board: &Board, before: &Mirror, after: &Mirror) {
        let (marks, returned) = (key(board, WRITERS), |thread: usize| board.returned[thread].load(SeqCst));
        let flushes = score(after, &marks, "flushes");
        assert!((returned(WRITERS)..=returned(WRITERS) + 1).contains(&flushes));
        for (key, set) in &before.0 {
            assert!(after.0.get(key) == (flushes == 0).then_some(set), "{key:?} after {flushes} flushes");
        }
        for writer in 0..WRITERS {
            let run: Vec<_> = scores(after, &key(board, writer)).iter().map(|pair| number(&pair.0) as u64).collect();
            assert!(run.windows(2).all(|pair| pair[0] + 1 == pair[1]), "a gap");
            assert!(run.first().is_none_or(|&first| first > score(after, &marks, &name(writer))), "not flushed");
            assert!(run.last().is_none_or(|&last| (returned(writer)..=returned(writer) + 1).contains(&last)));
            // Once the last flush had returned, only the write under way could still come before it.
            let first_kept = if flushes == 0 { 1 } else { board.notes[writer].load(SeqCst) + 2 };
            if flushes == board.notes[WRITERS].load(SeqCst) && first_kept <= returned(writer) {
                assert!(run.contains(&first_kept), "a write after the last flush is lost");
            }
        }
    }
}

#[test]
fn every_kind_of_command_survives_kills() {
    kill_repeatedly(&every_command::WORKLOAD);
}

#[test]
fn every_kind_of_command_survives_kills_unmapped() {
    kill_repeatedly(&Workload { is_mapped: false, ..every_command::WORKLOAD });
}

#[test]
fn racing_writes_and_what_reads_showed_survive_kills() {
    kill_repeatedly(&shared_keys::WORKLOAD);
}

#[test]
fn racing_writes_and_what_reads_showed_survive_kills_unmapped() {
    kill_repeatedly(&Workload { is_mapped: false, ..shared_keys::WORKLOAD });
}

#[test]
fn flushes_among_writers_survive_kills() {
    kill_repeatedly(&flushes::WORKLOAD);
}

#[test]
fn flushes_among_writers_survive_kills_unmapped() {
    kill_repeatedly(&Workload { is_mapped: false, ..flushes::WORKLOAD });
}
