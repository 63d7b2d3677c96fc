//! A cursor against every change of shape.

use zstore::ScanOptions;

use crate::model::{Model, calls};
use crate::scene::{check_exactly_once, high, low, one_full_bucket, two_sparse_buckets};

#[test]
fn against_a_split() {
    Model::new(one_full_bucket)
        .thread(calls![s => s.check_scan("k", 1, &[low(0), low(1), high(0), high(1)], &[low(2)])])
        .thread(calls![s => s.zadd("k", low(2), 9.0)])
        .preemptions(3)
        .check();
}

#[test]
fn against_a_merge() {
    Model::new(two_sparse_buckets)
        .thread(calls![s => s.check_scan("k", 10, &[low(0), high(0)], &[low(1)])])
        .thread(calls![s => s.check_scan("k", 1, &[low(0), high(0)], &[low(1)])])
        .thread(calls![s => s.zrem("k", low(1))])
        .check();
}

#[test]
fn against_a_member_that_leaves_and_returns() {
    Model::new(one_full_bucket)
        .thread(calls![s => s.check_scan("k", 2, &[low(0), high(0), high(1)], &[low(1)])])
        .thread(calls![s => s.zrem("k", low(1)), s.zadd("k", low(1), 9.0)])
        .check();
}

#[test]
fn against_both_changes_of_form() {
    Model::new(|s| {
        s.fill("k", &[low(0), high(0), high(1)]);
        s.pack_up_to(4);
    })
    .thread(calls![s => s.check_scan("k", 1, &[low(0), high(0)], &[low(1), low(2), high(1), high(2)])])
    .thread(calls![s => s.zrem("k", high(1)), s.zadd_multiple("k", [low(1), low(2), high(2)].map(|m| (m, 0.0)))])
    .preemptions(3)
    .check();
}

#[test]
fn against_replacement() {
    Model::new(one_full_bucket)
        .thread(calls![s => s.check_scan("k", 1, &[low(0), high(1)], &[low(1), high(0), high(2)])])
        .thread(calls![s => s.fill("k", &[high(2), high(1), low(0)])])
        .check();
}

#[test]
fn of_keys_against_a_split_and_a_death() {
    Model::new(|s| (0..4).for_each(|index| s.fill(low(index), &["a"])))
        .thread(calls![s => {
            check_exactly_once(s.scan_iter(ScanOptions::new().count(2)), &[low(0), low(2), low(3)], &[low(1), low(4)])
        }])
        .thread(calls![s => s.zadd(low(4), "a", 1.0), s.del(low(1))])
        .check();
}
