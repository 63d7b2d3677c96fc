//! Stops a thread at each atomic step of each command in turn, and shows that
//! the lock-free commands still complete on the same key, with right answers.
//!
//! Needs `RUSTFLAGS="--cfg zstore_tiny --cfg zstore_hooks"`, as in `scripts/test`.
#![cfg(zstore_hooks)]

mod commands;
#[cfg(target_os = "linux")]
mod durable;
mod log;
#[expect(dead_code, reason = "no trial waits for the feed")]
#[path = "../support/mirror.rs"]
mod mirror;
mod scenes;
mod stepped;
mod ties;
mod trial;

use std::time::{Duration, Instant};

use zstore::End;

use commands::{
    Command, LOCK_FREE_READS, LOCK_FREE_WRITES, ORDERED_READS, RESERVING_WRITES, TRANSACTIONS, UPKEEP, commands,
};
use scenes::{EVERY_SCENE, KEY, MAIN_SCENES, SECOND, Setup};
use stepped::{Stepped, note_progress, supervised};
use trial::{Trial, Writers};

fn each_against_all_lock_free_commands(setups: &[Setup], victims: &[Command], writers: Writers) {
    supervised(|| {
        for (&setup, &victim) in setups.iter().flat_map(|setup| victims.iter().map(move |victim| (setup, victim))) {
            for &read in LOCK_FREE_READS {
                Trial { setup, victims: &[victim], runners: &[read], writers: Writers::Absent }.run();
            }
            for &write in LOCK_FREE_WRITES.iter().filter(|_| writers != Writers::Absent) {
                Trial { setup, victims: &[victim], runners: &[write], writers }.run();
            }
        }
    });
}

#[test]
fn a_frozen_single_write_holds_up_nobody() {
    each_against_all_lock_free_commands(EVERY_SCENE, LOCK_FREE_WRITES, Writers::NeverWait);
}

#[test]
fn a_frozen_read_holds_up_nobody() {
    each_against_all_lock_free_commands(MAIN_SCENES, &[LOCK_FREE_READS, ORDERED_READS].concat(), Writers::NeverWait);
}

#[test]
fn frozen_watches_sweeps_and_flushes_hold_up_nobody() {
    each_against_all_lock_free_commands(MAIN_SCENES, UPKEEP, Writers::NeverWait);
}

#[test]
fn a_frozen_multi_member_write_holds_up_writers_only_while_it_reserves_the_key() {
    each_against_all_lock_free_commands(MAIN_SCENES, RESERVING_WRITES, Writers::WaitForReservation);
}

#[test]
fn a_frozen_transaction_holds_up_writers_only_while_it_reserves_the_key() {
    each_against_all_lock_free_commands(MAIN_SCENES, TRANSACTIONS, Writers::WaitForReservation);
}

#[test]
fn a_frozen_snapshot_all_or_save_holds_up_nobody() {
    let captures = commands![s =>
        s.snapshot_all().iter().map(|(_, set)| set.zrange(0, -1)).collect::<Vec<_>>(),
        zstore::rdb::save_to(s, std::io::sink(), |_| ()).unwrap().members,
    ];
    each_against_all_lock_free_commands(&[scenes::TREE_BEHIND], captures, Writers::NeverWait);
}

#[test]
fn a_frozen_snapshot_all_still_gives_one_instant() {
    let victims = commands![s => {
        let sets = s.snapshot_all().into_iter().map(|(key, set)| (key, set.zrange(0, -1)));
        sets.collect::<std::collections::BTreeMap<_, _>>()
    }];
    let runners =
        commands![s => s.zincr(KEY, "a", 10.0), s.del("x"), s.rename(KEY, "x"), s.zadd("new", "a", 1.0), s.del("y")];
    supervised(|| Trial { setup: scenes::SEVERAL_KEYS, victims, runners, writers: Writers::NeverWait }.run());
}

#[test]
fn two_frozen_writers_hold_up_nobody() {
    let runners = commands![s => s.zincr(KEY, "a", 1000.0)];
    let pairs = [
        (scenes::FULL_BUCKET, commands![s => s.zincr(KEY, "a", 10.0), s.zincr(KEY, "a", 100.0)]),
        (scenes::FULL_BUCKET, commands![s => s.zadd(KEY, "new", 0.0), s.zrem(KEY, "a")]),
        (scenes::ROOMY_BUCKET, commands![s => s.zadd(KEY, "new", 0.0), s.zrem(KEY, "a")]),
        (scenes::ONE_PACKED, commands![s => s.zrem(KEY, "a"), s.zadd(KEY, "new", 0.0)]),
    ];
    supervised(|| {
        for (setup, victims) in pairs {
            Trial { setup, victims, runners, writers: Writers::NeverWait }.run();
        }
    });
}

#[test]
fn a_frozen_persist_does_not_revive_a_key_seen_expired() {
    let victims = commands![s => s.persist(KEY), s.transaction([KEY], |t| Ok::<_, ()>(t.persist(KEY)))];
    let runners = commands![s => s.clock.advance(SECOND), s.exists(KEY)];
    supervised(|| {
        for victims in victims.chunks(1) {
            Trial { setup: scenes::EXPIRING, victims, runners, writers: Writers::Absent }.run();
        }
    });
}

#[test]
fn writers_outrun_a_frozen_holder_of_the_order_lock() {
    // Past the backlog at which writers pause for the holder.
    let runners = commands![s => (0..40).all(|_| s.zincr(KEY, "b", 1.0).is_ok())];
    let victims = commands![s => s.snapshot(KEY).zcard()];
    supervised(|| Trial { setup: scenes::TREE_BEHIND, victims, runners, writers: Writers::NeverWait }.run());
}

/// Read once for each member, a log that others keep extending would take exponential time.
#[test]
fn a_stalled_multi_member_write_reads_the_log_only_once() {
    const LATER_WRITES: usize = 1000;
    const MEMBERS: [&str; 8] = ["b", "c", "d", "e", "f", "g", "h", "i"];
    let victims = commands![s => s.zadd_multiple(KEY, MEMBERS.map(|name| (name, 9.0))), s.zrem_multiple(KEY, MEMBERS)];
    supervised(|| {
        for &victim in victims {
            for steps in 0..20 {
                note_progress(format!("{} stalled after {steps} steps", victim.source));
                let scene = scenes::FULL_BUCKET.build();
                let mut stalled = Stepped::start_pinned(&scene, victim, steps);
                (0..LATER_WRITES).for_each(|_| _ = scene.zincr(KEY, "a", 1.0));
                stalled.advance(3 * LATER_WRITES);
                assert!(!stalled.is_frozen(), "{} took too many steps", victim.source);
                stalled.finish();
            }
        }
    });
}

/// Writers that find a key reserved queue for a turn, which one of them may then never give up.
#[test]
fn a_writer_frozen_in_its_turn_does_not_hold_up_the_next() {
    let increment = commands![s => s.zincr(KEY, "a", 10.0)][0];
    let transaction = commands![s => s.transaction([KEY], |t| t.zincr(KEY, "a", 10.0))][0];
    let trial = |steps_while_reserved, steps_after| {
        note_progress(format!("writers stopped after {steps_while_reserved} steps, one after {steps_after} more"));
        let scene = scenes::ONE_PACKED.build();
        let mut reserver = Stepped::start(&scene, transaction, 0);
        while !scene.is_reserved(KEY) {
            reserver.advance(1);
        }
        let [mut first, second] = [(); 2].map(|()| Stepped::start_pinned(&scene, increment, steps_while_reserved));
        reserver.finish();
        first.advance(steps_after);
        second.finish();
        first.finish();
        assert_eq!(scene.zscore(KEY, "a"), Some(31.0));
    };
    supervised(|| (0..14).for_each(|steps| [1, 4, 8, 16].into_iter().for_each(|after| trial(steps, after))));
}

/// The deleted set cannot be freed while the reader is pinned, and the future must time out meanwhile.
#[test]
fn a_timeout_fires_while_a_frozen_reader_holds_up_freeing() {
    supervised(|| {
        note_progress("a future with a timeout, beside a pinned reader".into());
        let scene = scenes::FULL_BUCKET.build();
        let reader = Stepped::start_pinned(&scene, commands![s => s.zscore(KEY, "a")][0], 0);
        assert!(reader.is_frozen());
        scene.del(KEY);
        let pop = scene.bzmpop_async([KEY], End::Min, 1, Some(Duration::from_millis(200)));
        assert_eq!(pollster::block_on(pop), None);
        reader.finish();
    });
}

/// One trial makes so many writes over the limit on garbage that a pause for each would count as being stuck.
#[test]
fn writers_pause_once_for_a_frozen_pinned_thread() {
    const PATIENCE: Duration = Duration::from_millis(500);
    const MEMBER_BYTES: usize = 60_000;
    const WRITES: usize = 200;
    supervised(|| {
        note_progress("writers that make garbage beside a pinned reader".into());
        let scene = scenes::FULL_BUCKET.build();
        zstore::reclaim();
        let reader = Stepped::start_pinned(&scene, commands![s => s.zscore(KEY, "a")][0], 0);
        let start = Instant::now();
        for _ in 0..WRITES {
            scene.zadd("large", vec![0; MEMBER_BYTES], 1.0).unwrap();
            scene.del("large");
        }
        assert!(start.elapsed() >= PATIENCE, "the writer never paused");
        assert!(scene.stats().garbage_bytes >= WRITES * MEMBER_BYTES, "garbage was freed under a pin");
        assert_eq!(reader.finish(), "Some(1.0)");
        zstore::reclaim();
    });
}
