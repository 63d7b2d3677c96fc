//! Which operations run, how often, and on which keys and members.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand_distr::Distribution;
use rand_distr::weighted::WeightedAliasIndex;
use serde::Serialize;

use crate::contenders::Kind;

/// The exponent of YCSB's Zipf choice.
const ZIPF_EXPONENT: f64 = 0.99;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Op {
    Zadd,
    Zincrby,
    Zrem,
    /// ZREM, then ZADD of the same member.
    Readd,
    /// ZADD of a new member at a rising timestamp, then ZPOPMIN.
    Queue,
    /// A rate limiter's transaction on one key.
    Limit,
    /// A transaction of two ZINCRBY on two keys.
    Transfer,
    Zscore,
    Zrank,
    Top10,
}

impl Op {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Zscore | Self::Zrank | Self::Top10)
    }

    pub fn runs_on(self, kind: Kind) -> bool {
        match self {
            Self::Zrank => kind.has_rank(),
            Self::Limit | Self::Transfer => kind.is_atomic(),
            _ => true,
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no operation is hidden").get_name())
    }
}

/// Operations with their weights, written `zadd=20,zscore=80`.
#[derive(Clone, Serialize)]
#[serde(into = "String")]
pub struct Mix(Vec<(Op, u16)>);

impl Mix {
    pub const LEADERBOARD: &str = "zincrby=20,zscore=30,zrank=35,top10=15";

    pub fn ops(&self) -> impl Iterator<Item = Op> {
        self.0.iter().map(|&(op, _)| op)
    }

    /// The part that `keep` accepts, if there is any.
    pub fn only(&self, keep: impl Fn(Op) -> bool) -> Option<Self> {
        let kept: Vec<_> = self.0.iter().copied().filter(|&(op, _)| keep(op)).collect();
        (!kept.is_empty()).then_some(Self(kept))
    }

    /// Each operation as many times as its weight, to draw from uniformly.
    pub fn urn(&self) -> Vec<Op> {
        self.0.iter().flat_map(|&(op, weight)| std::iter::repeat_n(op, weight.into())).collect()
    }
}

impl FromStr for Mix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |part: &str| {
            let (name, weight) = part.split_once('=').unwrap_or((part, "1"));
            let op = Op::from_str(name.trim(), true).map_err(|_| {
                let known: Vec<_> = Op::value_variants().iter().map(Op::to_string).collect();
                format!("unknown operation {name:?}: choose from {}", known.join(", "))
            })?;
            let weight = weight.trim().parse();
            Ok((op, weight.map_err(|_| format!("the weight of {op} must be a whole number from 0 to 65535"))?))
        };
        let mut weights = text.split(',').map(parse).collect::<Result<Vec<_>, String>>()?;
        weights.retain(|&(_, weight)| weight > 0);
        Self(weights).only(|_| true).ok_or_else(|| "every weight is 0".into())
    }
}

impl From<Mix> for String {
    fn from(mix: Mix) -> Self {
        let parts: Vec<_> = mix.0.iter().map(|(op, weight)| format!("{op}={weight}")).collect();
        parts.join(",")
    }
}

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    Uniform,
    Zipf,
}

/// Draws indexes below a bound.
pub enum Chooser {
    Uniform(usize),
    Zipf(WeightedAliasIndex<f64>),
}

impl Chooser {
    pub fn new(choice: Choice, bound: usize) -> Self {
        match choice {
            Choice::Uniform => Self::Uniform(bound),
            Choice::Zipf => {
                // A table, because computing each draw would cost as much as a lookup.
                let weights = (1..=bound).map(|rank| (rank as f64).powf(-ZIPF_EXPONENT));
                Self::Zipf(WeightedAliasIndex::new(weights.collect()).expect("the weights are positive"))
            }
        }
    }

    #[inline]
    pub fn draw(&self, rng: &mut SmallRng) -> usize {
        match self {
            Self::Uniform(1) => 0,
            Self::Uniform(bound) => rng.random_range(0..*bound),
            Self::Zipf(table) => table.sample(rng),
        }
    }
}
