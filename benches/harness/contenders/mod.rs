//! zstore and its three peers, behind one trait.

mod embedded;
mod lock_free;
mod locked;
mod peer;

use std::ops::Range;

use clap::ValueEnum;
use zstore::{Pattern, ScanOptions};

use crate::digest::Digest;

/// Sorted sets under keys. Scores are never NaN. The methods with a default
/// body are those that [`Kind`] says some peer lacks.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Zstore,
    /// RwLock over hashbrown and indexset
    Indexset,
    /// RwLock over hashbrown and std's BTreeSet: no rank
    Btree,
    /// papaya with crossbeam-skiplist: lock-free, not atomic, no rank
    Skiplist,
}

impl Kind {
    /// The kinds in `chosen`, once each, or all of them if it is empty.
    pub fn selected(chosen: &[Kind]) -> Vec<Kind> {
        let all = Self::value_variants().iter().copied();
        all.filter(|kind| chosen.is_empty() || chosen.contains(kind)).collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Zstore => "zstore",
            Self::Indexset => "indexset",
            Self::Btree => "btree",
            Self::Skiplist => "skiplist",
        }
    }

    pub fn has_rank(self) -> bool {
        matches!(self, Self::Zstore | Self::Indexset)
    }

    pub fn is_atomic(self) -> bool {
        self != Self::Skiplist
    }

    pub fn create(self) -> AnyContender {
        match self {
            Self::Zstore => AnyContender::Zstore(Default::default()),
            Self::Indexset => AnyContender::Indexset(Default::default()),
            Self::Btree => AnyContender::Btree(Default::default()),
            Self::Skiplist => AnyContender::Skiplist(Default::default()),
        }
    }
}

pub enum AnyContender {
    Zstore(zstore::Store),
    Indexset(locked::Locked<indexset::BTreeSet<peer::Entry>>),
    Btree(locked::Locked<std::collections::BTreeSet<peer::Entry>>),
    Skiplist(lock_free::LockFree),
}

/// Evaluates `$body` with the concrete contender, so that no timed call is virtual.
macro_rules! with_contender {
    ($any:expr, |$name:ident| $body:expr) => {
        match $any {
            $crate::contenders::AnyContender::Zstore($name) => $body,
            $crate::contenders::AnyContender::Indexset($name) => $body,
            $crate::contenders::AnyContender::Btree($name) => $body,
            $crate::contenders::AnyContender::Skiplist($name) => $body,
        }
    };
}
pub(crate) use with_contender;
