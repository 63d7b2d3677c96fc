//! The commands. Each is one function that parses its arguments, calls the store and encodes the
//! result. Those that use the store are generic over its mode, and so also run inside EXEC.

mod algebra;
mod clients;
mod config;
mod connection;
mod expiry;
mod info;
mod introspection;
mod keys;
mod members;
mod parse;
mod pops;
mod pubsub;
mod ranges;
mod replication;
mod saves;
mod scans;
mod scripts;
mod slowlog;
mod table;
mod transactions;
mod unknown;

pub(crate) use pops::poll_blocked;
pub(crate) use pubsub::check_subscriber;
pub(crate) use table::TABLE;
pub(crate) use transactions::{enqueue, refuse};
pub(crate) use unknown::unknown;
