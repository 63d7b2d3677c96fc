//! The `server` mode: each server on one core, and the load client on another.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::Options;
use super::cases::{self, Case, Job, LIMITER, LIMITER_WINDOW, Per, Requests};
use super::client::{Client, encode};
use super::process::{Log, Server};
use super::script::{Numbers, SMALL_KEYS, Script, scattered, send_members};
use crate::results::{Row, Scoreboard, Target};

const MEMBERS: u64 = 1_000_000;
const LONGEST_STALL_MS: f64 = 10.0;
/// With a log, a turn lasts this many times as long, so that by default it holds one of the syncs of each second.
const LOGGED_TIME_FACTOR: u32 = 10;
/// How long an endless script is left to run.
const ENDLESS: Duration = Duration::from_millis(300);

pub fn run(options: &Options) -> Result<()> {
    let mut cases = cases::all();
    let selected = options.comparison.select(cases.iter().map(|case| case.name.clone()).collect())?;
    cases.retain(|case| selected.contains(&case.name));
    if cases.is_empty() {
        return Ok(());
    }
    let [client_core, .., server_core] = core_affinity::get_core_ids().unwrap_or_default()[..] else {
        bail!("the server comparison needs two cores");
    };
    ensure!(core_affinity::set_for_current(client_core), "cannot pin the client to core {}", client_core.id);

    let mut board = Scoreboard::new(options.names(), &options.comparison.output);
    for cases in cases.chunk_by(|one, next| one.log == next.log) {
        let servers = options.start_servers(Some(server_core.id), cases[0].log)?;
        let mut subjects = servers.into_iter().map(Subject::fill).collect::<Result<Vec<_>>>()?;
        for case in cases {
            let rows = run_case(options, case, &mut subjects).with_context(|| case.name.clone())?;
            rows.into_iter().for_each(|row| board.add(row));
        }
    }
    board.finish()
}

fn run_case(options: &Options, case: &Case, subjects: &mut [Subject]) -> Result<Vec<Row>> {
    let comparison = &options.comparison;
    match case.job {
        Job::Load { requests, connections, pipeline, ref rates } => {
            let duration = comparison.duration * if case.log == Log::Off { 1 } else { LOGGED_TIME_FACTOR };
            let samples = comparison.interleave(subjects.len(), |index, _| {
                let rate = subjects[index].load(requests, connections, pipeline, duration)?;
                subjects[index].server.finish_rewrite().map(|()| rate)
            })?;
            let counted = if matches!(requests, Requests::Zscan) { "members" } else { "calls" };
            let row = |&(per, target): &(Per, Target)| {
                let (unit, figures) = match per {
                    Per::Second => ("s", options.figures(&samples, |rate| rate.per_second)),
                    Per::CpuSecond => ("CPU-s", options.figures(&samples, |rate| rate.per_cpu_second)),
                };
                Row::new(&case.name, &case.title, &format!("{counted}/{unit}"), target, figures)
            };
            Ok(rates.iter().map(row).collect())
        }
        Job::Stall(_) | Job::EndlessScript => {
            let samples = comparison.interleave(subjects.len(), |index, _| match case.job {
                Job::Stall(command) => subjects[index].stall(command),
                _ => subjects[index].stall_beside_endless_script(),
            })?;
            let figures = options.figures(&samples, |stall| stall.as_secs_f64() * 1e3);
            Ok(vec![Row::new(&case.name, &case.title, "ms", Target::AtMost(LONGEST_STALL_MS), figures)])
        }
    }
}

struct Rate {
    per_second: f64,
    per_cpu_second: f64,
}

/// A filled server.
struct Subject {
    server: Server,
    numbers: Numbers,
    /// Where the next ZSCAN request comes from, so that rounds do not repeat the same pages.
    next_page: usize,
    /// The requests of one full scan. A pipeline cannot wait for each cursor.
    scan_pages: Vec<Vec<u8>>,
}

impl Subject {
    fn fill(server: Server) -> Result<Self> {
        let client = &mut server.connect()?;
        send_members(client, "board", 0..MEMBERS, scattered(MEMBERS))?;
        send_members(client, "lex", 0..100_000, |_| 0)?;
        send_members(client, "queue", MEMBERS..MEMBERS + 100_000, |number| number)?;
        send_members(client, "mid", 0..1_000, scattered(MEMBERS))?;
        client.finish()?;
        for key in 0..SMALL_KEYS {
            send_members(client, &format!("small:{key:04}"), 0..10, scattered(MEMBERS))?;
        }
        client.finish()?;
        ensure!(client.call("ZCARD board")? == format!(":{MEMBERS}\r\n"), "{} lost members", server.name);
        server.finish_rewrite()?;
        Ok(Self { server, numbers: Numbers::new(MEMBERS), next_page: 0, scan_pages: Vec::new() })
    }

    fn record_scan(&mut self) -> Result<()> {
        let mut client = self.server.connect()?;
        let mut cursor = "0".to_string();
        while cursor != "0" || self.scan_pages.is_empty() {
            let command = format!("ZSCAN board {cursor} COUNT 100");
            encode(&command, self.scan_pages.push_mut(Vec::new()));
            cursor = client.call(&command)?.lines().nth(2).context("a ZSCAN reply has no cursor")?.into();
        }
        Ok(())
    }

    /// Loads the limiter and fills its window, so that its calls remove as much as they add.
    fn prepare_limiter(&mut self) -> Result<Script> {
        let mut client = self.server.connect()?;
        let name = client.load_lua(LIMITER)?;
        let script = Script::new(&format!("EVALSHA {name} 1 hits:<ky> <sequence> {LIMITER_WINDOW} 100 <sequence>"));
        if client.call("EXISTS hits:0000 hits:0001")? == ":0\r\n" {
            let mut batch = Vec::new();
            (0..LIMITER_WINDOW).for_each(|_| script.append(&mut self.numbers, &mut batch));
            client.send(&batch, LIMITER_WINDOW)?;
            client.finish()?;
        }
        Ok(script)
    }

    /// Keeps a batch in flight on each connection, so that the server has work
    /// while the client reads replies.
    fn load(&mut self, requests: Requests, connections: usize, pipeline: usize, duration: Duration) -> Result<Rate> {
        let script = match requests {
            Requests::Script(text) => Some(Script::new(text)),
            Requests::Zscan if self.scan_pages.is_empty() => self.record_scan().map(|()| None)?,
            Requests::Zscan => None,
            Requests::Limiter => Some(self.prepare_limiter()?),
        };
        let mut clients = (0..connections).map(|_| self.server.connect()).collect::<Result<Vec<_>>>()?;
        // The other servers have had the caches since this one's last turn.
        self.drive(script.as_ref(), &mut clients, pipeline, duration / 5)?;
        let (cpu_before, start) = (self.server.cpu_time()?, Instant::now());
        let done = self.drive(script.as_ref(), &mut clients, pipeline, duration)? as f64;
        let (wall, cpu) = (start.elapsed(), self.server.cpu_time()? - cpu_before);
        Ok(Rate { per_second: done / wall.as_secs_f64(), per_cpu_second: done / cpu.as_secs_f64() })
    }

    /// Returns the commands answered, or without a script, the members scanned.
    fn drive(
        &mut self,
        script: Option<&Script>,
        clients: &mut [Client],
        pipeline: usize,
        duration: Duration,
    ) -> Result<u64> {
        let (start, mut batch, mut sent) = (Instant::now(), Vec::new(), 0);
        clients.iter_mut().for_each(|client| client.strings = 0);
        for turn in (0..clients.len()).cycle() {
            let mut commands = 0;
            batch.clear();
            while commands < pipeline {
                commands += self.append_request(script, &mut batch);
            }
            clients[turn].finish()?;
            clients[turn].send(&batch, commands)?;
            sent += commands as u64;
            if start.elapsed() >= duration {
                break;
            }
        }
        clients.iter_mut().try_for_each(Client::finish)?;
        let strings: u64 = clients.iter().map(|client| client.strings).sum();
        // A page is a cursor, then a member and a score at a time.
        Ok(if script.is_some() { sent } else { (strings - sent) / 2 })
    }

    fn append_request(&mut self, script: Option<&Script>, batch: &mut Vec<u8>) -> usize {
        if let Some(script) = script {
            script.append(&mut self.numbers, batch);
            return script.commands;
        }
        batch.extend_from_slice(&self.scan_pages[self.next_page]);
        self.next_page = (self.next_page + 1) % self.scan_pages.len();
        1
    }

    /// One thread serves both connections, so that reading the long reply
    /// never takes the client's core during a timed ZSCORE.
    fn stall(&mut self, command: &str) -> Result<Duration> {
        let (mut heavy, mut probe) = (self.server.connect()?, self.server.connect()?);
        probe.call("DEL result")?;
        heavy.send_one(command)?;
        let mut longest = Duration::ZERO;
        while heavy.is_waiting() {
            let start = Instant::now();
            probe.call("ZSCORE board member:0000001")?;
            longest = longest.max(start.elapsed());
            heavy.poll()?;
        }
        // The next server shares this core: let any freeing in the background end first.
        probe.call("DEL result")?;
        sleep(Duration::from_millis(200));
        Ok(longest)
    }

    /// Redis and Valkey never answer the ZSCORE. Their wait ends with the error BUSY, which they are
    /// told to start sending after [`ENDLESS`] instead of five seconds.
    fn stall_beside_endless_script(&mut self) -> Result<Duration> {
        let [mut busy, mut probe, mut killer] =
            [self.server.connect()?, self.server.connect()?, self.server.connect()?];
        let is_peer = self.server.name != "zstore";
        if is_peer {
            killer.call(&format!("CONFIG SET busy-reply-threshold {}", ENDLESS.as_millis()))?;
        }
        let name = busy.load_lua("while true do end")?;
        busy.send_one(&format!("EVALSHA {name} 1 board"))?;
        let (started, mut longest) = (Instant::now(), Duration::ZERO);
        while started.elapsed() < ENDLESS {
            let start = Instant::now();
            let reply = probe.call("ZSCORE board member:0000001");
            longest = longest.max(start.elapsed());
            match reply {
                Err(error) if is_peer && format!("{error:#}").contains("-BUSY") => break,
                reply => drop(reply?),
            }
        }
        // This fails unless the script is still running.
        killer.call("SCRIPT KILL")?;
        ensure!(busy.finish().is_err(), "the endless script ended by itself");
        Ok(longest)
    }
}
