//! The commands. Each is one function that parses its arguments, calls the store and encodes the
//! result. Those that use the store are generic over its mode, and so also run inside EXEC.

mod algebra;
mod call;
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
mod ranges;
mod saves;
mod scans;
mod spec;
mod table;
mod transactions;
mod unknown;

pub(crate) use call::{Call, Failure, Outcome};
pub(crate) use pops::poll_blocked;
pub(crate) use spec::{Command, Flags, find};
pub(crate) use transactions::{Queue, enqueue, refuse};
pub(crate) use unknown::unknown;
