//! Union, intersection and difference.
//!
//! If the result lies within the first input, its members are looked up in the others,
//! which takes a reservation. Otherwise, or to keep that short, snapshots are merged: all
//! their members are sorted by position, in parallel, and each run of one member is folded.

use std::ops::{ControlFlow, Range};

use super::{Aggregate, Cursor, Mode, ScanOptions, Sources, Store, add, lookup, scan};
use crate::clock::Millis;
use crate::engine::Scope;
use crate::error::check_key;
use crate::order::Entry;
use crate::parallel::{self, Workers};
use crate::position::{Position, Positions};
use crate::set::{Meta, Placed, SetSnapshot};
use crate::tuning::MERGE_ROUND_LEN;
use crate::{Member, Members, Result};

impl<M: Mode> Store<M> {
    /// The members of any of the sources, lowest score first (ZUNION).
    ///
    /// It reserves the keys only to take their snapshots.
    ///
    /// ```
    /// # use zstore::Sources;
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("monday", [("Ann", 3.0), ("Bob", 1.0)])?;
    /// store.zadd("tuesday", "Bob", 4.0)?;
    /// let week = store.zunion(&Sources::new(["monday", "tuesday"]));
    /// assert_eq!(week.last(), Some((&b"Bob"[..], 5.0)));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zunion(&self, sources: &Sources) -> Members {
        Operation::Union.list(self.scope(), sources)
    }

    /// The members of all of the sources, lowest score first (ZINTER).
    ///
    /// It reserves the keys to take their snapshots or, if one set is much the smallest, to look up its members.
    ///
    /// ```
    /// # use zstore::Sources;
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 1.0)])?;
    /// store.zadd("friends", "Bob", 7.0)?;
    /// let friends = store.zinter(&Sources::weighted([("board", 1.0), ("friends", 0.0)])?);
    /// assert_eq!(friends.to_vec(), [(b"Bob".to_vec(), 1.0)]);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zinter(&self, sources: &Sources) -> Members {
        Operation::Intersection.list(self.scope(), sources)
    }

    /// The members of the first key that no other has, lowest score first (ZDIFF).
    ///
    /// It waits as [`zinter`](Self::zinter) does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 1.0)])?;
    /// store.zadd("banned", "Bob", 0.0)?;
    /// assert_eq!(store.zdiff(["board", "banned"]).len(), 1);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zdiff(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Members {
        Operation::Difference.list(self.scope(), &Sources::new(keys))
    }

    /// The size of an intersection, counted up to `limit` (ZINTERCARD).
    ///
    /// It reserves the keys while it looks up the members of the smallest.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("a", [("Ann", 3.0), ("Bob", 1.0)])?;
    /// store.zadd_multiple("b", [("Ann", 5.0), ("Bob", 2.0)])?;
    /// assert_eq!(store.zintercard(["a", "b"], None), 2);
    /// assert_eq!(store.zintercard(["a", "b"], Some(1)), 1);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zintercard(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>, limit: Option<usize>) -> usize {
        count_intersection(self.scope(), &Sources::new(keys), limit.unwrap_or(usize::MAX))
    }

    /// Replaces `destination` with a [union](Self::zunion), and returns its size (ZUNIONSTORE).
    ///
    /// It reserves all its keys until it is done. Their readers do not wait.
    ///
    /// ```
    /// # use zstore::Sources;
    /// # let store = zstore::Store::new();
    /// store.zadd("monday", "Ann", 3.0)?;
    /// store.zadd("tuesday", "Bob", 4.0)?;
    /// assert_eq!(store.zunionstore("week", &Sources::new(["monday", "tuesday"]))?, 2);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zunionstore(&self, destination: impl AsRef<[u8]>, sources: &Sources) -> Result<usize> {
        Operation::Union.store(self.scope(), destination.as_ref(), sources)
    }

    /// Replaces `destination` with an [intersection](Self::zinter), and returns its size (ZINTERSTORE).
    ///
    /// It waits as [`zunionstore`](Self::zunionstore) does.
    ///
    /// ```
    /// # use zstore::Sources;
    /// # let store = zstore::Store::new();
    /// store.zadd("monday", "Ann", 3.0)?;
    /// store.zadd("tuesday", "Bob", 4.0)?;
    /// assert_eq!(store.zinterstore("both", &Sources::new(["monday", "tuesday"]))?, 0);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zinterstore(&self, destination: impl AsRef<[u8]>, sources: &Sources) -> Result<usize> {
        Operation::Intersection.store(self.scope(), destination.as_ref(), sources)
    }

    /// Replaces `destination` with a [difference](Self::zdiff), and returns its size (ZDIFFSTORE).
    ///
    /// It waits as [`zunionstore`](Self::zunionstore) does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 1.0)])?;
    /// store.zadd("banned", "Bob", 0.0)?;
    /// assert_eq!(store.zdiffstore("board", ["board", "banned"])?, 1);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zdiffstore(
        &self,
        destination: impl AsRef<[u8]>,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<usize> {
        Operation::Difference.store(self.scope(), destination.as_ref(), &Sources::new(keys))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

struct Input<'a> {
    key: &'a [u8],
    weight: f64,
    len: usize,
}

/// An operation on reserved keys.
struct Job<'a> {
    operation: Operation,
    aggregate: Aggregate,
    /// An intersection or difference lies within the first.
    inputs: Vec<Input<'a>>,
}

/// What was read under the reservation.
enum Gathered {
    Result(Vec<Entry>),
    Snapshots(Vec<SetSnapshot>),
}

/// The result's entries.
enum Outcome {
    InAnyOrder(Vec<Entry>),
    Placed(Placed),
}

/// Lookups beat a merge of all the inputs' members while there are at most this many for each member.
const CHEAPER_LOOKUPS: f64 = 2.0;
/// A command that could let its keys go at once keeps them for no more lookups than this for each member.
const BRIEF_LOOKUPS: f64 = 0.25;

fn keys_of(sources: &Sources) -> Vec<&[u8]> {
    sources.keys.iter().map(|(key, _)| &**key).collect()
}

impl Operation {
    fn list(self, scope: Scope<'_>, sources: &Sources) -> Members {
        let (job, gathered) = scope.together(&keys_of(sources), |scope| self.gather(scope, sources, BRIEF_LOOKUPS));
        job.finish(gathered, &scope.engine().keyspace.positions, |outcome, workers| {
            let mut entries = match outcome {
                Outcome::InAnyOrder(entries) => entries,
                Outcome::Placed(placed) => placed.into_iter().flatten().map(|(_, entry)| entry).collect(),
            };
            workers.sort(&mut entries, &Entry::order);
            let mut members = Members::new();
            members.push_members(entries.len(), |index| (&entries[index].member, entries[index].score));
            members
        })
    }

    fn store(self, scope: Scope<'_>, destination: &[u8], sources: &Sources) -> Result<usize> {
        check_key(destination)?;
        scope.check_log()?;
        scope.atomically(&[keys_of(sources), vec![destination]].concat(), |txn| {
            let builder = txn.engine.set_builder();
            let (job, gathered) = self.gather(Scope::Transaction(txn), sources, CHEAPER_LOOKUPS);
            let content = job.finish(gathered, builder.positions, |outcome, workers| match outcome {
                Outcome::InAnyOrder(entries) => Ok(builder.build(Meta::INITIAL, entries, workers)),
                Outcome::Placed(placed) => {
                    add::check_len(placed.iter().map(Vec::len).sum())?;
                    Ok(builder.build_placed(Meta::INITIAL, &placed, workers))
                }
            })?;
            Ok(txn.put(destination, content, Millis::NEVER))
        })
    }

    fn job<'a>(self, scope: Scope<'_>, sources: &'a Sources) -> Job<'a> {
        let input = |(key, weight): &'a (Member, f64)| Input { key, weight: *weight, len: lookup::len(scope, key) };
        let mut inputs: Vec<_> = sources.keys.iter().map(input).collect();
        if self != Operation::Difference {
            // Redis adds scores in this order too, so sums round alike.
            inputs.sort_by_key(|input| input.len);
        }
        Job { operation: self, aggregate: sources.aggregate, inputs }
    }

    fn gather<'a>(self, scope: Scope<'_>, sources: &'a Sources, lookups_per_member: f64) -> (Job<'a>, Gathered) {
        /// So few that they are always worth it.
        const FEW_LOOKUPS: usize = 4096;
        let job = self.job(scope, sources);
        let lookups = job.inputs.first().map_or(0, |first| first.len * job.inputs.len());
        let most_lookups = FEW_LOOKUPS.max((job.total_len() as f64 * lookups_per_member) as usize);
        let gathered = if self != Operation::Union && lookups <= most_lookups {
            let mut entries = Vec::new();
            job.look_up(scope, |member, score| {
                entries.push(Entry { score, member: member.into() });
                ControlFlow::Continue(())
            });
            Gathered::Result(entries)
        } else {
            Gathered::Snapshots(job.inputs.iter().map(|input| scope.snapshot(input.key)).collect())
        };
        (job, gathered)
    }
}

impl Job<'_> {
    fn total_len(&self) -> usize {
        self.inputs.iter().map(|input| input.len).sum()
    }

    /// A member's score in the result, given which of `inputs` inputs hold it, in order, and its weighted scores there.
    fn fold(&self, inputs: usize, mut occurrences: impl ExactSizeIterator<Item = (usize, f64)>) -> Option<f64> {
        let count = occurrences.len();
        let (first_input, first_score) = occurrences.next()?;
        let is_included = match self.operation {
            Operation::Union => true,
            Operation::Intersection => count == inputs,
            Operation::Difference => count == 1 && first_input == 0,
        };
        is_included.then(|| occurrences.fold(first_score, |sum, (_, score)| self.aggregate.combine(sum, score)))
    }

    /// Finds the result by looking up each member of the first input in the others.
    fn look_up(&self, scope: Scope<'_>, mut emit: impl FnMut(&[u8], f64) -> ControlFlow<()>) {
        let Some((first, others)) = self.inputs.split_first() else { return };
        // In scan order, the lookups pass through the other tables from end to end.
        let (mut cursor, mut count) = (Some(Cursor::START), 256);
        while let Some(from) = cursor {
            let page = scan::scan_set(scope, first.key, None, from, &ScanOptions::new().count(count));
            // Each page reads all of a transaction's own changes, so they grow.
            (cursor, count) = (page.next_cursor(), count + count / 4);
            let mut batch: Vec<_> =
                page.iter().map(|(member, score)| (member, self.aggregate.weigh(score, first.weight))).collect();
            for other in others {
                let mut found =
                    scope.read(other.key, |view| view.scores(batch.iter().map(|&(member, _)| member))).into_iter();
                batch.retain_mut(|(_, sum)| {
                    let score = found.next().flatten();
                    score.inspect(|&score| {
                        *sum = self.aggregate.combine(*sum, self.aggregate.weigh(score, other.weight))
                    });
                    score.is_some() == (self.operation == Operation::Intersection)
                });
            }
            if batch.into_iter().any(|(member, score)| emit(member, score).is_break()) {
                return;
            }
        }
    }

    fn finish<R: Send>(
        &self,
        gathered: Gathered,
        positions: &Positions,
        consume: impl FnOnce(Outcome, Workers) -> R + Send,
    ) -> R {
        match gathered {
            Gathered::Result(entries) => {
                parallel::run(entries.len(), |workers| consume(Outcome::InAnyOrder(entries), workers))
            }
            Gathered::Snapshots(sets) => parallel::run(self.total_len(), |workers| {
                consume(Outcome::Placed(self.merge(sets, positions, workers)), workers)
            }),
        }
    }

    /// Merges a few inputs at a time into the result so far, so that memory does not grow with their number.
    fn merge(&self, sets: Vec<SetSnapshot>, positions: &Positions, workers: Workers) -> Placed {
        let mut inputs = sets.iter().zip(self.inputs.iter().map(|input| input.weight)).peekable();
        let mut so_far = None::<Vec<(Position, Entry)>>;
        loop {
            // A round that takes in as much as it carries over keeps the work linear.
            let least = so_far.as_ref().map_or(0, Vec::len).max(MERGE_ROUND_LEN);
            let (mut round, mut len) = (Vec::new(), 0);
            while let Some(input) = inputs.next_if(|_| len < least || so_far.is_none() && round.len() < 2) {
                len += input.0.len();
                round.push(input);
            }
            let merged = self.merge_round(so_far.take(), &round, positions, workers);
            if inputs.peek().is_none() {
                return merged;
            }
            so_far = Some(merged.into_iter().flatten().collect());
        }
    }

    /// The result so far, if any, counts as the first input.
    fn merge_round(
        &self,
        so_far: Option<Vec<(Position, Entry)>>,
        weighted: &[(&SetSnapshot, f64)],
        positions: &Positions,
        workers: Workers,
    ) -> Placed {
        let first_set = usize::from(so_far.is_some());
        let (inputs, so_far) = (first_set + weighted.len(), so_far.unwrap_or_default());
        // Some of all the inputs' members, laid end to end, each with its input and its weighted score.
        let occurrences = |mut wanted: Range<usize>| {
            let mut share_of_next = move |len: usize| {
                let share = wanted.start.min(len)..wanted.end.min(len);
                wanted = wanted.start - share.start..wanted.end - share.end;
                share
            };
            let carried =
                so_far[share_of_next(so_far.len())].iter().map(|(position, entry)| (*position, (0, entry.clone())));
            carried.chain(weighted.iter().zip(first_set..).flat_map(move |(&(set, weight), index)| {
                set.iter(share_of_next(set.len())).map(move |(member, score)| {
                    let entry = Entry { score: self.aggregate.weigh(score, weight), member: member.into() };
                    (positions.of(member), (index, entry))
                })
            }))
        };
        let len = so_far.len() + weighted.iter().map(|(set, _)| set.len()).sum::<usize>();
        workers.group_by_position(len, occurrences, |group| {
            // Sorting plain integers is several times faster than sorting the occurrences.
            let mut order: Vec<_> =
                (group.iter().zip(0..)).map(|((position, _), at)| u128::from(position.word()) << 64 | at).collect();
            order.sort_unstable();
            let occurrence = |key: &u128| &group[*key as u64 as usize].1;
            let mut result = Vec::with_capacity(group.len());
            for colliding in order.chunk_by_mut(|a, b| a >> 64 == b >> 64) {
                let position = Position::containing((colliding[0] >> 64) as u64);
                // The sort is stable, so each member's inputs stay in order.
                colliding.sort_by_key(|key| &occurrence(key).1.member);
                for run in colliding.chunk_by(|a, b| occurrence(a).1.member == occurrence(b).1.member) {
                    let score =
                        self.fold(inputs, run.iter().map(occurrence).map(|(input, entry)| (*input, entry.score)));
                    result.extend(
                        score.map(|score| (position, Entry { score, member: occurrence(&run[0]).1.member.clone() })),
                    );
                }
            }
            result.shrink_to_fit();
            result
        })
    }
}

fn count_intersection(scope: Scope<'_>, sources: &Sources, limit: usize) -> usize {
    let mut count = 0;
    scope.together(&keys_of(sources), |scope| {
        Operation::Intersection.job(scope, sources).look_up(scope, |_, _| {
            count += 1;
            if count < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
    });
    count.min(limit)
}
