//! The comparisons of zstore-server with Redis and Valkey, over loopback.

mod cases;
mod client;
pub mod commands;
pub mod persistence;
mod process;
pub mod replication;
mod script;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use self::process::{Log, Server};
use crate::results::{Comparison, Figure};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    comparison: Comparison,
    /// The zstore-server program
    #[arg(long, value_name = "PATH", required_unless_present_any = ["redis", "valkey", "list"])]
    zstore: Option<PathBuf>,
    /// The redis-server program
    #[arg(long, value_name = "PATH")]
    redis: Option<PathBuf>,
    /// The valkey-server program
    #[arg(long, value_name = "PATH")]
    valkey: Option<PathBuf>,
}

impl Options {
    /// Starts each server that was given, empty, on `core` or on all cores.
    fn start_servers(&self, core: Option<usize>, log: Log) -> Result<Vec<Server>> {
        self.programs().map(|(name, program)| Server::start(name, program, core, log)).collect()
    }

    fn programs(&self) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let all = [("zstore", &self.zstore), ("redis", &self.redis), ("valkey", &self.valkey)];
        all.into_iter().filter_map(|(name, program)| Some((name, program.as_ref()?)))
    }

    fn names(&self) -> Vec<&'static str> {
        self.programs().map(|(name, _)| name).collect()
    }

    /// One figure for each server, from its samples.
    fn figures<T>(&self, samples: &[Vec<T>], value: impl Fn(&T) -> f64) -> Vec<Figure> {
        let figure = |(name, samples): (&str, &Vec<T>)| {
            Figure::new(name, name != "zstore", samples.iter().map(&value).collect())
        };
        self.names().into_iter().zip(samples).map(figure).collect()
    }
}
