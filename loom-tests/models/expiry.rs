//! A deadline that passes while others work on the key. Once reported gone, a key stays gone.

use loom_shim::Reclaimer;

use crate::model::{Model, calls};
use crate::scene::{SECOND, Scene, low, one_packed_member};

fn expiring(scene: &Scene) {
    one_packed_member(scene);
    scene.expire("k", SECOND);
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
    Model::new(|s| {
        s.pack_up_to(8);
        s.fill(low(0), &["a"]);
        s.fill(low(1), &["a"]);
        s.expire(low(0), SECOND);
        s.clock.advance(SECOND);
    })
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
