//! The log's order, seen through the feed: replaying it must give the store.

use zstore::{Cursor, ScanOptions, Subscription};

use crate::mirror::Mirror;
use crate::model::{Model, calls};
use crate::scene::{SECOND, Scene, one_packed_member, two_members};

/// Too long for one part of a record.
const LONG: [u8; 50] = [b'x'; 50];

fn follow(scene: &Scene) {
    let (keys, changes) = scene.subscribe_with_snapshot();
    scene.keep(Mirror::of(keys));
    scene.keep(changes);
}

/// Applies the next item of the feed, and tells whether there was one.
fn read_feed(scene: &Scene) -> bool {
    let (mut mirror, mut changes) = (scene.take::<Mirror>(), scene.take::<Subscription>());
    let events = changes.try_next().expect("the subscription has not lagged");
    events.iter().flatten().for_each(|event| mirror.apply(event));
    scene.keep(mirror);
    scene.keep(changes);
    events.is_some()
}

fn check_replay(scene: &Scene) {
    while read_feed(scene) {}
    assert_eq!(
        scene.take::<Mirror>().without_expired(scene.now()),
        Mirror::of(scene.snapshot_all()),
        "the replay differs"
    );
}

fn replayed(setup: fn(&Scene)) -> Model {
    Model::new(setup).finally(check_replay)
}

fn packed(scene: &Scene) {
    one_packed_member(scene);
    follow(scene);
}

fn indexed(scene: &Scene) {
    two_members(scene);
    follow(scene);
}

fn expired(scene: &Scene) {
    one_packed_member(scene);
    scene.expire("k", SECOND);
    follow(scene);
    scene.clock.advance(SECOND);
}

/// Leaves room in the first segment for this many increments.
fn room_for(increments: usize, scene: &Scene) {
    packed(scene);
    (increments..4).for_each(|_| _ = scene.zincr("k", "a", 1.0));
}

#[test]
fn two_writers_of_one_key() {
    replayed(packed).thread(calls![s => s.zincr("k", "a", 10.0)]).thread(calls![s => s.zincr("k", "a", 100.0)]).check();
}

#[test]
fn a_creation_against_a_key_that_comes_and_goes() {
    replayed(|s| {
        s.pack_up_to(8);
        follow(s);
    })
    .thread(calls![s => s.zadd("k", "a", 1.0)])
    .thread(calls![s => s.zadd("k", "b", 2.0), s.del("k")])
    .check();
}

#[test]
fn a_write_against_a_copy_that_puts_its_head_back() {
    replayed(packed).thread(calls![s => s.zadd("k", "b", 2.0)]).thread(calls![s => s.copy("k", "new")]).check();
}

#[test]
fn a_write_in_a_flushed_generation() {
    replayed(packed).thread(calls![s => s.zadd("k", "b", 2.0)]).thread(calls![s => s.flushall()]).check();
}

#[test]
fn a_reader_commits_an_expiry_beside_a_writer() {
    replayed(expired).thread(calls![s => s.exists("k")]).thread(calls![s => s.zadd("k", "b", 2.0)]).check();
}

/// With one writer, no other record can hold up the feed.
fn check_committed(is_shown: bool, scene: &Scene) -> bool {
    assert!(!is_shown || read_feed(scene), "a read has shown a write that is not committed");
    is_shown
}

#[test]
fn a_write_that_a_scan_has_shown_is_committed() {
    replayed(indexed)
        .thread(calls![s => s.zincr("k", "a", 10.0)])
        .thread(calls![s => {
            let page = s.zscan("k", Cursor::START, &ScanOptions::new()).to_vec();
            check_committed(page.iter().any(|&(_, score)| score == 11.0), s)
        }])
        .check();
}

#[test]
fn a_transaction_that_a_read_has_shown_is_committed() {
    replayed(packed)
        .thread(calls![s => s.rename("k", "new")])
        .thread(calls![s => check_committed(!s.exists("k"), s)])
        .check();
}

#[test]
fn a_flush_that_a_read_has_shown_is_committed() {
    replayed(packed).thread(calls![s => s.flushall()]).thread(calls![s => check_committed(!s.exists("k"), s)]).check();
}

#[test]
fn two_writers_start_a_segment() {
    replayed(|s| room_for(0, s))
        .thread(calls![s => s.zincr("k", "a", 10.0)])
        .thread(calls![s => s.zincr("k", "a", 100.0)])
        .check();
}

#[test]
fn a_subscriber_reads_across_the_end_of_a_segment() {
    replayed(|s| room_for(0, s))
        .thread(calls![s => s.zincr("k", "a", 10.0)])
        .thread(calls![s => while read_feed(s) {}])
        .check();
}

#[test]
fn a_segment_is_freed_beside_a_reader_that_commits_in_it() {
    Model::new(|s| room_for(1, s))
        .thread(calls![s => s.zincr("k", "a", 10.0), s.zincr("k", "a", 10.0), drop(s.take::<Subscription>())])
        .thread(calls![s => s.zscore("k", "a")])
        .check();
}

#[test]
fn a_subscription_starts_beside_a_write() {
    replayed(two_members).thread(calls![s => s.zincr("k", "a", 10.0)]).thread(calls![s => follow(s)]).check();
}

#[test]
fn a_subscription_starts_beside_a_write_in_parts() {
    replayed(one_packed_member).thread(calls![s => s.zadd("k", LONG, 2.0)]).thread(calls![s => follow(s)]).check();
}

#[test]
fn a_subscription_starts_beside_a_flush() {
    replayed(one_packed_member)
        .thread(calls![s => s.flushall(), s.zadd("k", "b", 2.0)])
        .thread(calls![s => follow(s)])
        .check();
}

#[test]
fn a_write_wakes_a_subscriber() {
    Model::new(packed)
        .thread(calls![s => s.zadd("k", "b", 2.0)])
        .thread(calls![s => s.take::<Subscription>().next()])
        .blocking()
        .preemptions(3)
        .check();
}

#[test]
fn an_expiry_by_a_reader_wakes_a_subscriber() {
    Model::new(expired)
        .thread(calls![s => s.exists("k"), s.run_janitor()])
        .thread(calls![s => s.take::<Subscription>().next()])
        .blocking()
        .check();
}
