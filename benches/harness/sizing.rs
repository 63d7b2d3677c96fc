//! The default mode: a workload described by options, on each contender.

use std::iter::repeat_n;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use hdrhistogram::Histogram;
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;

use crate::contenders::{Contender, Kind, ScanPlan, with_contender};
use crate::dataset::{Dataset, Scores};
use crate::mix::{Choice, Mix, Op};
use crate::names::Names;
use crate::output::{JsonOutput, print_table, progress_bar, short};
use crate::verify::{AuditedSet, Verdict};
use crate::workload::{Clock, Pass, Role, Step, Workload};
use crate::{memory, parse};

/// Members in all keys together.
const DEFAULT_TOTAL: usize = 1_000_000;
const MAX_TOTAL: usize = 1_000_000_000;

/// Filling, rates, latencies and verifying.
const STEPS_PER_CONTENDER: usize = 4;

#[derive(Args)]
pub struct Options {
    /// Threads that make the mix's writes
    #[arg(long, default_value = "1", value_parser = parse::threads)]
    writers: usize,
    /// Threads that make the mix's reads
    #[arg(long, default_value = "0", value_parser = parse::threads)]
    readers: usize,
    /// Threads that make the whole mix, reads and writes
    #[arg(long, default_value = "0", value_parser = parse::threads)]
    clients: usize,
    /// Threads that scan whole sets
    #[arg(long, default_value = "1", value_parser = parse::threads)]
    scanners: usize,
    /// Weights of zadd, zincrby, zrem, readd, queue, limit, transfer, zscore, zrank and top10
    #[arg(long, default_value = Mix::LEADERBOARD)]
    mix: Mix,
    /// Number of sets
    #[arg(long, default_value = "1", value_parser = parse::count)]
    keys: usize,
    /// Members in each set, such as 500, 10k or 1M [default: 1M divided among the keys]
    #[arg(long, value_parser = parse::count)]
    members: Option<usize>,
    /// Bytes in a member: a number or a range
    #[arg(long, default_value = "12-14", value_parser = parse::lengths)]
    member_len: RangeInclusive<usize>,
    /// Take each set's members from this file, one on each line
    #[arg(long, value_name = "FILE", conflicts_with_all = ["members", "member_len"])]
    members_file: Option<PathBuf>,
    /// How calls choose their key and member
    #[arg(long, default_value = "uniform")]
    choice: Choice,
    /// ZSCAN's COUNT
    #[arg(long, default_value = "100", value_parser = parse::count)]
    count: usize,
    /// ZSCAN's MATCH
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: Option<String>,
    /// Length of each of the three passes: rates, latencies and verifying
    #[arg(long, default_value = "1s", value_parser = parse::duration)]
    duration: Duration,
    /// Seed of the scores and of the choices
    #[arg(long, default_value = "1")]
    seed: u64,
    /// Run only these, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    contender: Vec<Kind>,
    #[command(flatten)]
    output: JsonOutput,
}

impl Options {
    fn roles(&self) -> Result<Vec<Role>> {
        let mut roles = vec![Role::Calls(self.mix.clone()); self.clients];
        for (threads, writes, option, calls) in
            [(self.writers, true, "--writers", "writes"), (self.readers, false, "--readers", "reads")]
        {
            if threads > 0 {
                let mix = self.mix.only(|op| op.writes() == writes);
                let mix = mix.with_context(|| format!("--mix has no {calls}: add some, or pass {option} 0"))?;
                roles.extend(repeat_n(Role::Calls(mix), threads));
            }
        }
        roles.extend(repeat_n(Role::Scans, self.scanners));
        ensure!(!roles.is_empty(), "no threads: raise --writers, --readers, --clients or --scanners");
        ensure!(self.keys > 1 || self.mix.ops().all(|op| op != Op::Transfer), "transfer needs --keys 2 or more");
        Ok(roles)
    }

    fn dataset(&self) -> Result<Dataset> {
        let from_file = self.members_file.as_deref().map(Names::read).transpose()?;
        let count = from_file.as_ref().map(Names::len).or(self.members).unwrap_or(DEFAULT_TOTAL.div_ceil(self.keys));
        ensure!(
            self.keys.saturating_mul(count) <= MAX_TOTAL,
            "{} keys of {count} members each are over the limit of {MAX_TOTAL} members in all",
            self.keys
        );
        let members = from_file.map_or_else(|| Names::generate("user:", count, self.member_len.clone()), Ok)?;
        Dataset::new(self.keys, members, Scores::Random)
    }

    fn plan(&self) -> ScanPlan {
        ScanPlan::new(self.count, self.pattern.as_deref())
    }
}

#[derive(Serialize)]
struct Latency {
    operation: String,
    samples: u64,
    p50_ns: u64,
    p99_ns: u64,
    p999_ns: u64,
    max_ns: u64,
}

impl Latency {
    fn new((step, nanos): (&Step, &Histogram<u64>)) -> Self {
        Self {
            operation: match step {
                Step::Call(op) => op.to_string(),
                Step::ScanPage => "scan page".into(),
            },
            samples: nanos.len(),
            p50_ns: nanos.value_at_quantile(0.5),
            p99_ns: nanos.value_at_quantile(0.99),
            p999_ns: nanos.value_at_quantile(0.999),
            max_ns: nanos.max(),
        }
    }
}

#[derive(Serialize)]
struct Report {
    contender: &'static str,
    operations_per_second: f64,
    scanned_members_per_second: f64,
    full_scans_per_second: f64,
    peak_memory_bytes: usize,
    latencies: Vec<Latency>,
    promises_exactly_once: bool,
    verification: Verdict,
}

pub fn run(options: &Options) -> Result<()> {
    let roles = options.roles()?;
    ensure!(!options.contender.iter().any(|kind| kind.has_log()), "contenders with a log run only in `compare`");
    let mut kinds = Kind::selected(&options.contender);
    kinds.retain(|kind| !kind.has_log());
    kinds.retain(|&kind| {
        let beyond = roles.iter().find_map(|role| role.beyond(kind));
        beyond.inspect(|op| eprintln!("leaving out {}, which cannot do {op}", kind.name())).is_none()
    });
    ensure!(!kinds.is_empty(), "no chosen contender can run this mix");
    let dataset = options.dataset()?;
    options.output.check()?;

    let workload = Workload::new(&dataset, roles, options.choice, options.plan());
    let bar = progress_bar(kinds.len() * STEPS_PER_CONTENDER);
    let measure_kind = |&kind: &Kind| {
        // Never freed, or the next contender would reuse memory that is already resident.
        let any = &*Box::leak(Box::new(kind.create()));
        with_contender!(any, |contender| measure(kind, contender, &dataset, &workload, options, &bar))
    };
    let reports: Vec<_> = kinds.iter().map(measure_kind).collect();
    bar.finish_and_clear();

    if !options.output.replaces_table() {
        print_reports(&dataset, &reports);
    }
    let Options { writers, readers, clients, scanners, mix, keys, choice, count, pattern, seed, .. } = options;
    options.output.write(&json!({
        "workload": {
            "writers": writers, "readers": readers, "clients": clients, "scanners": scanners, "mix": mix,
            "keys": keys, "members": dataset.members.len(), "mean_member_bytes": dataset.members.mean_bytes(),
            "choice": choice, "count": count, "match": pattern, "seconds": options.duration.as_secs_f64(), "seed": seed,
        },
        "results": reports,
    }))?;
    for Report { contender, verification, .. } in reports.iter().filter(|report| report.promises_exactly_once) {
        ensure!(verification.holds(), "{contender} broke the scan guarantee: {verification:?}");
    }
    Ok(())
}

fn measure(
    kind: Kind,
    contender: &impl Contender,
    dataset: &Dataset,
    workload: &Workload<'_>,
    options: &Options,
    bar: &ProgressBar,
) -> Report {
    let begin = |step| {
        bar.inc(1);
        bar.set_message(format!("{}: {step}", kind.name()));
    };
    let &Options { duration, seed, .. } = options;
    let clock = Clock::after(dataset);
    let ((rates, seconds), peak_memory_bytes) = memory::peak_during(|| {
        begin("filling");
        dataset.fill(contender, seed);
        begin("rates");
        workload.run(contender, &clock, Pass::Rates, duration, seed)
    });
    begin("latencies");
    // Another seed, or each ZADD would write the score that is already there.
    let (timed, _) = workload.run(contender, &clock, Pass::Latencies, duration, seed.wrapping_add(1));
    begin("verifying");
    let (writers, scanners) = ((options.writers + options.clients).max(1), options.scanners.max(1));
    let audited = AuditedSet::fill(contender, &dataset.members);
    Report {
        contender: kind.name(),
        operations_per_second: rates.calls as f64 / seconds,
        scanned_members_per_second: rates.scanned as f64 / seconds,
        full_scans_per_second: rates.full_scans as f64 / seconds,
        peak_memory_bytes,
        latencies: timed.latencies.iter().map(Latency::new).collect(),
        promises_exactly_once: kind.is_atomic(),
        verification: audited.verify(writers, scanners, &options.plan(), duration, seed),
    }
}

fn print_reports(dataset: &Dataset, reports: &[Report]) {
    let header = |titles: &[&str]| vec![titles.iter().map(|title| title.to_string()).collect::<Vec<_>>()];
    let mut rates = header(&["", "operations/s", "scanned members/s", "full scans/s", "peak memory"]);
    let mut latencies = header(&["latency", "", "p50", "p99", "p99.9", "max"]);
    let mut verdicts = header(&["scan guarantee", "", "scans", "missed", "repeated", "phantom", "wrong score"]);
    for report in reports {
        let name = report.contender.to_string();
        rates.push(vec![
            name.clone(),
            short(report.operations_per_second),
            short(report.scanned_members_per_second),
            short(report.full_scans_per_second),
            format!("{:.1} MB", report.peak_memory_bytes as f64 / 1e6),
        ]);
        for latency in &report.latencies {
            let nanos = [latency.p50_ns, latency.p99_ns, latency.p999_ns, latency.max_ns];
            let times = nanos.map(|nanos| format!("{:.1?}", Duration::from_nanos(nanos)));
            latencies.push([name.clone(), latency.operation.clone()].into_iter().chain(times).collect());
        }
        let verdict = report.verification;
        let outcome = match (verdict.holds(), report.promises_exactly_once) {
            (true, _) => "held",
            (false, true) => "BROKEN",
            (false, false) => "not promised",
        };
        let counts = [verdict.scans, verdict.missed, verdict.repeated, verdict.phantom, verdict.wrong_score];
        verdicts.push([name, outcome.into()].into_iter().chain(counts.map(|count| count.to_string())).collect());
    }
    let Dataset { keys, members, .. } = dataset;
    println!(
        "keys: {}, members in each: {}, mean member: {:.1} bytes",
        keys.len(),
        members.len(),
        members.mean_bytes()
    );
    for (labels, table) in [(1, rates), (2, latencies), (2, verdicts)] {
        println!();
        print_table(labels, &table);
    }
}
