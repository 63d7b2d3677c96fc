//! The two atomic peers: a `RwLock` over a hash table and an ordered set.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::{HashTable, hash_table};
use parking_lot::RwLock;
use rayon::prelude::*;

use super::peer::{Entry, Form, Keyspace, get_or_create};
use super::{Algebra, Contender, ScanPlan};
use crate::digest::Digest;

/// Entries in an indexset node. Its default, 1024, moves more memory per write,
/// and every set reserves a whole node.
const INDEXSET_NODE: usize = 128;

pub trait OrderIndex<M: Form>: Send + Sync {
    fn from_sorted(entries: Vec<Entry<M>>) -> Self;
    fn insert(&mut self, entry: Entry<M>);
    fn take(&mut self, entry: &Entry<M>) -> Option<Entry<M>>;
    fn pop_first(&mut self) -> Option<Entry<M>>;
    fn descending(&self) -> impl Iterator<Item = &Entry<M>>;
    fn drain(&mut self, range: Range<Entry<M>>, removed: impl FnMut(Entry<M>));
    fn rank(&self, entry: &Entry<M>) -> usize;
}

/// The methods that both ordered sets spell alike.
macro_rules! forward_to_inherent_methods {
    () => {
        fn insert(&mut self, entry: Entry<M>) {
            self.insert(entry);
        }

        fn take(&mut self, entry: &Entry<M>) -> Option<Entry<M>> {
            self.take(entry)
        }

        fn pop_first(&mut self) -> Option<Entry<M>> {
            self.pop_first()
        }

        fn descending(&self) -> impl Iterator<Item = &Entry<M>> {
            self.iter().rev()
        }
    };
}

impl<M: Form> OrderIndex<M> for indexset::BTreeSet<Entry<M>> {
    forward_to_inherent_methods!();

    fn from_sorted(entries: Vec<Entry<M>>) -> Self {
        let mut index = Self::with_maximum_node_size(INDEXSET_NODE);
        for entry in entries {
            index.insert(entry);
        }
        index
    }

    fn drain(&mut self, range: Range<Entry<M>>, mut removed: impl FnMut(Entry<M>)) {
        for rank in (self.rank(&range.start)..self.rank(&range.end)).rev() {
            removed(self.pop_index(rank));
        }
    }

    fn rank(&self, entry: &Entry<M>) -> usize {
        self.rank(entry)
    }
}

impl<M: Form> OrderIndex<M> for BTreeSet<Entry<M>> {
    forward_to_inherent_methods!();

    fn from_sorted(entries: Vec<Entry<M>>) -> Self {
        entries.into_iter().collect()
    }

    fn drain(&mut self, range: Range<Entry<M>>, removed: impl FnMut(Entry<M>)) {
        self.extract_if(range, |_| true).for_each(removed);
    }

    fn rank(&self, _: &Entry<M>) -> usize {
        unreachable!("BTreeSet has no rank")
    }
}

/// The table holds whole entries, so a lookup's result searches the order
/// index as it is, and a score moves without touching a reference count.
struct Set<M, O> {
    hasher: RandomState,
    table: HashTable<Entry<M>>,
    order: O,
}

impl<M: Form, O: OrderIndex<M>> Set<M, O> {
    /// From entries with distinct members.
    fn new(mut entries: Vec<Entry<M>>) -> Self {
        let hasher = RandomState::default();
        let hash = |entry: &Entry<M>| hasher.hash_one(&*entry.member);
        let mut table = HashTable::with_capacity(entries.len());
        for entry in &entries {
            table.insert_unique(hash(entry), entry.clone(), hash);
        }
        entries.par_sort_unstable();
        Self { hasher, table, order: O::from_sorted(entries) }
    }

    fn get(&self, member: &[u8]) -> Option<&Entry<M>> {
        self.table.find(self.hasher.hash_one(member), |entry| *entry.member == *member)
    }

    fn update(&mut self, member: &[u8], new_score: impl FnOnce(f64) -> f64) -> f64 {
        let slot = self.table.entry(
            self.hasher.hash_one(member),
            |entry| *entry.member == *member,
            |entry| self.hasher.hash_one(&*entry.member),
        );
        match slot {
            hash_table::Entry::Occupied(slot) => {
                let entry = slot.into_mut();
                let score = new_score(entry.score);
                if score != entry.score {
                    let indexed = self.order.take(entry).expect("every member is indexed");
                    self.order.insert(Entry { score, ..indexed });
                    entry.score = score;
                }
                score
            }
            hash_table::Entry::Vacant(slot) => {
                let entry = Entry { score: new_score(0.0), member: M::from(member) };
                self.order.insert(entry.clone());
                slot.insert(entry).get().score
            }
        }
    }

    fn remove_range(&mut self, scores: Range<f64>) -> usize {
        let before = self.table.len();
        let range = Entry::first_with(scores.start)..Entry::first_with(scores.end);
        self.order.drain(range, |entry| {
            take_from_table(&mut self.table, &self.hasher, &entry.member);
        });
        before - self.table.len()
    }

    fn combine(&self, how: Algebra, other: &Self) -> Vec<Entry<M>> {
        let summed = |entry: &Entry<M>| {
            let score = entry.score + other.get(&entry.member)?.score;
            Some(Entry { score, member: entry.member.clone() })
        };
        let ours = self.table.par_iter();
        match how {
            Algebra::Union => {
                let theirs = other.table.par_iter().filter(|entry| self.get(&entry.member).is_none());
                ours.map(|entry| summed(entry).unwrap_or_else(|| entry.clone())).chain(theirs.cloned()).collect()
            }
            Algebra::Intersection => ours.filter_map(summed).collect(),
            Algebra::Difference => ours.filter(|entry| other.get(&entry.member).is_none()).cloned().collect(),
        }
    }
}

fn take_from_table<M: Form>(table: &mut HashTable<Entry<M>>, hasher: &RandomState, member: &[u8]) -> Option<Entry<M>> {
    let slot = table.find_entry(hasher.hash_one(member), |entry| *entry.member == *member);
    Some(slot.ok()?.remove().0)
}

pub struct Locked<M, O> {
    keyspace: Keyspace<RwLock<Set<M, O>>>,
}

impl<M, O> Default for Locked<M, O> {
    fn default() -> Self {
        Self { keyspace: Keyspace::default() }
    }
}

impl<M: Form, O: OrderIndex<M>> Locked<M, O> {
    fn read<T>(&self, key: &[u8], read: impl FnOnce(&Set<M, O>) -> T) -> Option<T> {
        self.keyspace.get(key).map(|set| read(&set.read()))
    }

    fn write<T>(&self, key: &[u8], write: impl FnOnce(&mut Set<M, O>) -> T) -> T {
        let set = get_or_create(&self.keyspace, key, || RwLock::new(Set::new(Vec::new())));
        write(&mut set.write())
    }

    /// Runs `then` under the set's lock, as a log must if its order is to be that of the writes.
    pub fn zadd_and_then(&self, key: &[u8], member: &[u8], score: f64, then: impl FnOnce()) {
        self.write(key, |set| {
            set.update(member, |_| score);
            then();
        });
    }
}

impl<M: Form, O: OrderIndex<M>> Contender for Locked<M, O> {
    fn zadd(&self, key: &[u8], member: &[u8], score: f64) {
        self.write(key, |set| set.update(member, |_| score));
    }

    fn zincr(&self, key: &[u8], member: &[u8], by: f64) -> f64 {
        self.write(key, |set| set.update(member, |score| score + by))
    }

    fn zrem(&self, key: &[u8], member: &[u8]) -> bool {
        self.write(key, |set| {
            take_from_table(&mut set.table, &set.hasher, member).and_then(|entry| set.order.take(&entry))
        })
        .is_some()
    }

    fn zscore(&self, key: &[u8], member: &[u8]) -> Option<f64> {
        self.read(key, |set| Some(set.get(member)?.score))?
    }

    fn top(&self, key: &[u8], count: usize, digest: &mut Digest) {
        self.read(key, |set| digest.read_all(set.order.descending().take(count).map(Entry::pair)));
    }

    fn pop_min(&self, key: &[u8], digest: &mut Digest) {
        let popped =
            self.write(key, |set| take_from_table(&mut set.table, &set.hasher, &set.order.pop_first()?.member));
        digest.read_all(popped.iter().map(Entry::pair));
    }

    fn remove_range(&self, key: &[u8], scores: Range<f64>) -> usize {
        self.write(key, |set| set.remove_range(scores))
    }

    fn scan(&self, key: &[u8], plan: &ScanPlan, visit: impl FnMut(&[u8], f64) -> bool) {
        self.read(key, |set| plan.iterate(set.table.iter().map(Entry::pair), visit));
    }

    fn zrank(&self, key: &[u8], member: &[u8]) -> Option<usize> {
        self.read(key, |set| Some(set.order.rank(set.get(member)?)))?
    }

    fn admit(&self, key: &[u8], member: &[u8], window: Range<f64>, limit: usize) -> bool {
        self.write(key, |set| {
            set.remove_range(f64::NEG_INFINITY..window.start);
            let admitted = set.table.len() < limit;
            if admitted {
                set.update(member, |_| window.end);
            }
            admitted
        })
    }

    fn transfer(&self, from: &[u8], to: &[u8], member: &[u8], amount: f64) {
        // Keys are locked in one order, so that transfers cannot deadlock.
        let (low, high, amount) = if from < to { (from, to, amount) } else { (to, from, -amount) };
        self.write(low, |low| {
            self.write(high, |high| {
                low.update(member, |score| score - amount);
                high.update(member, |score| score + amount);
            });
        });
    }

    fn combine(&self, how: Algebra, destination: &[u8], [left, right]: [&[u8]; 2]) -> usize {
        let entries = self.read(left, |left| self.read(right, |right| left.combine(how, right)));
        let result = Set::new(entries.flatten().expect("both sources exist"));
        let len = result.table.len();
        self.keyspace.insert(destination.into(), RwLock::new(result));
        len
    }

    fn parallel_scan(&self, key: &[u8]) -> Digest {
        let read = |mut digest: Digest, entry: &Entry<M>| {
            digest.read(&entry.member, entry.score);
            digest
        };
        self.read(key, |set| set.table.par_iter().fold(Digest::default, read).reduce(Digest::default, Digest::merge))
            .unwrap_or_default()
    }
}
