//! Members and keys that are added and removed in place, against readers, helpers and the next writer.

use zstore::{Cursor, ScanOptions};

use crate::model::{Model, calls};
use crate::scene::{low, one_roomy_bucket, two_members};

#[test]
fn an_addition_against_a_scan_and_a_read() {
    Model::new(one_roomy_bucket)
        .thread(calls![s => s.zadd("k", "c", 3.0)])
        .thread(calls![s => s.check_scan("k", 2, &["a", "b", "z"], &["c"]), s.zscore("k", "c")])
        .preemptions(3)
        .check();
}

#[test]
fn a_member_that_a_scan_missed_stays_gone() {
    Model::new(two_members)
        .thread(calls![s => s.zrem("k", "a")])
        .thread(calls![s => s.zscan("k", Cursor::START, &ScanOptions::new()).len(), s.zscore("k", "a")])
        .preemptions(3)
        .check();
}

#[test]
fn two_additions_want_the_same_slot() {
    Model::new(one_roomy_bucket)
        .thread(calls![s => s.zadd("k", "c", 3.0)])
        .thread(calls![s => s.zadd("k", "d", 4.0), s.zscore("k", "c")])
        .preemptions(3)
        .check();
}

#[test]
fn a_late_addition_revives_nothing() {
    Model::new(one_roomy_bucket)
        .thread(calls![s => s.zadd("k", "c", 3.0)])
        .thread(calls![s => s.zrem("k", "c"), s.zscore("k", "c")])
        .preemptions(3)
        .check();
}

#[test]
fn a_late_removal_spares_a_member_that_has_returned() {
    Model::new(one_roomy_bucket)
        .thread(calls![s => s.zrem("k", "a")])
        .thread(calls![s => s.zadd("k", "a", 5.0), s.zscore("k", "a")])
        .preemptions(3)
        .check();
}

#[test]
fn a_transaction_is_seen_whole() {
    Model::new(one_roomy_bucket)
        .thread(calls![s => s.transaction(["k"], |t| t.zadd("k", "c", 3.0).map(|_| t.zrem("k", "a")))])
        .thread(calls![s => s.zmscore("k", ["c", "a"])])
        .preemptions(3)
        .check();
}

#[test]
fn a_key_comes_while_its_neighbour_goes() {
    Model::new(|s| [low(0), low(1), low(2)].iter().for_each(|key| s.fill(key, &["a"])))
        .thread(calls![s => s.zadd(low(3), "a", 1.0)])
        .thread(calls![s => s.del(low(0)), s.exists(low(3))])
        .check();
}
