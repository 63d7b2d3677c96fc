//! A Redis-protocol server for [`zstore`].
//!
//! This library exists for the binary, its tests and its fuzzer, and promises no stable API.
//!
//! A request passes through `connection` (the socket), [`resp`] (parsing), `session` (the checks
//! that all commands share) and `commands` (one function each). `work` decides what may run on an
//! event loop, and `server` holds what the connections share. Imports point one way, in that order,
//! and a test fails on any circle.

mod blocked;
mod buffers;
mod call;
mod cli;
mod client;
mod commands;
mod connection;
mod failure;
mod lap;
mod limits;
mod listener;
mod log;
mod memory;
mod options;
mod peers;
mod persistence;
mod pubsub;
mod replication;
pub mod resp;
mod scripting;
mod server;
mod session;
mod settings;
mod slowlog;
mod sockets;
mod spec;
mod stats;
mod tls;
mod work;

pub use cli::Cli;
pub use limits::Limits;
pub use memory::CountingAllocator;
