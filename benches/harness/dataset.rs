//! The sets that a workload runs on.

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::contenders::Contender;
use crate::names::Names;

/// Settling each of many keys would outweigh the timed work, and each is at
/// most a few writes behind.
const SETTLED_KEYS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Scores {
    Random,
    /// All zero, as for lexicographic use.
    Equal,
    /// Timestamps, in the order of insertion.
    Rising,
}

/// Every key starts with the same members.
pub struct Dataset {
    pub keys: Names,
    pub members: Names,
    pub scores: Scores,
}

impl Dataset {
    pub fn new(keys: usize, members: Names, scores: Scores) -> Result<Self> {
        Ok(Self { keys: Names::generate("board:", keys, 12..=12)?, members, scores })
    }

    /// Members in all keys together. Scores lie between zero and this.
    pub fn total(&self) -> usize {
        self.keys.len() * self.members.len()
    }

    pub fn random_score(&self, rng: &mut SmallRng) -> f64 {
        if self.scores == Scores::Equal { 0.0 } else { rng.random::<f64>() * self.total() as f64 }
    }

    /// Each (key, member, score) at the start.
    pub fn contents(&self, seed: u64) -> impl Iterator<Item = (&[u8], &[u8], f64)> {
        let mut rng = SmallRng::seed_from_u64(seed);
        let pairs = self.keys.iter().flat_map(|key| self.members.iter().map(move |member| (key, member)));
        pairs.enumerate().map(move |(index, (key, member))| {
            let rising = self.scores == Scores::Rising;
            (key, member, if rising { index as f64 } else { self.random_score(&mut rng) })
        })
    }

    /// Adds the members one call at a time, as a live board grows.
    pub fn fill(&self, contender: &impl Contender, seed: u64) {
        self.contents(seed).for_each(|(key, member, score)| contender.zadd(key, member, score));
        self.settle(contender);
    }

    pub fn settle(&self, contender: &impl Contender) {
        self.keys.iter().take(SETTLED_KEYS).for_each(|key| contender.settle(key));
    }
}
