//! Who keeps a tree up: writers in their turns, and the janitor once it has been told.

use zstore::internals::REPORT_LIMIT;

use crate::model::{Model, calls};
use crate::scene::{Scene, two_members};

/// The set has been reported, and its next writer has a turn.
fn one_change_behind(scene: &Scene) {
    two_members(scene);
    scene.zincr("k", "a", 10.0).unwrap();
}

fn check_caught_up(scene: &Scene) {
    scene.leave_idle();
    assert_eq!(scene.backlog("k"), 0, "an idle store kept a backlog");
}

#[test]
fn a_turn_against_del() {
    Model::new(one_change_behind).thread(calls![s => s.zincr("k", "b", 10.0)]).thread(calls![s => s.del("k")]).check();
}

#[test]
fn large_changes_are_freed_beside_a_reader_that_undoes_them() {
    Model::new(|s| s.fill("k", &["a", "b", "c"]))
        .thread(calls![s => s.zadd_multiple("k", [("a", 7.0), ("b", 8.0), ("c", 9.0)])])
        .thread(calls![s => s.zmscore("k", ["a", "c"])])
        .check();
}

#[test]
fn a_write_against_the_janitors_catching_up() {
    Model::new(one_change_behind)
        .thread(calls![s => (s.zincr("k", "b", 10.0), s.zincr("k", "b", 10.0))])
        .thread(calls![s => s.run_janitor()])
        .finally(check_caught_up)
        .check();
}

/// The set is made before its generation is in place, where the janitor would not find it.
#[test]
fn a_flushing_transaction_reports_its_backlog() {
    Model::new(|_| ())
        .thread(calls![s => s.flushing_transaction(["k"], |t| {
            t.flushall();
            t.zload("k", &[("a", 1.0), ("b", 2.0)].into_iter().collect(), None)?;
            t.zincr("k", "a", 10.0)
        })])
        .thread(calls![s => s.run_janitor()])
        .finally(check_caught_up)
        .check();
}

#[test]
fn writers_clear_the_reports_if_the_janitor_never_runs() {
    Model::new(|s| {
        one_change_behind(s);
        s.fill("x", &["a"]);
        for (from, to) in [("x", "y"), ("y", "x")].into_iter().cycle().take(REPORT_LIMIT - 2) {
            s.rename(from, to).unwrap();
        }
        assert_eq!(s.backlog("k"), 1);
    })
    .thread(calls![s => s.zincr("x", "a", 1.0).and(s.rename("x", "y"))])
    .thread(calls![s => s.zscore("k", "a")])
    .finally(|s| assert_eq!(s.backlog("k"), 0, "the reports were left to pile up"))
    .preemptions(1)
    .check();
}
