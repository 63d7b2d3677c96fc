//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use tracing::Level;

use crate::options::Options;
use crate::{listener, persistence};

/// Serves sorted sets to Redis clients.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    job: Option<Job>,

    #[command(flatten)]
    options: Options,

    /// The least severe messages to log: error, warn, info or debug
    #[arg(long, global = true, default_value = "info", value_name = "LEVEL")]
    pub loglevel: Level,
}

#[derive(Subcommand)]
enum Job {
    /// Make a folder's dump.rdb from the sorted sets in a Redis or Valkey dump
    Import {
        /// The RDB file to read. It is never written to
        source: PathBuf,

        /// The folder to write dump.rdb in, created if need be
        #[arg(long, default_value = ".")]
        dir: PathBuf,

        /// Replace a dump.rdb that is already there
        #[arg(long)]
        replace: bool,
    },
}

impl Cli {
    /// Serves until a shutdown, or does the job that was asked for.
    ///
    /// # Errors
    /// If the server cannot start, or the job fails.
    pub fn run(self) -> anyhow::Result<()> {
        match self.job {
            Some(Job::Import { source, dir, replace }) => persistence::import(&source, &dir, replace),
            None => listener::run(self.options),
        }
    }
}
