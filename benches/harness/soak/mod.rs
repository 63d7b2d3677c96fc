//! The `soak` mode: every feature at once on one store, for a long time.

mod actors;
pub mod churn;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use serde_json::json;
use zstore::{Expiry, ScanOptions, Store};

use self::actors::{Actor, World};
use crate::contenders::folder_on_disk;
use crate::names::Names;
use crate::output::{JsonOutput, print_table};
use crate::results::median;
use crate::threads::Stop;
use crate::{memory, parse};

const SAMPLE_EVERY: Duration = Duration::from_millis(100);
const PROGRESS_LINES: u32 = 20;

/// An actor that finishes no round in this time is stuck.
const PATIENCE: Duration = Duration::from_secs(180);

/// A shorter run is still warming up, so its memory is not judged.
const SHORTEST_JUDGED: Duration = Duration::from_secs(120);

/// The most that memory may grow from the run's second quarter to its last.
const FLAT: f64 = 1.10;

#[derive(Args)]
pub struct Options {
    /// How long to run
    #[arg(long, default_value = "10m", value_parser = parse::duration)]
    duration: Duration,
    /// Members in the largest set
    #[arg(long, default_value = "200k", value_parser = parse::count)]
    members: usize,
    /// Seed of the choices
    #[arg(long, default_value = "1")]
    seed: u64,
    /// Give the store a log, in a temporary folder under `target`, and check at the end what it kept
    #[arg(long)]
    log: bool,
    #[command(flatten)]
    output: JsonOutput,
}

struct Running<'scope> {
    name: &'static str,
    rounds: &'scope AtomicU64,
    thread: ScopedJoinHandle<'scope, Result<()>>,
}

pub fn run(options: &Options) -> Result<()> {
    options.output.check()?;
    let folder = options.log.then(folder_on_disk);
    let (store, stop) = (folder.as_ref().map(Store::open).transpose()?.unwrap_or_default(), Stop::default());
    let members = Names::generate("user:", options.members, 12..=60)?;
    let world = World::new(&store, &members)?;
    let actors = actors::all();
    let rounds: Vec<_> = actors.iter().map(|_| AtomicU64::new(0)).collect();

    let resident = thread::scope(|scope| {
        let (world, stop) = (&world, &stop);
        let mut running = Vec::new();
        for ((&Actor { name, round }, rounds), index) in actors.iter().zip(&rounds).zip(0..) {
            let mut rng = SmallRng::seed_from_u64(options.seed.rotate_left(32) ^ index);
            let thread = scope.spawn(move || {
                while !stop.is_raised() {
                    round(world, &mut rng)?;
                    rounds.fetch_add(1, Relaxed);
                }
                Ok(())
            });
            running.push(Running { name, rounds, thread });
        }
        let resident = monitor(&running, stop, options.duration);
        for Running { name, thread, .. } in running {
            let outcome = thread.join().unwrap_or_else(|_| Err(anyhow!("it panicked")));
            outcome.with_context(|| format!("violation in {name:?}"))?;
        }
        anyhow::Ok(resident)
    })?;
    world.check_totals().context("violation at the end")?;
    if let Some(folder) = &folder {
        check_recovery(&store, folder.path()).context("violation in the log")?;
    }

    let quarter =
        |index: usize| median(&resident[resident.len() * index / 4..(resident.len() * (index + 1)).div_ceil(4)]);
    let (early, late) = (quarter(1), quarter(3));
    let counts: Vec<_> = actors.iter().zip(&rounds).map(|(actor, rounds)| (actor.name, rounds.load(Relaxed))).collect();
    if !options.output.replaces_table() {
        let rows = counts.iter().map(|(name, rounds)| vec![name.to_string(), format!("{rounds} rounds")]);
        print_table(1, &rows.collect::<Vec<_>>());
    }
    options
        .output
        .write(&json!({ "rounds": counts, "sample_seconds": SAMPLE_EVERY.as_secs_f64(), "resident_mb": resident }))?;

    let memory = format!("{early:.1} MB in the second quarter, {late:.1} MB in the last");
    if options.duration < SHORTEST_JUDGED {
        eprintln!("no violation; too short a run to judge memory: {memory}");
        return Ok(());
    }
    ensure!(late <= early * FLAT, "memory grew: {memory}");
    eprintln!("no violation, and memory is flat: {memory}");
    Ok(())
}

/// Opens a copy of the folder, which is what a kill would leave, and compares the keys that have no deadline.
fn check_recovery(store: &Store, folder: &Path) -> Result<()> {
    let saves = || store.log_status().map(|status| (status.saves.count, status.saves.is_running));
    let copy = loop {
        store.sync()?;
        let (before, copy) = (saves(), folder_on_disk());
        let copied = copy_folder(folder, copy.path());
        // A save replaces files while they are being copied.
        if before == saves() && before.is_some_and(|(_, is_running)| !is_running) {
            break copied.map(|()| copy)?;
        }
        thread::sleep(SAMPLE_EVERY);
    };
    let lasting = |store: &Store| -> BTreeMap<_, _> {
        let keys = store.scan_iter(ScanOptions::new()).filter(|key| matches!(store.ttl(key), Expiry::Persistent));
        keys.map(|key| (key.to_vec(), store.zrange(&key, 0, -1))).collect()
    };
    ensure!(lasting(&Store::open(&copy)?) == lasting(store), "the recovered store differs");
    Ok(())
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        let (from, to) = (from.join(&name), to.join(&name));
        if from.is_dir() { copy_folder(&from, &to) } else { fs::copy(from, to).map(drop) }
    })
}

/// Samples resident megabytes until the time is up or an actor fails, and then
/// until all have stopped. Ends the process if one is stuck, since it cannot be joined.
fn monitor(running: &[Running<'_>], stop: &Stop, duration: Duration) -> Vec<f64> {
    let start = Instant::now();
    let mut progress = vec![(0, start); running.len()];
    let (mut resident, mut lines) = (Vec::new(), 0);
    loop {
        thread::sleep(SAMPLE_EVERY);
        let megabytes = memory::resident() as f64 / 1e6;
        resident.push(megabytes);
        if start.elapsed() >= duration / PROGRESS_LINES * (lines + 1) && lines < PROGRESS_LINES {
            lines += 1;
            let rounds: u64 = progress.iter().map(|(rounds, _)| rounds).sum();
            eprintln!("{:>7.1} s {megabytes:>8.1} MB {rounds:>12} rounds", start.elapsed().as_secs_f64());
        }
        for (actor, (seen, since)) in running.iter().zip(&mut progress) {
            let rounds = actor.rounds.load(Relaxed);
            if rounds > *seen || actor.thread.is_finished() {
                (*seen, *since) = (rounds, Instant::now());
            } else if since.elapsed() > PATIENCE {
                eprintln!("error: {:?} has made no progress for {PATIENCE:?}", actor.name);
                std::process::exit(1);
            }
        }
        let finished = running.iter().filter(|actor| actor.thread.is_finished()).count();
        if finished == running.len() {
            return resident;
        }
        if finished > 0 || start.elapsed() >= duration {
            stop.raise();
        }
    }
}
