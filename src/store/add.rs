//! ZADD, ZINCRBY and bulk loading.

use std::time::SystemTime;

use hashbrown::HashMap;

use super::{Mode, Store};
use crate::clock::Millis;
use crate::engine::{Engine, Retries, Scope};
use crate::error::{check_key, check_member, check_score};
use crate::set::{Content, Delta, Found, Meta, View};
use crate::{Error, MAX_SET_LEN, Members, Result};

/// When a member is added or given a new score: the flags of ZADD.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum AddIf {
    /// No condition.
    #[default]
    Always,
    /// Only add new members (`NX`).
    Absent,
    /// Only update existing members (`XX`).
    Present,
    /// Add new members, and raise existing scores (`GT`).
    Greater,
    /// Add new members, and lower existing scores (`LT`).
    Less,
    /// Only raise existing scores (`XX GT`).
    PresentAndGreater,
    /// Only lower existing scores (`XX LT`).
    PresentAndLess,
}

impl AddIf {
    #[inline]
    fn allows(self, old: Option<f64>, new: f64) -> bool {
        match (self, old) {
            (AddIf::Present | AddIf::PresentAndGreater | AddIf::PresentAndLess, None) | (AddIf::Absent, Some(_)) => {
                false
            }
            (AddIf::Greater | AddIf::PresentAndGreater, Some(old)) => new > old,
            (AddIf::Less | AddIf::PresentAndLess, Some(old)) => new < old,
            _ => true,
        }
    }
}

/// What a ZADD did. The sum of the two is its reply under `CH`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Added {
    /// Members that were new.
    pub added: usize,
    /// Scores that changed.
    pub updated: usize,
}

impl Added {
    /// Applies one pair to a member's score, and counts what happened.
    #[inline]
    fn offer(&mut self, current: Option<f64>, score: f64, condition: AddIf) -> Option<f64> {
        if !condition.allows(current, score) {
            return current;
        }
        self.added += usize::from(current.is_none());
        self.updated += usize::from(current.is_some_and(|current| current != score));
        Some(score)
    }
}

impl<M: Mode> Store<M> {
    /// Adds a member or sets its score, and tells whether it was new (ZADD).
    ///
    /// Lock-free: it waits only while the key is reserved.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// assert!(store.zadd("board", "John", 12.0)?);
    /// assert!(!store.zadd("board", "John", 15.0)?);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zadd(&self, key: impl AsRef<[u8]>, member: impl AsRef<[u8]>, score: f64) -> Result<bool> {
        Ok(add_one(self.scope(), key.as_ref(), member.as_ref(), score, AddIf::Always)?.added == 1)
    }

    /// Adds or updates many members at one instant, and returns how many were new (ZADD).
    ///
    /// It waits while the key is reserved, and reserves it if the write is large or keeps losing races.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// assert_eq!(store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?, 2);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zadd_multiple(
        &self,
        key: impl AsRef<[u8]>,
        pairs: impl IntoIterator<Item = (impl AsRef<[u8]>, f64)>,
    ) -> Result<usize> {
        Ok(self.zadd_with(key, pairs, AddIf::Always)?.added)
    }

    /// Applies each pair in order where `condition` holds, all at one instant (ZADD with flags).
    ///
    /// It waits as [`zadd`](Self::zadd) does for one pair, and as [`zadd_multiple`](Self::zadd_multiple) for more.
    ///
    /// ```
    /// # use zstore::{AddIf, Added};
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("best", [("Ann", 30.0), ("Bob", 50.0)])?;
    /// let outcome = store.zadd_with("best", [("Ann", 40.0), ("Bob", 10.0)], AddIf::Greater)?;
    /// assert_eq!(outcome, Added { added: 0, updated: 1 });
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zadd_with(
        &self,
        key: impl AsRef<[u8]>,
        pairs: impl IntoIterator<Item = (impl AsRef<[u8]>, f64)>,
        condition: AddIf,
    ) -> Result<Added> {
        let mut pairs = pairs.into_iter().fuse();
        match (pairs.next(), pairs.next()) {
            (Some((member, score)), None) => add_one(self.scope(), key.as_ref(), member.as_ref(), score, condition),
            (first, second) => {
                let pairs = first.into_iter().chain(second).chain(pairs).collect();
                add_many(self.scope(), key.as_ref(), &pairs, condition)
            }
        }
    }

    /// Adds `delta` to a member's score, starting from 0, and returns the result (ZINCRBY).
    ///
    /// Lock-free: it waits only while the key is reserved.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zincr("board", "John", 2.0)?;
    /// assert_eq!(store.zincr("board", "John", 3.0)?, 5.0);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zincr(&self, key: impl AsRef<[u8]>, member: impl AsRef<[u8]>, delta: f64) -> Result<f64> {
        Ok(self.zincr_with(key, member, delta, AddIf::Always)?.expect("there is no condition"))
    }

    /// As [`zincr`](Self::zincr), but `None` and no change unless `condition` holds (ZADD INCR).
    ///
    /// Lock-free: it waits only while the key is reserved.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// assert_eq!(store.zincr_with("board", "John", 1.0, zstore::AddIf::Present)?, None);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zincr_with(
        &self,
        key: impl AsRef<[u8]>,
        member: impl AsRef<[u8]>,
        delta: f64,
        condition: AddIf,
    ) -> Result<Option<f64>> {
        increment(self.scope(), key.as_ref(), member.as_ref(), delta, condition)
    }

    /// Replaces the key with a set of `members` and an optional deadline, and returns its size.
    ///
    /// This is the fast way to fill a key: the set is built bottom-up, on all
    /// cores if it is large, and fastest from ascending input. Of a repeated
    /// member the last score counts. The key is reserved only to swap the set in.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// let members = (0..1000).map(|n| (format!("player:{n}"), f64::from(n))).collect();
    /// assert_eq!(store.zload("board", &members, None)?, 1000);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zload(&self, key: impl AsRef<[u8]>, members: &Members, deadline: Option<SystemTime>) -> Result<usize> {
        load(self.scope(), key.as_ref(), members, deadline.map_or(Millis::NEVER, Millis::from))
    }
}

#[inline]
pub(super) fn check_len(len: usize) -> Result<()> {
    if len > MAX_SET_LEN { Err(Error::SetTooLarge) } else { Ok(()) }
}

/// Gives one member the score that `score` makes of its current one, within the limits.
#[inline]
fn set_checked<'a>(
    key: &[u8],
    member: &[u8],
    view: &View<'a>,
    delta: &mut Delta<'a>,
    score: impl FnOnce(Option<f64>) -> Result<Option<f64>>,
) -> Result<()> {
    check_key(key)?;
    check_member(member)?;
    let found = view.find(member);
    delta.set(member, found, score(found.score)?);
    check_len(delta.len_after())
}

fn add_one(scope: Scope<'_>, key: &[u8], member: &[u8], score: f64, condition: AddIf) -> Result<Added> {
    let score = check_score(score)?;
    scope.write(key, Retries::ENDLESS, |view, delta| {
        let mut outcome = Added::default();
        set_checked(key, member, view, delta, |current| Ok(outcome.offer(current, score, condition)))?;
        Ok(outcome)
    })
}

fn increment(scope: Scope<'_>, key: &[u8], member: &[u8], step: f64, condition: AddIf) -> Result<Option<f64>> {
    let step = check_score(step)?;
    scope.write(key, Retries::ENDLESS, |view, delta| {
        let mut result = None;
        set_checked(key, member, view, delta, |current| {
            let sum = current.unwrap_or(0.0) + step;
            if sum.is_nan() && condition != AddIf::Absent {
                return Err(Error::NanResult);
            }
            result = condition.allows(current, sum).then_some(sum);
            Ok(result.or(current))
        })?;
        Ok(result)
    })
}

fn check_pairs(key: &[u8], pairs: &Members) -> Result<()> {
    check_key(key)?;
    pairs.iter().try_for_each(|(member, score)| check_score(score).and(check_member(member)))
}

fn add_many(scope: Scope<'_>, key: &[u8], pairs: &Members, condition: AddIf) -> Result<Added> {
    check_pairs(key, pairs)?;
    scope.write(key, Retries::for_members(pairs.len()), |view, delta| {
        let mut outcome = Added::default();
        let old = view.scores(pairs.iter().map(|(member, _)| member));
        let (mut new, mut firsts) = (old.clone(), HashMap::with_capacity(pairs.len()));
        for (index, (member, score)) in pairs.iter().enumerate() {
            // A repeated member changes where it first came, and stays as it was elsewhere.
            let current = &mut new[*firsts.entry(member).or_insert(index)];
            *current = outcome.offer(*current, score + 0.0, condition);
        }
        for ((member, _), (old, new)) in pairs.iter().zip(old.into_iter().zip(new)) {
            delta.set(member, Found::at(old), new);
        }
        check_len(delta.len_after())?;
        Ok(outcome)
    })
}

/// Checks and builds a whole set for `key`.
pub(super) fn build(engine: &Engine, key: &[u8], members: &Members, deadline: Millis) -> Result<Content> {
    check_pairs(key, members)?;
    check_len(members.len())?;
    Ok(engine.set_builder().load(Meta { deadline, ..Meta::INITIAL }, members))
}

pub(super) fn load(scope: Scope<'_>, key: &[u8], members: &Members, deadline: Millis) -> Result<usize> {
    scope.check_log()?;
    let content = build(scope.engine(), key, members, deadline)?;
    scope.atomically(&[key], |txn| Ok(txn.put(key, content, deadline)))
}
