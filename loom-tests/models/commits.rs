//! The log of one set: helping, scores stored in place, undoing, and the order tree.

use zstore::{Cursor, ScanOptions};

use crate::model::{Model, calls};
use crate::scene::{high, low, one_full_bucket, one_packed_member, two_members, two_sparse_buckets};

#[test]
fn two_writers_and_a_helper() {
    Model::new(two_members)
        .thread(calls![s => s.zadd("k", "c", 3.0)])
        .thread(calls![s => s.zrem("k", "a")])
        .thread(calls![s => s.zmscore("k", ["a", "c"])])
        .check();
}

#[test]
fn a_late_helper_undoes_nothing() {
    Model::new(two_members)
        // There is no room for the first, and the second has another length, so each replaces the bucket.
        .thread(calls![s => s.zadd("k", "c", 3.0), s.zadd("k", "dd", 4.0)])
        .thread(calls![s => s.zcard("k"), s.zscore("k", "dd")])
        .preemptions(3)
        .check();
}

#[test]
fn a_late_store_in_place_undoes_nothing() {
    Model::new(two_members)
        .thread(calls![s => s.zincr("k", "a", 10.0)])
        .thread(calls![s => s.zincr("k", "a", 100.0), s.zscore("k", "a")])
        .preemptions(3)
        .check();
}

#[test]
fn a_store_in_place_survives_a_copy_of_its_bucket() {
    Model::new(two_members)
        .thread(calls![s => s.zincr("k", "a", 10.0)])
        .thread(calls![s => s.zadd("k", "c", 3.0), s.zscore("k", "a")])
        .preemptions(3)
        .check();
}

#[test]
fn a_scanned_score_is_not_followed_by_an_older_one() {
    Model::new(|s| s.fill("k", &["a"]))
        .thread(calls![s => s.zincr("k", "a", 10.0)])
        .thread(calls![s => s.zscan("k", Cursor::START, &ScanOptions::new()).to_vec(), s.zscore("k", "a")])
        .preemptions(3)
        .check();
}

#[test]
fn a_multi_member_commit_against_two_reads() {
    Model::new(two_sparse_buckets)
        .thread(calls![s => s.zadd_multiple("k", [(low(2), 7.0), (high(1), 8.0)])])
        .thread(calls![s => s.zscore("k", low(2)), s.zscore("k", high(1))])
        .thread(calls![s => s.zmscore("k", [high(1), low(2)])])
        .check();
}

#[test]
fn a_read_undoes_later_commits() {
    Model::new(two_members)
        .thread(calls![s => s.zincr("k", "a", 10.0), s.zincr("k", "b", 10.0), s.zincr("k", "a", 10.0)])
        .thread(calls![s => s.zmscore("k", ["a", "b"])])
        .preemptions(3)
        .check();
}

#[test]
fn a_read_against_a_very_large_write() {
    Model::new(|s| s.fill("k", &["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"]))
        .thread(calls![s => s.zrem_multiple("k", ["a", "b", "c", "d", "e", "f", "g", "h", "i"])])
        .thread(calls![s => s.zmscore("k", ["a", "b"]), s.zrank("k", "j")])
        .check();
}

#[test]
fn order_catch_up_against_rank() {
    Model::new(two_members)
        .thread(calls![s => s.zincr("k", "a", 10.0), s.zadd("k", "c", 0.0), s.catch_up("k")])
        .thread(calls![s => s.zrank_withscore("k", "a"), s.zrange("k", 0, 1)])
        .check();
}

#[test]
fn a_snapshot_against_catch_up() {
    Model::new(two_members)
        .thread(calls![s => s.zincr("k", "a", 10.0), s.zrem("k", "b")])
        .thread(calls![s => {
            let snapshot = s.snapshot("k");
            (snapshot.zscore("a"), snapshot.zscore("b"), snapshot.zrange(0, -1))
        }])
        .check();
}

#[test]
fn two_pops_take_different_members() {
    Model::new(one_full_bucket).thread(calls![s => s.zpopmin("k", 1)]).thread(calls![s => s.zpopmin("k", 2)]).check();
}

#[test]
fn two_increments_of_a_packed_set() {
    Model::new(one_packed_member)
        .thread(calls![s => s.zincr("k", "a", 10.0)])
        .thread(calls![s => s.zincr("k", "a", 100.0)])
        .thread(calls![s => s.zscore("k", "a")])
        .preemptions(3)
        .check();
}
