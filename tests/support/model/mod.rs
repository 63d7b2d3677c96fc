//! The reference model: what each command means, written for plainness and not for speed.

mod set;

use std::collections::{BTreeMap, BTreeSet};

use zstore::{Aggregate, End, Error};

pub use self::set::Set;
use super::command::{Algebra, Bytes, Command, Ending, Inputs, Step};
use super::reply::Reply;
use super::{Millis, START, time};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Model {
    /// Between commands, only the keys that exist.
    sets: BTreeMap<Bytes, Set>,
    pub now: Millis,
}

impl Default for Model {
    fn default() -> Self {
        Self { sets: BTreeMap::new(), now: START }
    }
}

impl Model {
    pub fn step(&mut self, step: &Step) -> Reply {
        match step {
            Step::Command(command) => self.run(command),
            Step::Transaction(commands, ending) => {
                let mut private = self.clone();
                let replies = Reply::list(commands.iter().map(|command| private.run(command)));
                if *ending == Ending::Commit {
                    *self = private;
                }
                replies
            }
            Step::BlockingPop(keys, end, count) => self.run(&Command::PopFirst(keys.clone(), *end, *count)),
            Step::SnapshotAll => Reply::list(self.sets.iter().map(|(key, set)| {
                let members = Reply::members(set.ordered(End::Min));
                (key.clone(), (members, set.deadline.map(time)))
            })),
            Step::AdvanceClock(by) => {
                self.now += by;
                self.forget_dead_keys();
                Reply::Nil
            }
        }
    }

    pub fn set(&self, key: &Bytes) -> &Set {
        static MISSING: Set = Set { scores: BTreeMap::new(), deadline: None };
        self.sets.get(key).unwrap_or(&MISSING)
    }

    fn forget_dead_keys(&mut self) {
        self.sets.retain(|_, set| set.exists() && set.deadline.is_none_or(|at| self.now < at));
    }

    fn run(&mut self, command: &Command) -> Reply {
        use Command::*;
        let reply = match command {
            Key(key, command) => self.sets.entry(key.clone()).or_default().run(command, self.now),
            PopFirst(keys, end, count) => {
                let first = keys.iter().find(|key| self.set(key).exists());
                first.map(|key| (key.clone(), self.sets.get_mut(key).unwrap().pop(*end, *count))).into()
            }
            RangeStore(from, selection, to) => self.store(to, self.set(from).select(selection).into_iter().collect()),
            Combine(algebra) => Reply::members(self.combine(algebra).ordered(End::Min)),
            CombineStore(algebra, to) => self.store(to, self.combine(algebra)),
            InterCard(keys, limit) => self.common(keys).count().min(limit.unwrap_or(usize::MAX)).into(),
            DelMultiple(keys) => keys.iter().filter_map(|key| self.sets.remove(key)).count().into(),
            ExistsMultiple(keys) => keys.iter().filter(|key| self.set(key).exists()).count().into(),
            Rename(from, to) => self.rename(from, to, true).map(drop).into(),
            RenameNx(from, to) => self.rename(from, to, false).into(),
            Copy(from, to) | CopyNx(from, to) if from == to => Error::SameKey.into(),
            Copy(from, to) => self.copy(from, to, true).map(drop).into(),
            CopyNx(from, to) => self.copy(from, to, false).into(),
            FlushAll => {
                self.sets.clear();
                Reply::Nil
            }
            ScanKeys(_) => Reply::list(self.sets.keys().cloned()),
            KeysWithPrefix(prefix) => Reply::list(self.sets.keys().filter(|key| key.starts_with(prefix)).cloned()),
            RandomKey if self.sets.is_empty() => Reply::Nil,
            RandomKey => Reply::OneOf(self.sets.keys().cloned().map(Reply::from).collect()),
            DbSize => self.sets.len().into(),
            ExpiringKeys => self.sets.values().filter_map(|set| set.deadline).count().into(),
        };
        self.forget_dead_keys();
        reply
    }

    fn store(&mut self, key: &Bytes, set: Set) -> Reply {
        let len = set.len();
        self.sets.insert(key.clone(), set);
        len.into()
    }

    fn copy(&mut self, from: &Bytes, to: &Bytes, replace: bool) -> Result<bool, Error> {
        let set = self.sets.get(from).ok_or(Error::NoSuchKey)?.clone();
        let allowed = replace || !self.set(to).exists();
        if allowed {
            self.store(to, set);
        }
        Ok(allowed)
    }

    fn rename(&mut self, from: &Bytes, to: &Bytes, replace: bool) -> Result<bool, Error> {
        let copied = self.copy(from, to, replace)?;
        if copied && from != to {
            self.sets.remove(from);
        }
        Ok(copied)
    }

    fn common(&self, keys: &[Bytes]) -> impl Iterator<Item = &Bytes> {
        let candidates = self.set(&keys[0]).scores.keys();
        candidates.filter(move |member| keys.iter().all(|key| self.set(key).score(member).is_some()))
    }

    fn combine(&self, algebra: &Algebra) -> Set {
        let scored = |inputs, member: &Bytes| (member.clone(), self.aggregate(inputs, member));
        match algebra {
            Algebra::Union(inputs) => {
                let all: BTreeSet<_> = inputs.keys.iter().flat_map(|key| self.set(key).scores.keys()).collect();
                all.into_iter().map(|member| scored(inputs, member)).collect()
            }
            Algebra::Inter(inputs) => self.common(&inputs.keys).map(|member| scored(inputs, member)).collect(),
            Algebra::Diff(keys) => {
                let is_elsewhere = |member: &Bytes| keys[1..].iter().any(|key| self.set(key).score(member).is_some());
                self.set(&keys[0]).by_member().filter(|pair| !is_elsewhere(&pair.0)).collect()
            }
        }
    }

    /// Folds a member's weighted scores as Redis does: smallest set first, and
    /// `0 * inf` and `inf + -inf` count as zero.
    fn aggregate(&self, inputs: &Inputs, member: &Bytes) -> f64 {
        let or_zero = |score: f64| if score.is_nan() { 0.0 } else { score };
        let aggregate = inputs.aggregate.unwrap_or(Aggregate::Sum);
        let mut keys: Vec<_> = inputs.keys.iter().enumerate().collect();
        keys.sort_by_key(|(_, key)| self.set(key).len());
        let terms = keys.into_iter().filter_map(|(index, key)| {
            let weight = inputs.weights.as_ref().map_or(1.0, |weights| weights[index]);
            let score = self.set(key).score(member)?;
            Some(if aggregate == Aggregate::Count { weight } else { or_zero(weight * score) })
        });
        let total = terms.reduce(|a, b| match aggregate {
            Aggregate::Sum | Aggregate::Count => or_zero(a + b),
            Aggregate::Min => a.min(b),
            Aggregate::Max => a.max(b),
        });
        total.expect("the member is in some input")
    }
}
