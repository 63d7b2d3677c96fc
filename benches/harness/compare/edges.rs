//! Unusual loads on zstore alone, each of which would show a stall, a cliff or a hidden cost.

use std::hint::black_box;
use std::pin::Pin;
use std::sync::{Barrier, RwLock};
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cpu_time::ProcessTime;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use zstore::{End, Members, Store};

use super::boards::memory_against_a_set;
use crate::contenders::{Kind, folder_on_disk};
use crate::memory;
use crate::names::Names;
use crate::results::{Figure, Row, Target, median};
use crate::threads::Stop;

const KEY: &str = "key";

/// Takes one figure, given an empty store in a fresh process.
type Probe = fn(&Store) -> Result<f64>;

pub struct Edge {
    name: &'static str,
    title: &'static str,
    unit: &'static str,
    at_most: f64,
    measure: Probe,
}

const fn edge(name: &'static str, title: &'static str, at_most: f64, unit: &'static str, measure: Probe) -> Edge {
    Edge { name, title, unit, at_most, measure }
}

pub const ALL: &[Edge] = &[
    edge("zmscore", "ZMSCORE of 300,000 beside ZADDs of 513, against alone", 2.0, "times", zmscore),
    edge("dbsize", "longest DBSIZE with 1M deadlines", 1.0, "ms", dbsize),
    edge("timeout", "a 50 ms future after FLUSHALL of 5M keys", 60.0, "ms", timeout),
    edge("save-delay", "longest ZADD beside a save of 5M keys, with the log on", 10.0, "ms", save_delay),
    edge("futures", "each of 32,000 futures on a key, against 4,000", 2.0, "times", futures),
    edge("batch-513", "CPU for ZADDs of 513, against 512", 2.0, "times", batches),
    edge("member-65", "CPU for a key with a member of 65 bytes, against 64", 2.0, "times", long_member),
    // What Redis takes.
    edge("member-65-memory", "a key with a member of 65 bytes", 961.0, "bytes", long_member_bytes),
    edge("snapshot-rank", "a snapshot's rank after 100,000 writes", 50.0, "µs", snapshot_rank),
    edge("board-memory", "a leaderboard of 500,000, against a plain set", 1.0, "times", memory_against_a_set),
    edge("idle-stores", "CPU of 4,000 idle stores", 0.5, "% of a core", idle_stores),
    edge("sleepers", "writes beside 4,000 sleeping threads, against alone", 2.0, "times", sleepers),
];

impl Edge {
    pub fn name(&self) -> String {
        format!("{}/edges", self.name)
    }

    pub fn run(&self) -> Result<Row> {
        // Never freed, because that takes seconds and the process is ending.
        let figure = (self.measure)(Box::leak(Box::new(Store::new())))?;
        let figures = vec![Figure::new(Kind::Zstore.name(), false, vec![figure])];
        Ok(Row::new(&self.name(), self.title, self.unit, Target::AtMost(self.at_most), figures))
    }
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

/// On all of the process's threads.
fn cpu_seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = ProcessTime::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

fn median_of_three(measure: impl FnMut(usize) -> Result<f64>) -> Result<f64> {
    Ok(median(&(0..3).map(measure).collect::<Result<Vec<_>>>()?))
}

/// Loads [`KEY`] with 300,000 members, and returns them.
fn load(store: &Store) -> Result<Names> {
    let mut rng = SmallRng::seed_from_u64(0);
    let names = Names::generate("user:", 300_000, 14..=14)?;
    let members: Members = names.iter().map(|name| (name, rng.random())).collect();
    store.zload(KEY, &members, None)?;
    Ok(names)
}

fn move_batch(store: &Store, names: &Names, len: usize, rng: &mut SmallRng) -> Result<()> {
    let first = rng.random_range(0..names.len() - len);
    store.zadd_multiple(KEY, (first..first + len).map(|index| (names.get(index), rng.random())))?;
    Ok(())
}

fn zmscore(store: &Store) -> Result<f64> {
    let names = load(store)?;
    let read = |_| {
        seconds(|| {
            ensure!(store.zmscore(KEY, names.iter()).iter().all(Option::is_some), "a member is missing");
            Ok(())
        })
    };
    let alone = median_of_three(read)?;
    let beside = median_of_three(|round| {
        let (stop, start) = (Stop::default(), Instant::now());
        thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let rng = &mut SmallRng::seed_from_u64(1 + round as u64);
                // The limit lets a starved read end.
                while !stop.is_raised() && start.elapsed() < Duration::from_secs(1) {
                    move_batch(store, &names, 513, rng)?;
                }
                anyhow::Ok(())
            });
            thread::sleep(Duration::from_millis(10));
            let took = read(round);
            stop.raise();
            writer.join().expect("the writer panicked").and(took)
        })
    })?;
    Ok(beside / alone)
}

fn dbsize(store: &Store) -> Result<f64> {
    const KEYS: u32 = 1_000_000;
    for number in 0..KEYS {
        store.zadd(number.to_be_bytes(), "member", 0.0)?;
        store.expire(number.to_be_bytes(), Duration::from_mins(5) * number / KEYS);
    }
    let call = |_| {
        thread::sleep(Duration::from_millis(20));
        let start = Instant::now();
        black_box(store.dbsize());
        start.elapsed().as_secs_f64() * 1e3
    };
    Ok((0..20).map(call).fold(0.0, f64::max))
}

fn timeout(store: &Store) -> Result<f64> {
    for number in 0..5_000_000_u32 {
        store.zadd(number.to_be_bytes(), "member", 0.0)?;
    }
    store.flushall();
    let took = seconds(|| {
        let popped = pollster::block_on(store.bzmpop_async([KEY], End::Min, 1, Some(Duration::from_millis(50))));
        ensure!(popped.is_none(), "an empty store gave a member");
        Ok(())
    })?;
    Ok(took * 1e3)
}

fn save_delay(_: &Store) -> Result<f64> {
    const KEYS: u32 = 5_000_000;
    let folder = folder_on_disk();
    let store: &Store = Box::leak(Box::new(Store::open(&folder)?));
    for number in 0..KEYS {
        store.zadd(number.to_be_bytes(), "member", 0.0)?;
    }
    let rng = &mut SmallRng::seed_from_u64(0);
    median_of_three(|_| {
        thread::scope(|scope| {
            let (saver, mut longest) = (scope.spawn(|| store.save()), 0.0_f64);
            while !saver.is_finished() {
                let (key, score) = (rng.random_range(0..KEYS).to_be_bytes(), rng.random());
                longest = longest.max(seconds(|| Ok(store.zadd(key, "member", score).map(drop)?))?);
            }
            ensure!(saver.join().expect("the saver panicked")?.keys == u64::from(KEYS), "the save lacks keys");
            Ok(longest * 1e3)
        })
    })
}

fn futures(store: &Store) -> Result<f64> {
    let each = |count: u32| {
        let context = &mut Context::from_waker(Waker::noop());
        let mut futures: Vec<_> = (0..count).map(|_| store.bzmpop_async([KEY], End::Min, 1, None)).collect();
        let took = seconds(|| {
            ensure!(futures.iter_mut().all(|future| Pin::new(future).poll(context).is_pending()), "none should pop");
            for future in &mut futures {
                store.zadd(KEY, "job", 0.0)?;
                ensure!(Pin::new(future).poll(context).is_ready(), "the first in the queue was not served");
            }
            Ok(())
        })?;
        Ok(took / f64::from(count))
    };
    let few = median_of_three(|_| each(4_000))?;
    Ok(each(32_000)? / few)
}

fn batches(store: &Store) -> Result<f64> {
    let names = load(store)?;
    let rng = &mut SmallRng::seed_from_u64(1);
    let mut cost = |len| cpu_seconds(|| (0..200).try_for_each(|_| move_batch(store, &names, len, rng)));
    median_of_three(|_| Ok(cost(513)? / cost(512)?))
}

const ONE_MEMBER_KEYS: usize = 50_000;

/// Creates keys that no other `len` and `round` has, and updates each once.
fn one_member_keys(store: &Store, len: usize, round: usize) -> Result<()> {
    let member = vec![b'm'; len];
    for number in 0..ONE_MEMBER_KEYS {
        let key = format!("{len}:{round}:{number}");
        store.zadd(&key, &member, 0.0)?;
        store.zincr(&key, &member, 1.0)?;
    }
    Ok(())
}

fn long_member(store: &Store) -> Result<f64> {
    let cost = |len, round| cpu_seconds(|| one_member_keys(store, len, round));
    median_of_three(|round| Ok(cost(65, round)? / cost(64, round)?))
}

fn long_member_bytes(store: &Store) -> Result<f64> {
    let before = memory::resident();
    one_member_keys(store, 65, 0)?;
    Ok(memory::resident().saturating_sub(before) as f64 / ONE_MEMBER_KEYS as f64)
}

/// The median of the first few ranks of changed members, which lets one of them pay for an index.
fn snapshot_rank(store: &Store) -> Result<f64> {
    let names = load(store)?;
    let snapshot = store.snapshot(KEY);
    for name in names.iter().take(100_000) {
        store.zincr(KEY, name, 1.0)?;
    }
    let rank = |name| {
        seconds(|| {
            ensure!(snapshot.zrank(name).is_some(), "a member has no rank");
            Ok(())
        })
    };
    Ok(median(&names.iter().step_by(10_000).take(9).map(rank).collect::<Result<Vec<_>>>()?) * 1e6)
}

fn idle_stores(_: &Store) -> Result<f64> {
    for _ in 0..4_000 {
        Box::leak(Box::new(Store::new())).zadd(KEY, "member", 0.0)?;
    }
    thread::sleep(Duration::from_millis(500));
    let (cpu, start) = (ProcessTime::now(), Instant::now());
    thread::sleep(Duration::from_millis(1500));
    Ok(100.0 * cpu.elapsed().div_duration_f64(start.elapsed()))
}

fn sleepers(store: &Store) -> Result<f64> {
    const THREADS: usize = 4_000;
    let write = |score: u32| store.zadd(KEY, [(score % 10) as u8], score.into()).map(drop);
    let writes = |_| seconds(|| Ok((0..300_000).try_for_each(write)?));
    let alone = median_of_three(writes)?;
    let (written, gate) = (Barrier::new(THREADS + 1), RwLock::new(()));
    thread::scope(|scope| {
        let _closed = gate.write();
        for _ in 0..THREADS {
            let sleeper = thread::Builder::new().spawn_scoped(scope, || {
                write(0).expect("the score is a number");
                written.wait();
                drop(gate.read());
            });
            // Unwinding would wait for ever on the threads at the barrier.
            if let Err(error) = sleeper {
                eprintln!("error: cannot start {THREADS} threads: {error}");
                std::process::exit(1);
            }
        }
        written.wait();
        thread::sleep(Duration::from_millis(200));
        Ok(median_of_three(writes)? / alone)
    })
}
