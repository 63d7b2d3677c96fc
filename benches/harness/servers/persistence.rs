//! The `persistence` mode: each server saves, loads and recovers its own files, on all cores.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Options;
use super::client::{Client, TIMEOUT, encode};
use super::process::{Log, Server};
use super::script::{scattered, send_members};
use crate::results::{Row, Scoreboard, Target};
use crate::threads::Stop;

const LONGEST_WRITE_MS: f64 = 50.0;

#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    keys: u64,
    members: u64,
    log: Log,
    steps: &'static [Step],
}

const fn unlogged(name: &'static str, keys: u64, members: u64) -> Shape {
    Shape { name, keys, members, log: Log::Off, steps: &STEPS }
}

const KILLED: Shape = Shape { log: Log::EverySecond, steps: &[RESTART], ..unlogged("1m-log", 1, 1_000_000) };
const MANY_KEYS: Shape = Shape {
    log: Log::EverySecond,
    steps: &[Step { target: Target::AtMost(10.0), ..WRITE_DELAY }],
    ..unlogged("5m-keys", 5_000_000, 1)
};
const FULL: &[Shape] = &[unlogged("5m", 1, 5_000_000), unlogged("500k-keys", 500_000, 10), KILLED, MANY_KEYS];
const QUICK: &[Shape] = &[unlogged("500k", 1, 500_000), unlogged("50k-keys", 50_000, 10), KILLED];

struct Step {
    name: &'static str,
    title: &'static str,
    target: Target,
    time: fn(&mut Server, Shape) -> Result<Duration>,
}

const WRITE_DELAY: Step = Step {
    name: "write-delay",
    title: "longest ZADD during BGSAVE",
    target: Target::AtMost(LONGEST_WRITE_MS),
    time: longest_write,
};
const RESTART: Step =
    Step { name: "restart", title: "restart after a kill", target: Target::Ratio(3.0), time: restart };
const STEPS: [Step; 3] = [
    Step { name: "save", title: "SAVE", target: Target::Ratio(2.0), time: save },
    WRITE_DELAY,
    Step { name: "load", title: "start and load", target: Target::Ratio(2.0), time: load },
];

pub fn run(options: &mut Options) -> Result<()> {
    options.comparison.take_fewer_rounds();
    let comparison = &options.comparison;
    let shapes = if comparison.quick { QUICK } else { FULL };
    let name = |step: &Step, shape: &Shape| format!("{}/{}", step.name, shape.name);
    let names = shapes.iter().flat_map(|shape| shape.steps.iter().map(|step| name(step, shape)));
    let selected = comparison.select(names.collect())?;
    if selected.is_empty() {
        return Ok(());
    }

    let mut board = Scoreboard::new(options.names(), &comparison.output);
    for &shape in shapes {
        let steps: Vec<_> = shape.steps.iter().filter(|step| selected.contains(&name(step, &shape))).collect();
        if steps.is_empty() {
            continue;
        }
        let mut servers = options.start_servers(None, shape.log)?;
        servers.iter_mut().try_for_each(|server| fill(server, shape))?;
        for step in steps {
            let name = name(step, &shape);
            let samples = comparison.interleave(servers.len(), |index, _| (step.time)(&mut servers[index], shape));
            let figures = options.figures(&samples.with_context(|| name.clone())?, |time| time.as_secs_f64() * 1e3);
            board.add(Row::new(&name, step.title, "ms", step.target, figures));
        }
    }
    board.finish()
}

/// Ends with a save, so that there is always a file to load.
fn fill(server: &mut Server, shape: Shape) -> Result<()> {
    let client = &mut server.connect()?;
    let score = scattered(shape.keys * shape.members);
    for key in 0..shape.keys {
        let first = key * shape.members;
        send_members(client, &format!("board:{key}"), first..first + shape.members, &score)?;
        if key % 1000 == 999 {
            client.finish()?;
        }
    }
    client.finish()?;
    server.finish_rewrite()?;
    save(server, shape).map(drop)
}

fn save(server: &mut Server, _: Shape) -> Result<Duration> {
    let mut client = server.connect()?;
    let start = Instant::now();
    client.call("SAVE")?;
    Ok(start.elapsed())
}

fn load(server: &mut Server, shape: Shape) -> Result<Duration> {
    let took = server.restart()?;
    let mut client = server.connect()?;
    for (command, expected) in [("DBSIZE", shape.keys), ("ZCARD board:0", shape.members)] {
        let reply = client.call(command)?;
        ensure!(reply == format!(":{expected}\r\n"), "after loading, {} answers {command} with {reply:?}", server.name);
    }
    Ok(took)
}

/// Kills a server whose log holds as many single ZADDs since its last rewrite as the set has members.
fn restart(server: &mut Server, shape: Shape) -> Result<Duration> {
    const BATCH: u64 = 1000;
    let (mut client, mut batch) = (server.connect()?, Vec::new());
    client.call("BGREWRITEAOF")?;
    server.finish_rewrite()?;
    for _ in 0..shape.members / BATCH {
        batch.clear();
        for _ in 0..BATCH {
            let (member, score) = (fastrand::u64(..shape.members), fastrand::u64(..shape.members));
            encode(&format!("ZADD board:0 {score} member:{member:07}"), &mut batch);
        }
        client.send(&batch, BATCH as usize)?;
        client.finish()?;
    }
    server.finish_rewrite()?;
    let sample = "ZRANGE board:0 0 999 WITHSCORES";
    let before = client.call(sample)?;
    let took = load(server, shape)?;
    ensure!(server.connect()?.call(sample)? == before, "{} lost writes", server.name);
    Ok(took)
}

/// One client moves scores, a call at a time, from before a save to its end.
fn longest_write(server: &mut Server, shape: Shape) -> Result<Duration> {
    let (mut writer, mut saver, stop) = (server.connect()?, server.connect()?, Stop::default());
    thread::scope(|scope| {
        let writes = scope.spawn(|| {
            let total = shape.keys * shape.members;
            let mut longest = Duration::ZERO;
            while !stop.is_raised() {
                let (member, score) = (fastrand::u64(..total), fastrand::u64(..total));
                let command = format!("ZADD board:{} {score} member:{member:07}", member / shape.members);
                let start = Instant::now();
                writer.call(&command)?;
                longest = longest.max(start.elapsed());
            }
            Ok(longest)
        });
        let saved = background_save(&mut saver);
        stop.raise();
        saved.and(writes.join().expect("the writer panicked"))
    })
}

fn background_save(client: &mut Client) -> Result<()> {
    let pause = || thread::sleep(Duration::from_millis(20));
    pause();
    client.call("BGSAVE")?;
    let start = Instant::now();
    loop {
        pause();
        let info = client.call("INFO persistence")?;
        if info.contains("rdb_bgsave_in_progress:0") {
            ensure!(info.contains("rdb_last_bgsave_status:ok"), "BGSAVE failed");
            return Ok(());
        }
        ensure!(start.elapsed() < TIMEOUT, "BGSAVE did not end in {TIMEOUT:?}");
    }
}
