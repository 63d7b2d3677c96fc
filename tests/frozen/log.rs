//! Frozen threads beside a subscriber, whose replay must give the store after each trial.

use crate::commands::{LOCK_FREE_WRITES, commands};
use crate::each_against_all_lock_free_commands;
use crate::scenes::{self, FOLLOWED_SCENES, KEY};
use crate::stepped::{Stepped, note_progress, supervised};
use crate::trial::{Trial, Writers};

#[test]
fn a_frozen_logged_write_holds_up_nobody() {
    each_against_all_lock_free_commands(FOLLOWED_SCENES, LOCK_FREE_WRITES, Writers::NeverWait);
}

#[test]
fn a_frozen_subscriber_holds_up_nobody() {
    let victims = commands![s => drop(s.replay()), s.follow(), drop(s.subscribe())];
    each_against_all_lock_free_commands(&[scenes::FULL_SEGMENT], victims, Writers::NeverWait);
}

#[test]
fn a_frozen_creation_comes_after_a_key_that_came_and_went() {
    let victims = commands![s => s.zadd(KEY, "a", 1.0)];
    let runners = commands![s => s.zadd(KEY, "b", 2.0), s.del(KEY)];
    supervised(|| Trial { setup: scenes::FOLLOWED_MISSING, victims, runners, writers: Writers::NeverWait }.run());
}

/// COPY puts the same head back, so the write can win with a record that lies before the copy's.
#[test]
fn a_copy_does_not_gain_the_member_of_a_frozen_write() {
    let (victims, runners) = (commands![s => s.zadd(KEY, "new", 0.5)], commands![s => s.copy(KEY, "other")]);
    supervised(|| Trial { setup: scenes::FULL_SEGMENT, victims, runners, writers: Writers::NeverWait }.run());
}

#[test]
fn a_write_frozen_in_a_flushed_generation_is_not_replayed() {
    let victims = commands![s => s.zadd(KEY, "new", 0.5)];
    let runners = commands![s => s.flushall(), s.zadd(KEY, "b", 2.0)];
    supervised(|| Trial { setup: scenes::FOLLOWED_INDEXED, victims, runners, writers: Writers::NeverWait }.run());
}

/// The first write spoils an attempt at a cut, which then closes the gate, and may be frozen before it opens it.
#[test]
fn writers_pass_the_gate_of_a_frozen_cut() {
    let subscribe = commands![s => s.follow()][0];
    supervised(|| {
        for steps in 0.. {
            note_progress(format!("writes beside a cut that is frozen after {steps} steps"));
            let scene = scenes::ONE_PACKED.build();
            let mut cut = Stepped::start(&scene, subscribe, steps);
            if !cut.is_frozen() {
                return assert!(steps > 0);
            }
            for _ in 0..4 {
                scene.zincr(KEY, "a", 1.0).unwrap();
                cut.advance(4);
            }
            cut.finish();
            scene.check_replay();
        }
    });
}
