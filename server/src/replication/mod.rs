//! Redis's replication protocol, as a primary and as a replica.
//!
//! A primary's changes form a *stream* of commands. An *offset* counts its bytes, and a *history* is one
//! stream, named by a random id. Two servers with the same id and offset have the same data.
//!
//! One thread, in `roles`, owns the server's role. For a primary it runs `feed`, which puts the store's changes
//! in the `backlog`. For a replica it runs `follow`, which applies the primary's bytes and puts them there as
//! they came. Either way, `serve` sends the backlog on to each replica.

mod apply;
pub mod backlog;
mod encode;
mod feed;
mod follow;
mod link;
pub mod options;
pub mod report;
mod role_file;
pub mod roles;
pub mod serve;
mod source;
pub mod state;
pub mod waits;
