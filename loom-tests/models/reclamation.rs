//! Frees in the middle of a race: on the real epoch, and by the janitor.

use loom_shim::Reclaimer;
use zstore::internals::collect;

use crate::model::{Model, calls};
use crate::scene::{one_packed_member, two_members};

#[test]
fn a_bucket_is_freed_beside_a_scan() {
    Model::new(|s| s.fill("k", &["a"]))
        .thread(calls![s => s.check_scan("k", 10, &["a"], &["b"])])
        .thread(calls![s => (s.zadd("k", "b", 2.0), _ = collect())])
        .reclaimer(Reclaimer::Real)
        .check();
}

#[test]
fn a_packed_set_is_freed_beside_a_read() {
    Model::new(one_packed_member)
        .thread(calls![s => s.zscore("k", "a")])
        .thread(calls![s => (s.zincr("k", "a", 10.0), _ = collect())])
        .reclaimer(Reclaimer::Real)
        .check();
}

#[test]
fn a_cell_is_freed_beside_a_read() {
    Model::new(one_packed_member)
        .thread(calls![s => s.exists("k")])
        .thread(calls![s => (s.del("k"), _ = collect())])
        .reclaimer(Reclaimer::Real)
        .check();
}

#[test]
fn a_long_member_outlives_its_removal() {
    const LONG: &str = "a member of more than sixty-four bytes lives outside of its bucket";
    Model::new(|s| s.fill("k", &["a", LONG]))
        .thread(calls![s => s.check_scan("k", 10, &["a"], &[LONG]), s.zscore("k", LONG)])
        // ZREM's commit would share the member, and so keep it.
        .thread(calls![s => s.zpopmax("k", 1), s.zadd("k", "a", 5.0)])
        .check();
}

#[test]
fn the_janitor_frees_a_set_beside_a_read() {
    Model::new(two_members)
        .thread(calls![s => s.zrank("k", "b")])
        .thread(calls![s => (s.del("k"), s.run_janitor())])
        .reclaimer(Reclaimer::Real)
        .check();
}
