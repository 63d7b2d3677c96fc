//! A deadline that passes while others work on the key. Once reported gone, a key stays gone.

use std::time::UNIX_EPOCH;

use loom_shim::Reclaimer;

use crate::model::{Model, calls};
use crate::scene::{SECOND, Scene, low, one_packed_member};

fn expiring(scene: &Scene) {
    one_packed_member(scene);
    scene.expire("k", SECOND);
}

fn one_expired_and_one_lasting(scene: &Scene) {
    scene.pack_up_to(8);
    scene.fill(low(0), &["a"]);
    scene.fill(low(1), &["a"]);
    scene.expire(low(0), SECOND);
    scene.clock.advance(SECOND);
}

#[test]
fn against_persist() {
    Model::new(expiring)
        .thread(calls![s => s.persist("k")])
        .thread(calls![s => s.clock.advance(SECOND), s.exists("k"), s.exists("k")])
        .preemptions(3)
        .check();
}

#[test]
fn against_persist_in_a_transaction() {
    Model::new(expiring)
        .thread(calls![s => s.transaction(["k"], |t| Ok::<_, ()>(t.persist("k")))])
        .thread(calls![s => s.clock.advance(SECOND), s.exists("k"), s.exists("k")])
        .check();
}

#[test]
fn against_a_write() {
    Model::new(expiring)
        .thread(calls![s => s.zadd("k", "b", 2.0)])
        .thread(calls![s => s.clock.advance(SECOND), s.zcard("k")])
        .check();
}

/// DBSIZE sweeps each shard whose earliest deadline has passed.
#[test]
fn a_sweep_loses_no_new_deadline() {
    Model::new(one_expired_and_one_lasting)
        .thread(calls![s => s.expire(low(1), SECOND)])
        .thread(calls![s => s.dbsize()])
        .reclaimer(Reclaimer::Batching)
        .finally(|s| {
            s.clock.advance(SECOND);
            assert_eq!(s.dbsize(), 0, "an expired key was not swept");
        })
        .preemptions(3)
        .check();
}

/// Counts the keys without sweeping, so only the janitor can have removed them.
fn check_all_are_swept(scene: &Scene) {
    scene.clock.advance(10 * SECOND);
    scene.leave_idle();
    assert_eq!(scene.stats().keys, 0, "the janitor lost a deadline");
}

#[test]
fn the_janitor_loses_no_new_deadline() {
    Model::new(one_expired_and_one_lasting)
        .thread(calls![s => s.expire(low(1), SECOND)])
        .thread(calls![s => s.run_janitor()])
        .reclaimer(Reclaimer::Batching)
        .finally(check_all_are_swept)
        .check();
}

#[test]
fn the_janitor_follows_a_deadline_that_is_put_off() {
    Model::new(expiring)
        .thread(calls![s => s.expire_at("k", UNIX_EPOCH + 5 * SECOND)])
        .thread(calls![s => s.clock.advance(SECOND), s.run_janitor()])
        .finally(check_all_are_swept)
        .check();
}

#[test]
fn the_janitor_comes_back_to_a_reserved_key() {
    Model::new(expiring)
        .thread(calls![s => s.transaction(["k"], |t| Ok::<_, ()>(t.exists("k")))])
        .thread(calls![s => s.clock.advance(SECOND), s.run_janitor()])
        .finally(check_all_are_swept)
        .check();
}
