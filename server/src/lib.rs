//! A Redis-protocol server for [`zstore`].
//!
//! This library exists for the binary, its tests and its fuzzer, and promises no stable API.
//!
//! A request passes through `connection` (the socket), [`resp`] (parsing), `session` (the checks
//! that all commands share) and `commands` (one function each). `work` decides what may run on an
//! event loop, and `server` holds what the connections share.

mod blocked;
mod cli;
mod client;
mod commands;
mod connection;
mod limits;
mod listener;
mod memory;
mod peers;
mod persistence;
pub mod resp;
mod server;
mod session;
mod settings;
mod work;

pub use cli::Cli;
pub use limits::Limits;
pub use memory::CountingAllocator;
