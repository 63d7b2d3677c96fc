//! The life of a key: creation, death, holds, RENAME and FLUSHALL.

use loom_shim::Reclaimer;
use zstore::{Store, Watch};

use crate::model::{Model, calls};
use crate::scene::{low, one_packed_member, two_members};

#[test]
fn the_last_zrem_against_a_zadd() {
    Model::new(one_packed_member)
        .thread(calls![s => s.zrem("k", "a")])
        .thread(calls![s => s.zadd("k", "b", 2.0), s.zcard("k")])
        .preemptions(3)
        .check();
}

#[test]
fn death_against_two_creations() {
    Model::new(one_packed_member)
        .thread(calls![s => s.del("k")])
        .thread(calls![s => s.zadd("k", "b", 2.0)])
        .thread(calls![s => s.zadd("k", "c", 3.0)])
        .check();
}

#[test]
fn two_creations_in_one_shard() {
    Model::new(|_| ())
        .thread(calls![s => s.zadd(low(0), "a", 1.0), s.exists(low(1))])
        .thread(calls![s => s.zadd(low(1), "a", 1.0), s.exists(low(0))])
        .preemptions(3)
        .check();
}

#[test]
fn a_transaction_against_death() {
    Model::new(one_packed_member)
        .thread(calls![s => s.del("k")])
        .thread(calls![s => s.transaction(["k"], |t| t.zadd("k", "b", 2.0))])
        .preemptions(3)
        .check();
}

#[test]
fn a_watch_against_death() {
    Model::new(one_packed_member)
        .thread(calls![s => s.del("k")])
        .thread(calls![s => s.exists("k"), s.keep(s.watch("k")), {
            let watch = s.take::<Watch>();
            s.transaction(["k"], |t| Ok::<_, ()>(t.is_unchanged(&watch)))
        }])
        .reclaimer(Reclaimer::Batching)
        .check();
}

#[test]
fn a_waiting_writer_holds_a_cell_that_dies() {
    Model::new(one_packed_member)
        .thread(calls![s => s.transaction(["k"], |t| Ok::<_, ()>(t.del("k")))])
        .thread(calls![s => s.zadd("k", "b", 2.0)])
        .preemptions(3)
        .check();
}

#[test]
fn letting_go_of_a_flushed_cell_against_its_release() {
    Model::new(|s| {
        one_packed_member(s);
        s.keep(s.watch("k"));
    })
    .thread(calls![s => drop(s.take::<Watch>())])
    .thread(calls![s => s.flushall()])
    .preemptions(3)
    .check();
}

#[test]
fn rename_against_a_reader() {
    Model::new(two_members)
        .thread(calls![s => s.rename("k", "new"), s.zincr("new", "a", 10.0), s.catch_up("new")])
        .thread(calls![s => s.zrange("k", 0, -1), s.zscore("new", "a")])
        .check();
}

#[test]
fn rename_against_a_scan() {
    Model::new(two_members)
        .thread(calls![s => s.rename("k", "new"), s.zadd("new", "never in k", 0.0)])
        .thread(calls![s => s.check_scan("k", 10, &[], &["a", "b"])])
        .check();
}

#[test]
fn rename_against_a_writer() {
    Model::new(two_members)
        .thread(calls![s => s.rename("k", "new")])
        .thread(calls![s => s.zincr("k", "a", 10.0)])
        .check();
}

#[test]
fn flushall_against_a_writer() {
    Model::new(two_members)
        .thread(calls![s => s.flushall()])
        .thread(calls![s => s.zadd("k", "c", 3.0), s.zcard("k")])
        .check();
}

#[test]
fn a_flushing_transaction_against_a_writer_and_a_reader() {
    Model::new(one_packed_member)
        .thread(calls![s => s.flushing_transaction(["k"], |t| {
            let score = t.zscore("k", "a");
            t.flushall();
            t.zadd("k", "b", 2.0).map(|_| score)
        })])
        .thread(calls![s => s.zincr("k", "a", 10.0)])
        .thread(calls![s => s.exists("k")])
        .check();
}

#[test]
fn two_flushing_transactions() {
    fn read_and_flush(store: &Store, key: &str) -> Result<bool, ()> {
        store.flushing_transaction([key], |t| Ok((t.exists(key), t.flushall()).0))
    }
    Model::new(|s| ["x", "y"].iter().for_each(|key| s.fill(key, &["a"])))
        .thread(calls![s => read_and_flush(s, "x")])
        .thread(calls![s => read_and_flush(s, "y")])
        .check();
}
