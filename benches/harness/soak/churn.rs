//! The `churn` mode: threads rewrite constant data, and resident memory must stay within its bound.

use std::panic::{self, AssertUnwindSafe};
use std::sync::RwLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use zstore::{Members, Store};

use crate::names::Names;
use crate::output::{JsonOutput, print_table};
use crate::{child, memory, parse};

/// The bound is this many times a fresh load of the live data, plus the allowance.
const FRESH_LOADS: f64 = 2.0;
const ALLOWANCE_MB: f64 = 64.0;

const SAMPLE_EVERY: Duration = Duration::from_millis(10);
const BATCH: usize = 1_000;
const TTL: Duration = Duration::from_millis(10);

#[derive(Args)]
pub struct Options {
    /// Run only these [default: all]
    cases: Vec<Case>,
    /// Run each case with each of these numbers of threads
    #[arg(long, default_value = "2,8,64", value_delimiter = ',', value_parser = parse::some_threads)]
    threads: Vec<usize>,
    /// How long each run lasts
    #[arg(long, default_value = "1m", value_parser = parse::duration)]
    duration: Duration,
    /// How many runs go on at once
    #[arg(long, default_value = "5", value_parser = parse::some_threads)]
    jobs: usize,
    #[command(flatten)]
    output: JsonOutput,
    /// In a child process: which run to make
    #[arg(long, hide = true)]
    child: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Case {
    /// Each thread adds and removes a member of 100 bytes, on its own key
    LongMember,
    /// Each thread updates its own member of 1 MiB, all on one key
    HugeMember,
    /// Each thread loads 200 members into its own key, and deletes it
    Del,
    /// Each thread loads 200 members into one new key after another, with 10 ms to live
    Ttl,
    /// Each thread moves 1,000 of the 10,000 members of its own key with one ZADD
    Batch,
}

/// One thread's part in a case.
struct Churner {
    case: Case,
    key: String,
    members: Members,
}

impl Churner {
    fn new(case: Case, thread: usize) -> Result<Self> {
        let (count, len) = match case {
            Case::LongMember => (1, 100),
            Case::HugeMember => (1, 1 << 20),
            Case::Del | Case::Ttl => (200, 14),
            Case::Batch => (10 * BATCH, 14),
        };
        let names = Names::generate(&format!("{thread}:"), count, len..=len)?;
        let key = if matches!(case, Case::HugeMember) { "shared".into() } else { format!("own:{thread}") };
        Ok(Self { case, key, members: names.iter().zip((0..).map(f64::from)).collect() })
    }

    fn churn(&self, store: &Store, round: u64) -> Result<()> {
        let Self { key, members, .. } = self;
        let (member, _) = members.first().expect("every case has a member");
        match self.case {
            Case::LongMember => {
                store.zadd(key, member, 0.0)?;
                ensure!(store.zrem(key, member), "ZREM missed its member");
            }
            Case::HugeMember => _ = store.zadd(key, member, round as f64)?,
            Case::Del => {
                store.zload(key, members, None)?;
                ensure!(store.del(key), "DEL missed its key");
            }
            Case::Ttl => _ = store.zload(format!("{key}:{round}"), members, Some(store.now() + TTL))?,
            Case::Batch => {
                let batch = members.iter().skip(round as usize * BATCH % members.len()).take(BATCH);
                store.zadd_multiple(key, batch.map(|(member, score)| (member, score + round as f64)))?;
            }
        }
        Ok(())
    }
}

/// Memory is the rise in resident memory since before the store was made.
#[derive(Serialize, Deserialize)]
struct Outcome {
    case: String,
    threads: usize,
    seconds: f64,
    rounds: u64,
    /// No round was finished in the second half of the run.
    stuck: bool,
    fresh_mb: f64,
    bound_mb: f64,
    peak_mb: f64,
}

impl Outcome {
    fn verdict(&self) -> Result<(), &'static str> {
        match self {
            Self { peak_mb, bound_mb, .. } if peak_mb > bound_mb => Err("OVER"),
            Self { stuck: true, .. } => Err("STUCK"),
            _ => Ok(()),
        }
    }

    fn cells(&self) -> Vec<String> {
        let counts = [self.case.clone(), self.threads.to_string(), self.rounds.to_string()];
        let figures = [self.seconds, self.fresh_mb, self.bound_mb, self.peak_mb].map(|figure| format!("{figure:.1}"));
        counts.into_iter().chain(figures).chain([self.verdict().err().unwrap_or("ok").into()]).collect()
    }
}

pub fn run(options: &Options) -> Result<()> {
    let cases = if options.cases.is_empty() { Case::value_variants() } else { &options.cases };
    let runs: Vec<_> =
        options.threads.iter().flat_map(|&threads| cases.iter().map(move |&case| (case, threads))).collect();
    if let Some(index) = options.child {
        let &(case, threads) = runs.get(index).context("no such run")?;
        return child::report(&churn(case, threads, options.duration)?);
    }

    options.output.check()?;
    let in_child = |index: usize| {
        let (mut outcome, (case, threads)) = (None, runs[index]);
        child::run(&["--child", &index.to_string()], |reported| outcome = Some(reported))
            .and_then(|()| outcome.context("it reported nothing"))
            .with_context(|| format!("{} with {threads} threads failed", case.name()))
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(options.jobs).build()?;
    let outcomes: Vec<Outcome> =
        pool.install(|| (0..runs.len()).into_par_iter().with_max_len(1).map(in_child).collect::<Result<_>>())?;

    if !options.output.replaces_table() {
        let header = ["case", "threads", "rounds", "seconds", "fresh MB", "bound MB", "peak MB", ""];
        let rows = [header.map(String::from).into()].into_iter().chain(outcomes.iter().map(Outcome::cells));
        print_table(1, &rows.collect::<Vec<_>>());
    }
    options.output.write(&outcomes)?;
    let failed = outcomes.iter().filter(|outcome| outcome.verdict().is_err()).count();
    ensure!(failed == 0, "{failed} of {} runs failed", outcomes.len());
    Ok(())
}

impl Case {
    fn name(self) -> String {
        self.to_possible_value().expect("no case is hidden").get_name().into()
    }
}

/// Stops as soon as memory is over the bound, before it can exhaust the machine's.
/// The threads run on until the process ends, so that one that is stuck cannot hold up the verdict.
fn churn(case: Case, threads: usize, duration: Duration) -> Result<Outcome> {
    let churners = (0..threads).map(|thread| Churner::new(case, thread)).collect::<Result<Vec<_>>>()?;
    let before = memory::resident();
    let megabytes = || memory::resident().saturating_sub(before) as f64 / 1e6;
    let store = Store::new();
    churners.iter().try_for_each(|churner| store.zadd_multiple(&churner.key, churner.members.iter()).map(drop))?;
    let (loaded_mb, key_mb) = (megabytes(), store.stats().bytes as f64 / 1e6 / threads as f64);
    let (mut fresh_mb, bound) = (loaded_mb, |fresh_mb| FRESH_LOADS * fresh_mb + ALLOWANCE_MB);

    static ROUNDS: AtomicU64 = AtomicU64::new(0);
    static GATE: RwLock<()> = RwLock::new(());
    let closed = GATE.write();
    for churner in churners {
        let store = store.clone();
        thread::Builder::new().spawn(move || {
            drop(GATE.read());
            let rounds =
                || (1..).try_for_each(|round| churner.churn(&store, round).map(|()| _ = ROUNDS.fetch_add(1, Relaxed)));
            if let Ok(Err(error)) = panic::catch_unwind(AssertUnwindSafe(rounds)) {
                eprintln!("error: {error:#}");
            }
            process::exit(1)
        })?;
    }
    drop(closed);

    let (start, mut peak_mb) = (Instant::now(), fresh_mb);
    let mut early_rounds = 0;
    while start.elapsed() < duration && peak_mb <= bound(fresh_mb) {
        if start.elapsed() < duration / 2 {
            early_rounds = ROUNDS.load(Relaxed);
        }
        let (since, earlier_rounds) = (Instant::now(), ROUNDS.load(Relaxed));
        thread::sleep(SAMPLE_EVERY);
        if let Case::Ttl = case {
            // The keys of the last 10 ms are live data too. They are counted here, and not by the store.
            let made = (ROUNDS.load(Relaxed) - earlier_rounds) as f64;
            fresh_mb = fresh_mb.max(loaded_mb + key_mb * made * TTL.div_duration_f64(since.elapsed()));
        }
        peak_mb = peak_mb.max(megabytes());
    }
    let (seconds, rounds) = (start.elapsed().as_secs_f64(), ROUNDS.load(Relaxed));
    Ok(Outcome {
        case: case.name(),
        threads,
        seconds,
        rounds,
        stuck: rounds == early_rounds,
        fresh_mb,
        bound_mb: bound(fresh_mb),
        peak_mb,
    })
}
