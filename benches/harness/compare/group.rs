//! Fills one group's sets and times its cases on them.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::cases::{Case, Group, Job, Members};
use super::jobs::{self, Growth};
use crate::contenders::{AnyContender, Kind, ScanPlan, with_contender};
use crate::dataset::Dataset;
use crate::names::Names;
use crate::results::{Comparison, Figure, Row, Target};
use crate::workload::{Clock, Pass, Role, Workload};

const LONGEST_CALL_MS: f64 = 5.0;

/// Threads that outnumber the cores need longer for each to get its share.
const CROWDED_TIME_FACTOR: u32 = 3;

impl Group {
    pub fn dataset(&self, word_list: &Path) -> Result<Dataset> {
        let members = match &self.members {
            Members::Generated(count, len) => Names::generate("user:", *count, len.clone())?,
            Members::WordList(copies) => Names::read(word_list)?.numbered(*copies)?,
        };
        Dataset::new(self.keys, members, self.scores)
    }

    pub fn name_of(&self, case: &Case) -> String {
        format!("{}/{}", case.name, self.name)
    }

    pub fn row(&self, case: &Case, unit: &str, samples: impl Iterator<Item = (Kind, Vec<f64>)>) -> Row {
        Row::new(&self.name_of(case), &case.title, unit, case.target, figures(case, samples))
    }
}

fn figures(case: &Case, samples: impl Iterator<Item = (Kind, Vec<f64>)>) -> Vec<Figure> {
    samples.map(|(kind, samples)| Figure::new(kind.name(), case.rivals.include(kind), samples)).collect()
}

struct Filled {
    kind: Kind,
    sets: AnyContender,
    clock: Clock,
    growth: Growth,
}

pub struct Bench<'a> {
    group: &'a Group,
    comparison: &'a Comparison,
    dataset: Dataset,
    contenders: Vec<Filled>,
}

impl<'a> Bench<'a> {
    pub fn fill(group: &'a Group, comparison: &'a Comparison, dataset: Dataset, kinds: &[Kind]) -> Self {
        let fill = |&kind: &Kind| {
            let sets = kind.create();
            let growth = with_contender!(&sets, |contender| jobs::grow(contender, &dataset));
            if group.cases.iter().any(|case| matches!(case.job, Job::Algebra(_))) {
                with_contender!(&sets, |contender| jobs::add_second_source(contender, &dataset));
            }
            Filled { kind, sets, clock: Clock::after(&dataset), growth }
        };
        let contenders = kinds.iter().map(fill).collect();
        Self { group, comparison, dataset, contenders }
    }

    /// `seed` must differ between cases, or a ZADD would find its score already there.
    pub fn run(&self, case: &Case, seed: u32) -> Result<Vec<Row>> {
        let dataset = &self.dataset;
        let duration = self.comparison.duration;
        let seed = |round: usize| (u64::from(seed) << 20) + round as u64;
        match &case.job {
            Job::Threads { roles, choice, pattern } => {
                let workload = Workload::new(dataset, roles.clone(), *choice, ScanPlan::new(100, *pattern));
                let duration = duration * if roles.len() > 2 { CROWDED_TIME_FACTOR } else { 1 };
                let samples = self.sample(case, |filled, round| {
                    let run = |duration, seed| {
                        with_contender!(&filled.sets, |it| workload.run(it, &filled.clock, Pass::Rates, duration, seed))
                    };
                    // The other contenders have had the caches since this one's last turn.
                    run(duration.min(Duration::from_secs(1)) / 5, !seed(round));
                    let (tally, seconds) = run(duration, seed(round));
                    Ok([tally.calls, tally.scanned].map(|count| count as f64 / seconds))
                })?;
                let row = |unit, which: usize| {
                    let pick =
                        |(kind, rates): &(Kind, Vec<[f64; 2]>)| (*kind, rates.iter().map(|both| both[which]).collect());
                    self.group.row(case, unit, samples.iter().map(pick))
                };
                let calls = roles.iter().any(|role| matches!(role, Role::Calls(_))).then(|| row("calls/s", 0));
                let scanned = if pattern.is_some() { "matches/s" } else { "members/s" };
                let scans = roles.iter().any(|role| matches!(role, Role::Scans)).then(|| row(scanned, 1));
                Ok(calls.into_iter().chain(scans).collect())
            }
            Job::Growth => Ok(self.growth_rows(case)),
            &Job::RangeRemoval(width) => self.member_rate(case, |filled, round| {
                with_contender!(&filled.sets, |it| jobs::remove_ranges(it, dataset, width, seed(round)))
            }),
            &Job::Algebra(how) => self.member_rate(case, |filled, _| {
                with_contender!(&filled.sets, |it| jobs::combine(it, dataset, how, duration))
            }),
            Job::ParallelScan => self.member_rate(case, |filled, _| {
                with_contender!(&filled.sets, |it| jobs::parallel_scan(it, dataset, duration))
            }),
            Job::Memory => unreachable!("memory is measured in a process of its own"),
        }
    }

    fn sample<T>(&self, case: &Case, turn: impl Fn(&Filled, usize) -> Result<T>) -> Result<Vec<(Kind, Vec<T>)>> {
        let able: Vec<_> = self.contenders.iter().filter(|filled| case.runs_on(filled.kind)).collect();
        let samples = self.comparison.interleave(able.len(), |index, round| turn(able[index], round))?;
        Ok(able.iter().map(|filled| filled.kind).zip(samples).collect())
    }

    fn member_rate(&self, case: &Case, turn: impl Fn(&Filled, usize) -> Result<f64>) -> Result<Vec<Row>> {
        Ok(vec![self.group.row(case, "members/s", self.sample(case, turn)?.into_iter())])
    }

    fn growth_rows(&self, case: &Case) -> Vec<Row> {
        let samples = |figure: fn(&Growth) -> f64| {
            self.contenders.iter().map(move |filled| (filled.kind, vec![figure(&filled.growth)]))
        };
        let pause = |title, unit, target, figure| {
            Row::new(&self.group.name_of(case), title, unit, target, figures(case, samples(figure)))
        };
        let mut rows = vec![self.group.row(case, "calls/s", samples(|growth| growth.members_per_second))];
        if self.group.name == "1m" || self.group.huge {
            rows.extend([
                pause("longest call in growth", "ms", Target::None, |growth| growth.longest_call.as_secs_f64() * 1e3),
                pause("longest call in growth", "ms on CPU", Target::AtMost(LONGEST_CALL_MS), |growth| {
                    growth.longest_call_on_cpu.as_secs_f64() * 1e3
                }),
            ]);
        }
        rows
    }
}
