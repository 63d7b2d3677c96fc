//! Fills one group's sets and times its cases on them.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::boards::Board;
use super::cases::{Case, Group, Job, Measure, Members};
use super::jobs::{self, Growth};
use super::sides::{self, Sides};
use crate::contenders::{AnyContender, Kind, ScanPlan, with_contender};
use crate::dataset::Dataset;
use crate::memory;
use crate::names::Names;
use crate::results::{Comparison, Figure, Row, Target, median};
use crate::workload::{Clock, Pass, Role, Workload};

const LONGEST_CALL_MS: f64 = 5.0;

/// Threads that outnumber the cores need longer for each to get its share.
const CROWDED_TIME_FACTOR: u32 = 3;

/// Memory is flat if it rises in a turn by no more than these bytes plus this share of the data.
const FLAT_BYTES: f64 = 8e6;
const FLAT_SHARE: f64 = 0.1;

/// One turn says little, so it rules a peer out only if another was this many times as fast.
const FIRST_TURN_MARGIN: f64 = 1.5;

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
    bytes: usize,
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
            let before = memory::in_use();
            let sets = kind.create();
            let growth = with_contender!(&sets, |contender| jobs::grow(contender, &dataset));
            if group.cases.iter().any(|case| matches!(case.job, Job::Algebra(_))) {
                with_contender!(&sets, |contender| jobs::add_second_source(contender, &dataset));
            }
            Filled { kind, sets, clock: Clock::after(&dataset), growth, bytes: memory::in_use().saturating_sub(before) }
        };
        let contenders = kinds.iter().map(fill).collect();
        Self { group, comparison, dataset, contenders }
    }

    /// `seed` must differ between cases, or a ZADD would find its score already there.
    pub fn run(&self, case: &Case, seed: u32) -> Result<Vec<Row>> {
        let dataset = &self.dataset;
        let duration = self.comparison.duration;
        let seed = |round: usize| (u64::from(seed) << 20) + round as u64;
        let only = |unit| [Measure::new(case, unit)];
        match &case.job {
            Job::Threads { roles, choice, pattern } => {
                let workload = Workload::new(dataset, roles.clone(), *choice, ScanPlan::new(100, *pattern));
                let duration = duration * if roles.len() > 2 { CROWDED_TIME_FACTOR } else { 1 };
                let scanned = if pattern.is_some() { "matches/s" } else { "members/s" };
                let measures = ["calls/s", scanned].map(|unit| Measure::new(case, unit));
                let rows = self.sample(case, measures, |filled, round| {
                    let run = |duration, seed| {
                        with_contender!(&filled.sets, |it| workload.run(it, &filled.clock, Pass::Rates, duration, seed))
                    };
                    // The other contenders have had the caches since this one's last turn.
                    run(duration.min(Duration::from_secs(1)) / 5, !seed(round));
                    let (tally, seconds) = run(duration, seed(round));
                    Ok([tally.calls, tally.scanned].map(|count| count as f64 / seconds))
                })?;
                let scans = |role: &Role| matches!(role, Role::Scans);
                let present = [!roles.iter().all(scans), roles.iter().any(scans)];
                Ok(rows.into_iter().zip(present).filter_map(|(row, present)| present.then_some(row)).collect())
            }
            &Job::Sides { writers, readers } => self.sample(case, sides::measures(case), |filled, round| {
                let sides = Sides { dataset, clock: &filled.clock, writers, readers };
                Ok(with_contender!(&filled.sets, |it| sides.run(it, duration, seed(round))))
            }),
            &Job::Board(play, threads) => {
                let boards: Vec<_> = self.contenders.iter().map(|it| (it.kind, Board::filled(it.kind))).collect();
                self.sample(case, only("calls/s"), |filled, round| {
                    let (_, board) = boards.iter().find(|(kind, _)| *kind == filled.kind).expect("each has a board");
                    board.run(play, threads, duration.min(Duration::from_secs(1)) / 5, !seed(round));
                    Ok([board.run(play, threads, duration, seed(round))])
                })
            }
            Job::Growth => Ok(self.growth_rows(case)),
            &Job::RangeRemoval(width) => self.sample(case, only("members/s"), |filled, round| {
                Ok([with_contender!(&filled.sets, |it| jobs::remove_ranges(it, dataset, width, seed(round)))?])
            }),
            &Job::Algebra(how) => self.sample(case, only("members/s"), |filled, _| {
                Ok([with_contender!(&filled.sets, |it| jobs::combine(it, dataset, how, duration))?])
            }),
            Job::ParallelScan => self.sample(case, only("members/s"), |filled, _| {
                Ok([with_contender!(&filled.sets, |it| jobs::parallel_scan(it, dataset, duration))?])
            }),
            Job::Memory => unreachable!("memory is measured in a process of its own"),
        }
    }

    /// Gives the contenders their turns, each of which yields a figure for each measure, and makes a row of each.
    fn sample<const N: usize>(
        &self,
        case: &Case,
        measures: [Measure; N],
        turn: impl Fn(&Filled, usize) -> Result<[f64; N]>,
    ) -> Result<Vec<Row>> {
        let able: Vec<_> = self.contenders.iter().filter(|filled| case.runs_on(filled.kind)).collect();
        let is_rival = |index: usize| case.rivals.include(able[index].kind);
        let plays = |index: usize, samples: &[Vec<[f64; N]>]| {
            let mut rivals = (0..able.len()).filter(|&other| is_rival(other));
            let could_lead = is_rival(index) && !rivals.any(|other| outclasses(&samples[other], &samples[index]));
            !able[index].kind.is_peer() || could_lead
        };
        let mut rises = Vec::new();
        let samples = self.comparison.interleave_while(able.len(), plays, |index, round| {
            // Only zstore is held to flat memory, so that no peer is ever ruled out.
            let before = (!able[index].kind.is_peer()).then(memory::in_use);
            let figures = turn(able[index], round)?;
            rises.extend(before.map(|before| memory::in_use() as f64 - before as f64));
            Ok(figures)
        })?;

        let rise = (!rises.is_empty()).then(|| median(&rises)).filter(|&rise| rise > self.allowed_rise(case));
        let row = |(which, measure): (usize, Measure)| {
            let column = |turns: &Vec<[f64; N]>| turns.iter().map(|turn| turn[which]).collect();
            let figures = figures(case, able.iter().map(|filled| filled.kind).zip(samples.iter().map(column)));
            let mut row = Row::new(&self.group.name_of(case), &measure.title, measure.unit, measure.target, figures);
            rise.inspect(|&rise| row.mark_not_flat(rise));
            row
        };
        Ok(measures.into_iter().enumerate().map(row).collect())
    }

    /// The bytes by which zstore's memory may rise in one turn and still be flat.
    fn allowed_rise(&self, case: &Case) -> f64 {
        // The last call of set algebra has only just replaced a result about as large as its sources.
        let share = if matches!(case.job, Job::Algebra(_)) { 1.0 } else { FLAT_SHARE };
        FLAT_BYTES + share * self.contenders[0].bytes as f64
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

/// Whether a peer with the turns `ours` has no hope, in any rate, of beating one with the turns `theirs`.
fn outclasses<const N: usize>(theirs: &[[f64; N]], ours: &[[f64; N]]) -> bool {
    let margin = if ours.len() == 1 { FIRST_TURN_MARGIN } else { 1.0 };
    let beats = |theirs: &[f64; N], ours: &[f64; N]| {
        theirs != ours && theirs.iter().zip(ours).all(|(theirs, ours)| *theirs >= ours * margin)
    };
    theirs.iter().all(|theirs| ours.iter().all(|ours| beats(theirs, ours)))
}
