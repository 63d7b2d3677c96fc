//! Races between public calls, each explored by loom to the end of its preemption bound.

mod blocking;
mod captures;
mod commits;
mod epoch;
mod expiry;
mod keys;
mod log;
#[expect(dead_code, reason = "no model may wait with a timeout")]
#[path = "../../tests/support/mirror.rs"]
mod mirror;
mod model;
mod pacing;
mod patches;
mod reclamation;
mod scans;
mod scene;
mod transactions;
