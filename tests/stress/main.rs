//! Many threads on few keys, checking invariants that any race would break.
//!
//! `ZSTORE_TEST_SCALE` multiplies the length of every test.

#[path = "../support/mod.rs"]
mod support;

mod atomicity;
mod blocking;
mod ordered;
mod rayon_jobs;
mod scans;
mod transactions;

/// The tiny build reaches the same depth of table and tree with far fewer members.
const fn sized(members: usize) -> usize {
    if cfg!(zstore_tiny) { members / 10 } else { members }
}
