//! Transactions against readers, writers, each other and `snapshot_all`.

use std::collections::BTreeMap;

use zstore::{Result, Store};

use crate::model::{Model, calls};
use crate::scene::{Scene, high, low};

/// "x" is indexed and "y" is packed.
fn two_keys(scene: &Scene) {
    scene.fill("x", &["a"]);
    scene.pack_up_to(1);
    scene.fill("y", &["a"]);
}

fn transfer(store: &Store, from: &str, to: &str) -> Result<(f64, f64)> {
    store.transaction([from, to], |t| Ok((t.zincr(from, "a", -10.0)?, t.zincr(to, "a", 10.0)?)))
}

fn all_keys(store: &Store) -> Vec<String> {
    // They come in a random order, and every execution must take its steps in the same one.
    let keys: BTreeMap<_, _> = store.snapshot_all().into_iter().collect();
    keys.into_iter().map(|(key, set)| format!("{key:?} {:?}", set.zrange(0, -1))).collect()
}

#[test]
fn two_keys_against_readers() {
    Model::new(two_keys)
        .thread(calls![s => transfer(s, "x", "y")])
        .thread(calls![s => s.zscore("x", "a"), s.zscore("y", "a")])
        .thread(calls![s => s.zscore("y", "a"), s.zscore("x", "a")])
        .check();
}

#[test]
fn two_keys_against_a_writer() {
    Model::new(two_keys)
        .thread(calls![s => transfer(s, "x", "y")])
        .thread(calls![s => s.zincr("x", "a", 100.0)])
        .check();
}

#[test]
fn opposite_orders_do_not_deadlock() {
    Model::new(two_keys).thread(calls![s => transfer(s, "x", "y")]).thread(calls![s => transfer(s, "y", "x")]).check();
}

#[test]
fn a_rollback_is_never_seen() {
    Model::new(two_keys)
        .thread(calls![s => s.transaction(["x", "new"], |t| {
            t.zincr("x", "a", 10.0)?;
            t.zadd("new", "a", 1.0)?;
            t.zadd("x", "a", f64::NAN)
        })])
        .thread(calls![s => s.zscore("x", "a"), s.zadd("new", "b", 2.0)])
        .check();
}

#[test]
fn snapshot_all_against_a_transaction() {
    Model::new(two_keys).thread(calls![s => transfer(s, "x", "y")]).thread(calls![s => all_keys(s)]).check();
}

#[test]
fn snapshot_all_against_direct_writes() {
    Model::new(|s| {
        s.pack_up_to(8);
        s.fill(low(0), &["a"]);
        s.fill(high(0), &["a"]);
    })
    .thread(calls![s => s.zincr(low(0), "a", 10.0), s.zincr(high(0), "a", 10.0)])
    .thread(calls![s => all_keys(s)])
    .check();
}
