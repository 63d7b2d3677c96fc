//! One key of the model: a map from member to score, sorted afresh for every ordered read.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::time::Duration;

use zstore::{AddIf, End, Error, ExpireIf, Expiry};

use crate::support::command::{Bytes, Edge, KeyCommand, Pairs, Read, Selection, Span};
use crate::support::reply::{Reply, Score};
use crate::support::{Millis, time};

/// A missing key is an empty set without a deadline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Set {
    pub scores: BTreeMap<Bytes, Score>,
    pub deadline: Option<Millis>,
}

impl FromIterator<(Bytes, f64)> for Set {
    fn from_iter<I: IntoIterator<Item = (Bytes, f64)>>(pairs: I) -> Self {
        let mut set = Self::default();
        for (member, score) in pairs {
            set.put(&member, score);
        }
        set
    }
}

impl Set {
    pub fn len(&self) -> usize {
        self.scores.len()
    }

    pub fn exists(&self) -> bool {
        !self.scores.is_empty()
    }

    pub fn score(&self, member: &Bytes) -> Option<f64> {
        self.scores.get(member).map(|score| score.0)
    }

    fn put(&mut self, member: &Bytes, score: f64) {
        // Adding zero turns -0.0 into 0.0.
        self.scores.insert(member.clone(), Score(score + 0.0));
    }

    pub fn by_member(&self) -> impl Iterator<Item = (Bytes, f64)> {
        self.scores.iter().map(|(member, score)| (member.clone(), score.0))
    }

    pub fn ordered(&self, from: End) -> Pairs {
        let mut pairs: Pairs = self.by_member().collect();
        // The sort is stable, so ties stay in member order.
        pairs.sort_by(|a, b| a.1.total_cmp(&b.1));
        if from == End::Max {
            pairs.reverse();
        }
        pairs
    }

    /// The members of a range by member, sorted.
    fn between(&self, min: &Edge, max: &Edge) -> Vec<Bytes> {
        let mut members: Vec<_> = self.ordered(End::Min).into_iter().map(|pair| pair.0).collect();
        if members.is_sorted() {
            members.retain(|member| is_between(member, min, max));
            return members;
        }
        let start = bisect(&members, &|member| !is_between(member, min, &Edge::Highest));
        members.truncate(bisect(&members, &|member| is_between(member, &Edge::Lowest, max)));
        members.drain(..start.min(members.len()));
        members.sort();
        members
    }

    pub fn select(&self, selection: &Selection) -> Pairs {
        let ordered = self.ordered(if selection.reverse { End::Max } else { End::Min });
        let len = ordered.len() as i128;
        let by_member = match &selection.span {
            Span::Lex(min, max) => self.between(min, max),
            _ => Vec::new(),
        };
        let absolute = |index: isize| index as i128 + if index < 0 { len } else { 0 };
        let in_span = |rank: usize, member: &Bytes, score: f64| match &selection.span {
            Span::Rank(start, stop) => (absolute(*start)..=absolute(*stop)).contains(&(rank as i128)),
            Span::Score(min, max) => (*min, *max).contains(&score),
            Span::Lex(..) => by_member.binary_search(member).is_ok(),
        };
        let is_after = |member: &Bytes, score: f64| match &selection.after {
            None => true,
            Some((last_score, last)) if selection.reverse => (score, member) < (*last_score, last),
            Some((last_score, last)) => (score, member) > (*last_score, last),
        };
        ordered
            .into_iter()
            .enumerate()
            .filter(|(rank, (member, score))| in_span(*rank, member, *score) && is_after(member, *score))
            .map(|(_, pair)| pair)
            .skip(selection.offset.unwrap_or(0))
            .take(selection.limit.unwrap_or(usize::MAX))
            .collect()
    }

    pub fn read(&self, read: &Read) -> Reply {
        let rank = |from, member: &Bytes| self.ordered(from).iter().position(|pair| pair.0 == *member);
        let sample = |len, distinct| Reply::Sample { from: self.scores.clone(), len, distinct };
        match read {
            Read::Card => self.len().into(),
            Read::Score(member) => self.score(member).into(),
            Read::Scores(members) => Reply::list(members.iter().map(|member| self.score(member))),
            Read::Rank(from, member) => rank(*from, member).into(),
            Read::RankWithScore(from, member) => rank(*from, member).zip(self.score(member)).into(),
            Read::Range(from, start, stop) => Reply::members(
                self.select(&Selection { reverse: *from == End::Max, ..Span::Rank(*start, *stop).into() }),
            ),
            Read::RangeBy(selection) => Reply::members(self.select(selection)),
            Read::Count(span) => self.select(&span.clone().into()).len().into(),
            Read::Sample(count) => sample(self.len().min(*count), true),
            Read::SampleRepeating(count) => sample(if self.exists() { *count } else { 0 }, false),
        }
    }

    pub fn run(&mut self, command: &KeyCommand, now: Millis) -> Reply {
        use KeyCommand::*;
        match command {
            Read(read) | ReadSnapshot(read) => self.read(read),
            Add(member, score) => {
                let counts = self.add(&[(member.clone(), *score)], AddIf::Always);
                counts.map(|(added, _)| added == 1).into()
            }
            AddMultiple(pairs) => self.add(pairs, AddIf::Always).map(|(added, _)| added).into(),
            AddWith(pairs, condition) => self.add(pairs, *condition).into(),
            Incr(member, by) => self.incr(member, *by, AddIf::Always).into(),
            IncrWith(member, by, condition) => self.incr(member, *by, *condition).into(),
            Load(pairs, deadline) => self.load(pairs, *deadline, now).into(),
            Rem(member) => (self.remove([member]) == 1).into(),
            RemMultiple(members) => self.remove(members).into(),
            RemRange(span) => {
                let doomed = self.select(&span.clone().into());
                self.remove(doomed.iter().map(|pair| &pair.0)).into()
            }
            Pop(end, count) => self.pop(*end, *count),
            Del => std::mem::take(self).exists().into(),
            Exists => self.exists().into(),
            Expire(after) => self.expire(now + after, ExpireIf::Always).into(),
            ExpireAt(at) => self.expire(*at, ExpireIf::Always).into(),
            ExpireWith(at, condition) => self.expire(*at, *condition).into(),
            Persist => self.deadline.take().is_some().into(),
            Ttl => self.expiry(|at| Duration::from_millis(at - now)).into(),
            ExpireTime => self.expiry(time).into(),
            Scan { prefix, .. } => {
                let prefix = prefix.as_deref().unwrap_or_default();
                Reply::members(self.by_member().filter(|pair| pair.0.starts_with(prefix)))
            }
        }
    }

    /// Returns how many members were added and how many changed score.
    fn add(&mut self, pairs: &[(Bytes, f64)], condition: AddIf) -> Result<(usize, usize), Error> {
        refuse_nan(pairs)?;
        let (mut added, mut updated) = (0, 0);
        for (member, score) in pairs {
            let old = self.score(member);
            if allows(condition, old, *score) {
                added += usize::from(old.is_none());
                updated += usize::from(old.is_some_and(|old| old != *score));
                self.put(member, *score);
            }
        }
        Ok((added, updated))
    }

    fn incr(&mut self, member: &Bytes, by: f64, condition: AddIf) -> Result<Option<f64>, Error> {
        refuse_nan(&[(member.clone(), by)])?;
        let old = self.score(member);
        let score = old.unwrap_or(0.0) + by;
        if score.is_nan() && condition != AddIf::Absent {
            return Err(Error::NanResult);
        }
        Ok(allows(condition, old, score).then(|| {
            self.put(member, score);
            score
        }))
    }

    fn load(&mut self, pairs: &Pairs, deadline: Option<Millis>, now: Millis) -> Result<usize, Error> {
        refuse_nan(pairs)?;
        *self = Self { deadline, ..pairs.iter().cloned().collect() };
        Ok(if deadline.is_some_and(|at| at <= now) { 0 } else { self.len() })
    }

    fn remove<'a>(&mut self, members: impl IntoIterator<Item = &'a Bytes>) -> usize {
        members.into_iter().filter_map(|member| self.scores.remove(member)).count()
    }

    pub fn pop(&mut self, end: End, count: usize) -> Reply {
        let mut popped = self.ordered(end);
        popped.truncate(count);
        self.remove(popped.iter().map(|pair| &pair.0));
        Reply::members(popped)
    }

    fn expire(&mut self, at: Millis, condition: ExpireIf) -> bool {
        let old = self.deadline.unwrap_or(Millis::MAX);
        let allowed = match condition {
            ExpireIf::Always => true,
            ExpireIf::Persistent => self.deadline.is_none(),
            ExpireIf::Expiring => self.deadline.is_some(),
            ExpireIf::Later => at > old,
            ExpireIf::Sooner => at < old,
            ExpireIf::ExpiringAndSooner => self.deadline.is_some() && at < old,
        };
        if allowed {
            self.deadline = Some(at);
        }
        allowed && self.exists()
    }

    fn expiry<T>(&self, show: impl FnOnce(Millis) -> T) -> Expiry<T> {
        match self.deadline {
            Some(at) => Expiry::Expires(show(at)),
            None if self.exists() => Expiry::Persistent,
            None => Expiry::Missing,
        }
    }
}

fn refuse_nan(pairs: &[(Bytes, f64)]) -> Result<(), Error> {
    if pairs.iter().any(|pair| pair.1.is_nan()) { Err(Error::NanScore) } else { Ok(()) }
}

fn allows(condition: AddIf, old: Option<f64>, new: f64) -> bool {
    match condition {
        AddIf::Always => true,
        AddIf::Absent => old.is_none(),
        AddIf::Present => old.is_some(),
        AddIf::Greater => old.is_none_or(|old| new > old),
        AddIf::Less => old.is_none_or(|old| new < old),
        AddIf::PresentAndGreater => old.is_some_and(|old| new > old),
        AddIf::PresentAndLess => old.is_some_and(|old| new < old),
    }
}

/// Unlike `partition_point`, this has a defined result where `members` are not partitioned.
fn bisect(members: &[Bytes], is_before: &impl Fn(&Bytes) -> bool) -> usize {
    match members.split_at(members.len() / 2) {
        (_, []) => 0,
        (low, [middle, high @ ..]) if is_before(middle) => low.len() + 1 + bisect(high, is_before),
        (low, _) => bisect(low, is_before),
    }
}

fn is_between(member: &Bytes, min: &Edge, max: &Edge) -> bool {
    let above = match min {
        Edge::Lowest => true,
        Edge::Highest => false,
        Edge::Included(min) => member >= min,
        Edge::Excluded(min) => member > min,
    };
    let below = match max {
        Edge::Lowest => false,
        Edge::Highest => true,
        Edge::Included(max) => member <= max,
        Edge::Excluded(max) => member < max,
    };
    above && below
}
