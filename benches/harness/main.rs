//! The multithreaded harness. `docs/harness.md` is its manual.

mod child;
mod compare;
mod contenders;
mod dataset;
mod digest;
mod memory;
mod mix;
mod names;
mod output;
mod parse;
mod results;
#[cfg(target_os = "linux")]
mod servers;
mod sizing;
mod soak;
mod threads;
mod verify;
mod workload;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Times a workload of your choice on zstore and three peers, and checks the scan guarantee.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench harness --", args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    mode: Option<Mode>,
    #[command(flatten)]
    sizing: sizing::Options,
}

#[derive(Subcommand)]
enum Mode {
    /// Time the library against its peers on a fixed list of cases
    Compare(compare::Options),
    /// Time zstore-server against Redis and Valkey, on one core each
    #[cfg(target_os = "linux")]
    Server(servers::Options),
    /// Time zstore-server's saves and loads against those of Redis and Valkey
    #[cfg(target_os = "linux")]
    Persistence(servers::Options),
    /// Time zstore-server's full sync and stream against those of Redis and Valkey
    #[cfg(target_os = "linux")]
    Replication(servers::Options),
    /// Run every feature at once, checking invariants and that memory stays flat
    Soak(soak::Options),
    /// Rewrite constant data without a pause, checking that memory stays within its bound
    Churn(soak::churn::Options),
}

fn main() -> ExitCode {
    // Cargo adds `--bench` to the user's arguments.
    let mut cli = Cli::parse_from(std::env::args_os().filter(|argument| argument != "--bench"));
    let outcome = match &mut cli.mode {
        None => sizing::run(&cli.sizing),
        Some(Mode::Compare(options)) => compare::run(options),
        #[cfg(target_os = "linux")]
        Some(Mode::Server(options)) => servers::commands::run(options),
        #[cfg(target_os = "linux")]
        Some(Mode::Persistence(options)) => servers::persistence::run(options),
        #[cfg(target_os = "linux")]
        Some(Mode::Replication(options)) => servers::replication::run(options),
        Some(Mode::Soak(options)) => soak::run(options),
        Some(Mode::Churn(options)) => soak::churn::run(options),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
