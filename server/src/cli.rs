//! The command line.

use std::path::PathBuf;

use clap::{Arg, Parser, Subcommand};

use crate::log::{self, Level};
use crate::options::Options;
use crate::{listener, persistence};

/// Serves sorted sets to Redis clients.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, mut_args = also_from_environment)]
pub struct Cli {
    #[command(subcommand)]
    job: Option<Job>,

    #[command(flatten)]
    options: Options,

    /// The least severe messages to log
    #[arg(long, global = true, ignore_case = true, default_value = "info", value_name = "LEVEL")]
    loglevel: Level,
}

#[derive(Subcommand)]
enum Job {
    /// Make a folder's dump.rdb from the sorted sets in a Redis or Valkey dump
    Import {
        /// The RDB file to read. It is never written to
        source: PathBuf,

        /// The folder to write dump.rdb in, created if need be
        #[arg(long, env = "ZSTORE_DIR", default_value = ".")]
        dir: PathBuf,

        /// Replace a dump.rdb that is already there
        #[arg(long)]
        replace: bool,
    },
}

/// `--tls-port` is also read from `ZSTORE_TLS_PORT`, and so on.
fn also_from_environment(flag: Arg) -> Arg {
    let name = format!("ZSTORE_{}", flag.get_long().unwrap_or_default().to_uppercase().replace('-', "_"));
    flag.env(name).hide_env_values(true)
}

impl Cli {
    /// Serves until a shutdown, or does the job that was asked for.
    ///
    /// # Errors
    /// If the server cannot start, or the job fails.
    pub fn run(self) -> anyhow::Result<()> {
        log::start(self.loglevel);
        match self.job {
            Some(Job::Import { source, dir, replace }) => persistence::import(&source, &dir, replace),
            None => listener::run(self.options),
        }
    }
}
