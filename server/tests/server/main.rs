//! Tests of the real binary over loopback, and of its parser.

mod blocking;
mod commands;
mod fairness;
mod harness;
mod imports;
mod limits;
mod log;
mod operations;
mod parser;
mod parser_laws;
mod persistence;
mod pubsub;
mod replication;
mod scripts;
mod security;
mod sockets;
mod transactions;
