//! `snapshot_all` walks the keys while writers set aside what it has yet to find.

use crate::mirror::Mirror;
use crate::model::{Model, calls};
use crate::scene::{SECOND, Scene, high, low, one_packed_member, two_members};

fn capture(scene: &Scene) -> Mirror {
    Mirror::of(scene.snapshot_all())
}

fn expiring(scene: &Scene) {
    one_packed_member(scene);
    scene.expire("k", SECOND);
}

#[test]
fn against_a_tree_that_moves_on() {
    Model::new(two_members)
        .thread(calls![s => s.zincr("k", "a", 10.0), s.catch_up("k")])
        .thread(calls![s => capture(s)])
        .check();
}

#[test]
fn against_a_rename_to_a_key_that_it_has_passed() {
    Model::new(|s| s.fill(high(0), &["a"]))
        .thread(calls![s => s.rename(high(0), low(0))])
        .thread(calls![s => capture(s)])
        .check();
}

#[test]
fn against_a_key_that_goes_and_comes() {
    Model::new(one_packed_member)
        .thread(calls![s => s.zadd("new", "a", 1.0), s.del("k"), s.zadd("k", "b", 2.0)])
        .thread(calls![s => capture(s)])
        .check();
}

#[test]
fn against_a_flushing_transaction() {
    Model::new(one_packed_member)
        .thread(calls![s => s.flushing_transaction(["k"], |t| (t.flushall(), t.zadd("k", "b", 2.0)).1)])
        .thread(calls![s => capture(s)])
        .check();
}

#[test]
fn against_persist() {
    Model::new(expiring)
        .thread(calls![s => s.persist("k")])
        .thread(calls![s => s.clock.advance(SECOND)])
        .thread(calls![s => s.snapshot_all().len()])
        .check();
}

#[test]
fn against_persist_in_a_transaction() {
    Model::new(expiring)
        .thread(calls![s => s.transaction(["k"], |t| Ok::<_, ()>(t.persist("k")))])
        .thread(calls![s => s.clock.advance(SECOND), s.snapshot_all().len()])
        .check();
}
