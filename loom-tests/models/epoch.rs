//! The real epoch alone, around one shared value. Loom reports a free that is not ordered after every read.

use loom_shim::Reclaimer;
use loom_shim::sync::{AtomicU64, Ordering, global};
use triomphe::Arc;
use zstore::internals::{AtomicArc, HEAVY_GARBAGE_BYTES, collect, garbage_bytes, pay, pin};

use crate::model::{Model, calls};

global! {
    static SHARED: AtomicArc<AtomicU64> = AtomicArc::new(Some(Arc::new(AtomicU64::new(0))));
}

fn read() -> Option<u64> {
    SHARED.load(&pin()).map(|value| value.load(Ordering::Relaxed))
}

/// Retires the value as if it were `bytes` large.
fn replace(bytes: usize) {
    SHARED.replace(Some(Arc::new(AtomicU64::new(1))), bytes, &pin());
}

/// There is one seat, so the second thread to be pinned adds another. The janitor is asleep.
fn model() -> Model {
    Model::new(|s| {
        read();
        s.leave_idle();
    })
    .reclaimer(Reclaimer::Real)
    .finally(|s| {
        s.leave_idle();
        assert_eq!(garbage_bytes(), 0, "an idle store kept garbage");
    })
}

#[test]
fn a_new_seat_against_an_advance() {
    model().thread(calls![s => read()]).thread(calls![s => (replace(8), _ = collect())]).check();
}

#[test]
fn a_second_pin_against_an_advance() {
    model().thread(calls![s => drop(pin()), read()]).thread(calls![s => (replace(8), _ = collect())]).check();
}

#[test]
fn the_janitor_sweeps_a_seat_beside_its_writer() {
    model().thread(calls![s => replace(8), replace(8)]).thread(calls![s => s.run_janitor()]).check();
}

#[test]
fn the_landfill_against_a_reader() {
    model().thread(calls![s => read()]).thread(calls![s => (replace(HEAVY_GARBAGE_BYTES), s.run_janitor())]).check();
}

#[test]
fn a_writer_pays_beside_a_pinned_thread() {
    model().thread(calls![s => read()]).thread(calls![s => (replace(8), pay())]).check();
}
