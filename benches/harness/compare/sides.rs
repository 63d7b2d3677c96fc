//! How threads that only write and threads that only read in order share the processor.

use std::time::Duration;

use super::cases::{Case, Measure, callers};
use crate::contenders::{Contender, ScanPlan};
use crate::dataset::Dataset;
use crate::mix::{Choice, Op};
use crate::results::Target;
use crate::workload::{Clock, Pass, Step, Workload};

const LEAST_OF_FAIR_SHARE: f64 = 0.2;
const LONGEST_P99_MICROS: f64 = 500.0;

/// The sides run together for this many times as long as alone, so that every thread has many time slices.
const TOGETHER_TIME_FACTOR: u32 = 5;

/// What [`Sides::run`] returns.
pub fn measures(case: &Case) -> [Measure; 5] {
    let fair = Target::AtLeast(LEAST_OF_FAIR_SHARE);
    [
        ("writes/s", Target::None),
        ("reads/s", Target::None),
        ("writes' share", fair),
        ("reads' share", fair),
        ("reads' p99, µs", Target::AtMost(LONGEST_P99_MICROS)),
    ]
    .map(|(unit, target)| Measure { target, ..Measure::new(case, unit) })
}

pub struct Sides<'a> {
    pub dataset: &'a Dataset,
    pub clock: &'a Clock,
    pub writers: usize,
    pub readers: usize,
}

impl Sides<'_> {
    pub fn run(&self, contender: &impl Contender, duration: Duration, seed: u64) -> [f64; 5] {
        // Every pass times each call, so that reading the clock weighs on all the rates alike.
        let pass = |writers, readers, duration, seed| {
            let roles = [callers("zadd", writers), callers("zrank", readers)].concat();
            let workload = Workload::new(self.dataset, roles, Choice::Uniform, ScanPlan::new(1, None));
            let (tally, seconds) = workload.run(contender, self.clock, Pass::Latencies, duration, seed);
            let [writes, reads] = [Op::Zadd, Op::Zrank].map(|op| tally.latencies.get(&Step::Call(op)));
            let rates = [writes, reads].map(|calls| calls.map_or(0.0, |calls| calls.len() as f64 / seconds));
            (rates, reads.map_or(seconds * 1e6, |nanos| nanos.value_at_quantile(0.99) as f64 / 1e3))
        };
        let &Self { writers, readers, .. } = self;
        // This comes first, so that cold caches never lower a fair share.
        let ([writes, reads], p99) = pass(writers, readers, duration * TOGETHER_TIME_FACTOR, seed);
        let ([_, reads_alone], _) = pass(0, readers, duration, !seed);
        let ([writes_alone, _], _) = pass(writers, 0, duration, !seed);
        let fair = |threads: usize, alone: f64| alone * threads as f64 / (writers + readers) as f64;
        [writes, reads, writes / fair(writers, writes_alone), reads / fair(readers, reads_alone), p99]
    }
}
