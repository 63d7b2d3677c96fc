//! What each call does, checked through the public API.

#[path = "../support/mod.rs"]
mod support;

mod api;
mod blocking;
mod collisions;
mod cursors;
mod expiry;
mod feed;
mod limits;
mod member_ranges;
mod patterns;
mod properties;
mod replicas;
mod sampling;
mod scans;
mod transactions;
