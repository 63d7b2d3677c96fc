//! The inputs of a union or intersection, and how their scores combine.

use super::owned_keys;
use crate::error::check_score;
use crate::{Member, Result};

/// How the weighted scores of one member combine. Wherever NaN would arise, 0 is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Aggregate {
    /// Their sum.
    #[default]
    Sum,
    /// The lowest.
    Min,
    /// The highest.
    Max,
    /// The sum of the weights alone: without weights, the number of sets that hold the member.
    Count,
}

/// Turns NaN and `-0.0` into `0.0`.
fn valid(score: f64) -> f64 {
    check_score(score).unwrap_or(0.0)
}

impl Aggregate {
    #[inline]
    pub(super) fn weigh(self, score: f64, weight: f64) -> f64 {
        valid(if self == Aggregate::Count { weight } else { score * weight })
    }

    #[inline]
    pub(super) fn combine(self, a: f64, b: f64) -> f64 {
        match self {
            Aggregate::Sum | Aggregate::Count => valid(a + b),
            Aggregate::Min => a.min(b),
            Aggregate::Max => a.max(b),
        }
    }
}

/// The keys of a union or intersection, with their weights and [`Aggregate`].
///
/// ```
/// use zstore::{Aggregate, Sources};
///
/// let best = Sources::new(["monday", "tuesday"]).aggregate(Aggregate::Max);
/// let decayed = Sources::weighted([("monday", 0.5), ("tuesday", 1.0)])?;
/// # Ok::<(), zstore::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Sources {
    pub(super) keys: Vec<(Member, f64)>,
    pub(super) aggregate: Aggregate,
}

impl Sources {
    /// Keys of weight 1, summed.
    pub fn new(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Sources { keys: owned_keys(keys).into_iter().map(|key| (key, 1.0)).collect(), aggregate: Aggregate::Sum }
    }

    /// Keys whose scores are multiplied by a weight (`WEIGHTS`), summed. Fails if a weight is NaN.
    pub fn weighted(keys: impl IntoIterator<Item = (impl AsRef<[u8]>, f64)>) -> Result<Self> {
        let keys = keys.into_iter().map(|(key, weight)| Ok((key.as_ref().into(), check_score(weight)?)));
        Ok(Sources { keys: keys.collect::<Result<_>>()?, aggregate: Aggregate::Sum })
    }

    /// Combines scores in another way (`AGGREGATE`).
    pub fn aggregate(self, aggregate: Aggregate) -> Self {
        Sources { aggregate, ..self }
    }
}
