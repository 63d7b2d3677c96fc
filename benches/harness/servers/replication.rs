//! The `replication` mode: each server as a primary, with a replica of its own kind.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Options;
use super::client::{Client, TIMEOUT, encode};
use super::process::{Log, Server};
use super::script::{scattered, send_members};
use crate::results::{Row, Scoreboard, Target};

const STREAM: &str = "stream/1m";
const PIPELINE: u64 = 100;

pub fn run(options: &mut Options) -> Result<()> {
    options.comparison.take_fewer_rounds();
    let comparison = &options.comparison;
    let (full_sync_name, members) =
        if comparison.quick { ("full-sync/500k", 500_000) } else { ("full-sync/5m", 5_000_000) };
    let selected = comparison.select([full_sync_name, STREAM].map(String::from).into())?;
    if selected.is_empty() {
        return Ok(());
    }
    let mut board = Scoreboard::new(options.names(), &comparison.output);
    let programs: Vec<_> = options.programs().collect();
    if selected.contains(&full_sync_name.into()) {
        let primaries = programs.iter().map(|&(name, program)| primary(name, program, None, members));
        let primaries = primaries.collect::<Result<Vec<_>>>()?;
        let samples = comparison.interleave(programs.len(), |index, _| {
            let replica = Server::start(programs[index].0, programs[index].1, None, Log::Off)?;
            full_sync(&primaries[index], &replica, members)
        })?;
        let figures = options.figures(&samples, |time| time.as_secs_f64() * 1e3);
        board.add(Row::new(full_sync_name, "full sync of one set", "ms", Target::Ratio(3.0), figures));
    }
    if selected.contains(&STREAM.into()) {
        let members = 1_000_000;
        let trios = programs.iter().map(|&(name, program)| Trio::start(name, program, members));
        let trios = trios.collect::<Result<Vec<_>>>()?;
        let samples = comparison.interleave(programs.len(), |index, _| trios[index].stream(members))?;
        let figures = options.figures(&samples, |[alone, _, replica]| 100.0 * replica / alone);
        let title = "a replica's CPU for a ZADD, of a primary's";
        board.add(Row::new(STREAM, title, "%", Target::AtMost(100.0), figures));
        let figures = options.figures(&samples, |[alone, primary, _]| 100.0 * primary / alone);
        let title = "a primary's CPU for a ZADD with a replica, of that without";
        board.add(Row::new(STREAM, title, "%", Target::AtMost(120.0), figures));
    }
    board.finish()
}

fn primary(name: &'static str, program: &Path, core: Option<usize>, members: u64) -> Result<Server> {
    let server = Server::start(name, program, core, Log::Off)?;
    let client = &mut server.connect()?;
    if name != "zstore" {
        // They would wait five seconds for more replicas.
        client.call("CONFIG SET repl-diskless-sync-delay 0")?;
    }
    send_members(client, "board", 0..members, scattered(members))?;
    client.finish()?;
    Ok(server)
}

fn full_sync(primary: &Server, replica: &Server, members: u64) -> Result<Duration> {
    let (mut client, start) = (replica.connect()?, Instant::now());
    client.call(&format!("REPLICAOF 127.0.0.1 {}", primary.port))?;
    while !client.call("INFO replication")?.contains("master_link_status:up") {
        ensure!(start.elapsed() < TIMEOUT, "{} did not sync in {TIMEOUT:?}", replica.name);
        sleep(Duration::from_millis(2));
    }
    let took = start.elapsed();
    ensure!(client.call("ZCARD board")? == format!(":{members}\r\n"), "{}'s replica lacks members", replica.name);
    Ok(took)
}

/// Two primaries on one core, of which one has a replica on another.
struct Trio {
    alone: Server,
    primary: Server,
    replica: Server,
}

impl Trio {
    fn start(name: &'static str, program: &Path, members: u64) -> Result<Self> {
        let (alone, primary) = (primary(name, program, Some(0), members)?, primary(name, program, Some(0), members)?);
        let replica = Server::start(name, program, Some(1), Log::Off)?;
        full_sync(&primary, &replica, members)?;
        Ok(Self { alone, primary, replica })
    }

    /// The CPU seconds that each of the three takes for the same writes.
    fn stream(&self, members: u64) -> Result<[f64; 3]> {
        let mut pipelines = vec![Vec::new(); (members / PIPELINE) as usize];
        for pipeline in &mut pipelines {
            for _ in 0..PIPELINE {
                let (score, member) = (fastrand::u64(..members), fastrand::u64(..members));
                encode(&format!("ZADD board {score} member:{member:07}"), pipeline);
            }
        }
        let write = |server: &Server| -> Result<Client> {
            let mut client = server.connect()?;
            for pipeline in &pipelines {
                client.send(pipeline, PIPELINE as usize)?;
                client.finish()?;
            }
            Ok(client)
        };
        let servers = [&self.alone, &self.primary, &self.replica];
        let times = || servers.iter().map(|server| server.cpu_time()).collect::<Result<Vec<_>>>();
        let before = times()?;
        write(&self.alone)?;
        let confirmed = write(&self.primary)?.call(&format!("WAIT 1 {}", TIMEOUT.as_millis()))?;
        ensure!(confirmed == ":1\r\n", "{}'s replica did not catch up", self.replica.name);
        let after = times()?;
        Ok(std::array::from_fn(|index| (after[index] - before[index]).as_secs_f64()))
    }
}
