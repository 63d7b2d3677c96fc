//! The command line.

use std::net::{IpAddr, Ipv4Addr};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use tracing::Level;

use crate::persistence::{self, SaveRules};
use crate::{listener, settings};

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

#[derive(Args)]
pub(crate) struct Options {
    /// The TCP port; 0 picks a free one
    #[arg(long, default_value_t = 6379)]
    pub port: u16,

    /// The address to listen on. Any but loopback needs a password
    #[arg(long, default_value_t = Ipv4Addr::LOCALHOST.into(), value_name = "ADDRESS")]
    pub bind: IpAddr,

    /// Event loop threads [default: one per core]
    #[arg(long, value_name = "COUNT")]
    pub threads: Option<NonZeroU16>,

    /// The password that clients must give
    #[arg(long, env = "ZSTORE_REQUIREPASS", hide_env_values = true, allow_hyphen_values = true)]
    #[arg(value_name = "PASSWORD")]
    pub requirepass: Option<String>,

    /// Refuse growth past this much memory, such as 512mb; 0 is no limit
    #[arg(long, default_value = "0", value_parser = memory_size, value_name = "SIZE")]
    pub maxmemory: usize,

    /// The most clients at one time
    #[arg(long, default_value = "10000", value_name = "COUNT")]
    pub maxclients: NonZeroU32,

    /// The folder of dump.rdb [default: the current one]
    #[arg(long)]
    pub dir: Option<PathBuf>,

    /// Pairs of "SECONDS CHANGES": save that often, given that many changes, and on shutdown.
    /// "" turns both off
    #[arg(long, default_value = "60 1", value_name = "RULES")]
    pub save: SaveRules,
}

fn memory_size(text: &str) -> Result<usize, &'static str> {
    settings::parse_memory_size(text).ok_or("expected bytes, or a number and k, kb, m, mb, g or gb")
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
