//! `Leaderboard`, and the calls of `Store` that came with it.

#[path = "../support/mod.rs"]
mod support;

mod api;
mod model;
mod properties;
mod threads;
mod ties;

/// Enough players for a set to take its tickets from marks.
const LARGE: u64 = if cfg!(zstore_tiny) { 200 } else { 1500 };
