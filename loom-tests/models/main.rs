//! Races between public calls, each explored by loom to the end of its preemption bound.

mod blocking;
mod commits;
mod epoch;
mod expiry;
mod keys;
mod model;
mod pacing;
mod patches;
mod reclamation;
mod scans;
mod scene;
mod transactions;
