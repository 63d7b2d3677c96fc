//! Checks the scan guarantee beside writers.
//!
//! Members have three parts to play, by their index. Stable ones stay in the
//! set while their scores move, churning ones come and go, and absent ones were
//! removed before any scan began. A score always names its member.

use std::time::Duration;

use hashbrown::HashMap;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde::Serialize;

use crate::contenders::{Contender, ScanPlan};
use crate::names::Names;
use crate::threads::{Stop, run_for};

pub const AUDITED_KEY: &[u8] = b"audited";

#[derive(PartialEq)]
enum Part {
    Stable,
    Churning,
    Absent,
}

fn part(index: usize) -> Part {
    match index % 16 {
        0 | 4 | 8 | 12 => Part::Stable,
        1 => Part::Absent,
        _ => Part::Churning,
    }
}

#[derive(Clone, Copy, Default, Debug, Serialize)]
pub struct Verdict {
    pub scans: u64,
    pub missed: u64,
    pub repeated: u64,
    pub phantom: u64,
    pub wrong_score: u64,
}

impl Verdict {
    pub fn holds(&self) -> bool {
        self.missed + self.repeated + self.phantom + self.wrong_score == 0
    }

    fn merge(self, other: Self) -> Self {
        Self {
            scans: self.scans + other.scans,
            missed: self.missed + other.missed,
            repeated: self.repeated + other.repeated,
            phantom: self.phantom + other.phantom,
            wrong_score: self.wrong_score + other.wrong_score,
        }
    }
}

/// A set whose scans can be checked while it is being written.
pub struct AuditedSet<'a, C> {
    contender: &'a C,
    members: &'a Names,
    indexes: HashMap<&'a [u8], usize>,
}

impl<'a, C: Contender> AuditedSet<'a, C> {
    pub fn fill(contender: &'a C, members: &'a Names) -> Self {
        let set = Self { contender, members, indexes: members.iter().zip(0..).collect() };
        let mut rng = SmallRng::seed_from_u64(0);
        (0..members.len()).for_each(|index| set.write(index, &mut rng));
        for index in (0..members.len()).filter(|&index| part(index) == Part::Absent) {
            contender.zrem(AUDITED_KEY, members.get(index));
        }
        set
    }

    fn write(&self, index: usize, rng: &mut SmallRng) {
        let score = rng.random_range(0..1024) * self.members.len() + index;
        self.contender.zadd(AUDITED_KEY, self.members.get(index), score as f64);
    }

    /// Sweeps this writer's share of the set twice, moving the stable members.
    /// The first sweep removes the churning members and the second puts them back.
    pub fn churn(&self, writer: usize, writers: usize, rng: &mut SmallRng, stop: &Stop) {
        let boundary = |writer| self.members.len() * writer / writers;
        for removing in [true, false] {
            for index in (boundary(writer)..boundary(writer + 1)).take_while(|_| !stop.is_raised()) {
                match part(index) {
                    Part::Absent => {}
                    Part::Churning if removing => _ = self.contender.zrem(AUDITED_KEY, self.members.get(index)),
                    Part::Churning | Part::Stable => self.write(index, rng),
                }
            }
        }
    }

    /// Checks one full scan.
    pub fn audit_scan(&self, plan: &ScanPlan) -> Verdict {
        self.audit(plan, |visit| {
            self.contender.scan(AUDITED_KEY, plan, |member, score| {
                visit(member, score);
                true
            });
        })
    }

    /// Checks the members that `iterate` passes to its argument.
    pub fn audit(&self, plan: &ScanPlan, iterate: impl FnOnce(&mut dyn FnMut(&[u8], f64))) -> Verdict {
        let mut verdict = Verdict { scans: 1, ..Verdict::default() };
        let mut seen = vec![false; self.members.len()];
        iterate(&mut |member, score| match self.indexes.get(member) {
            Some(&index) if part(index) != Part::Absent && plan.matches(member) => {
                verdict.repeated += u64::from(std::mem::replace(&mut seen[index], true));
                verdict.wrong_score += u64::from(score % seen.len() as f64 != index as f64);
            }
            _ => verdict.phantom += 1,
        });
        let due = |index| part(index) == Part::Stable && plan.matches(self.members.get(index));
        verdict.missed = (0..seen.len()).filter(|&index| !seen[index] && due(index)).count() as u64;
        verdict
    }

    /// Each scanner finishes at least one scan.
    pub fn verify(&self, writers: usize, scanners: usize, plan: &ScanPlan, duration: Duration, seed: u64) -> Verdict {
        let (_, verdicts) = run_for(duration, writers + scanners, |index, stop| {
            if index < writers {
                let mut rng = SmallRng::seed_from_u64(seed ^ index as u64);
                while !stop.is_raised() {
                    self.churn(index, writers, &mut rng, stop);
                }
                return Verdict::default();
            }
            let mut verdict = self.audit_scan(plan);
            while !stop.is_raised() {
                verdict = verdict.merge(self.audit_scan(plan));
            }
            verdict
        });
        verdicts.into_iter().fold(Verdict::default(), Verdict::merge)
    }
}
