//! zstore and its peers, behind one trait.

mod embedded;
mod kinds;
mod lock_free;
mod locked;
mod logging;
mod peer;

use std::ops::Range;

use zstore::{Pattern, ScanOptions};

pub(crate) use self::kinds::{AnyContender, Kind, with_contender};
pub(crate) use self::logging::folder_on_disk;
use crate::digest::Digest;

/// Sorted sets under keys. Scores are never NaN. The methods that panic by
/// default are those that [`Kind`] says some peer lacks.
pub trait Contender: Sync {
    fn zadd(&self, key: &[u8], member: &[u8], score: f64);
    fn zincr(&self, key: &[u8], member: &[u8], by: f64) -> f64;
    fn zrem(&self, key: &[u8], member: &[u8]) -> bool;
    fn zscore(&self, key: &[u8], member: &[u8]) -> Option<f64>;
    /// Reads the `count` highest members.
    fn top(&self, key: &[u8], count: usize, digest: &mut Digest);
    fn pop_min(&self, key: &[u8], digest: &mut Digest);
    fn remove_range(&self, key: &[u8], scores: Range<f64>) -> usize;
    /// One full iteration, cut short when `visit` returns false.
    fn scan(&self, key: &[u8], plan: &ScanPlan, visit: impl FnMut(&[u8], f64) -> bool);

    /// Finishes any work on the order index that earlier writes put off.
    fn settle(&self, _key: &[u8]) {}

    fn has_background_threads(&self) -> bool {
        false
    }

    fn zrank(&self, _key: &[u8], _member: &[u8]) -> Option<usize> {
        unreachable!("needs a contender with rank")
    }

    /// A sliding-window rate limiter's transaction: forgets the scores below
    /// `window`, then adds `member` at its end if fewer than `limit` remain.
    fn admit(&self, _key: &[u8], _member: &[u8], _window: Range<f64>, _limit: usize) -> bool {
        unreachable!("needs an atomic contender")
    }

    /// Moves `amount` of a member's score between two keys, in a transaction.
    fn transfer(&self, _from: &[u8], _to: &[u8], _member: &[u8], _amount: f64) {
        unreachable!("needs an atomic contender")
    }

    /// Stores the combination of two sets and returns its size.
    fn combine(&self, _how: Algebra, _destination: &[u8], _sources: [&[u8]; 2]) -> usize {
        unreachable!("needs an atomic contender")
    }

    /// One full iteration on every core.
    fn parallel_scan(&self, _key: &[u8]) -> Digest {
        unreachable!("needs an atomic contender")
    }
}

#[derive(Clone, Copy)]
pub enum Algebra {
    Union,
    Intersection,
    Difference,
}

/// COUNT and MATCH, prepared once. The peers borrow zstore's pattern matcher.
pub struct ScanPlan {
    pub count: usize,
    options: ScanOptions,
    pattern: Option<Pattern>,
}

impl ScanPlan {
    pub fn new(count: usize, pattern: Option<&str>) -> Self {
        let mut options = ScanOptions::new().count(count);
        if let Some(pattern) = pattern {
            options = options.pattern(pattern);
        }
        Self { count, options, pattern: pattern.map(Pattern::new) }
    }

    pub fn matches(&self, member: &[u8]) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.matches(member))
    }

    /// A peer's plain iteration. Without MATCH, the loop has no filter in it.
    fn iterate<'a>(
        &self,
        mut members: impl Iterator<Item = (&'a [u8], f64)>,
        mut visit: impl FnMut(&[u8], f64) -> bool,
    ) {
        match &self.pattern {
            None => members.all(|(member, score)| visit(member, score)),
            Some(pattern) => members.all(|(member, score)| !pattern.matches(member) || visit(member, score)),
        };
    }
}
