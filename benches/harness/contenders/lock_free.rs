//! The lock-free peer: papaya beside a skip list. The two change one after the
//! other, so an ordered read can miss a member whose score is moving.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crossbeam_epoch::{Guard, default_collector, pin};
use crossbeam_skiplist::base::{Entry as Node, SkipList};
use foldhash::fast::RandomState;

use super::peer::{Entry, Form, Keyspace, get_or_create};
use super::{Contender, ScanPlan};
use crate::digest::Digest;

struct Set<M> {
    /// Scores change in place, so an update allocates only its skip list node.
    scores: papaya::HashMap<M, AtomicU64, RandomState>,
    /// The list under `SkipSet`, which walks without counting references.
    order: SkipList<Entry<M>, ()>,
}

fn load(score: &AtomicU64) -> f64 {
    f64::from_bits(score.load(Acquire))
}

impl<M: Form> Set<M> {
    fn update(&self, member: &[u8], new_score: impl Fn(f64) -> f64) -> f64 {
        let (scores, guard) = (self.scores.pin(), &pin());
        let Some((member, cell)) = scores.get_key_value(member) else {
            let entry = Entry { score: new_score(0.0), member: M::from(member) };
            let score = entry.score;
            if scores.try_insert(entry.member.clone(), AtomicU64::new(score.to_bits())).is_err() {
                return self.update(member, new_score);
            }
            self.order.get_or_insert(entry, (), guard).release(guard);
            return score;
        };
        let old = f64::from_bits(cell.update(AcqRel, Acquire, |bits| new_score(f64::from_bits(bits)).to_bits()));
        let score = new_score(old);
        if score != old {
            let entry = Entry { score: old, member: member.clone() };
            self.unindex(&entry, guard);
            let node = self.order.get_or_insert(Entry { score, ..entry }, (), guard);
            // A later writer may have looked for this node before it was there.
            if load(cell) != score {
                node.remove(guard);
            }
            node.release(guard);
        }
        score
    }

    fn unindex(&self, entry: &Entry<M>, guard: &Guard) {
        if let Some(node) = self.order.remove(entry, guard) {
            node.release(guard);
        }
    }

    /// Whether this call was the one to remove the node.
    fn remove_node(&self, node: &Node<'_, '_, Entry<M>, ()>) -> bool {
        let removed = node.remove();
        if removed {
            self.scores.pin().remove(&*node.key().member);
        }
        removed
    }
}

#[derive(Default)]
pub struct LockFree<M> {
    keyspace: Keyspace<Set<M>>,
    /// Shared, because a collector for each key would take kilobytes.
    collector: Arc<seize::Collector>,
}

impl<M: Form> LockFree<M> {
    fn update(&self, key: &[u8], member: &[u8], new_score: impl Fn(f64) -> f64) -> f64 {
        let create = || Set {
            scores: papaya::HashMap::builder()
                .hasher(RandomState::default())
                .shared_collector(self.collector.clone())
                .build(),
            order: SkipList::new(default_collector().clone()),
        };
        get_or_create(&self.keyspace, key, create).update(member, new_score)
    }
}

impl<M: Form> Contender for LockFree<M> {
    fn zadd(&self, key: &[u8], member: &[u8], score: f64) {
        self.update(key, member, |_| score);
    }

    fn zincr(&self, key: &[u8], member: &[u8], by: f64) -> f64 {
        self.update(key, member, |score| score + by)
    }

    fn zrem(&self, key: &[u8], member: &[u8]) -> bool {
        let Some(set) = self.keyspace.get(key) else { return false };
        let scores = set.scores.pin();
        let Some((member, score)) = scores.remove_entry(member) else { return false };
        set.unindex(&Entry { score: load(score), member: member.clone() }, &pin());
        true
    }

    fn zscore(&self, key: &[u8], member: &[u8]) -> Option<f64> {
        self.keyspace.get(key)?.scores.pin().get(member).map(load)
    }

    fn top(&self, key: &[u8], count: usize, digest: &mut Digest) {
        let Some(set) = self.keyspace.get(key) else { return };
        digest.read_all(set.order.iter(&pin()).rev().take(count).map(|node| node.key().pair()));
    }

    fn pop_min(&self, key: &[u8], digest: &mut Digest) {
        let Some(set) = self.keyspace.get(key) else { return };
        let guard = &pin();
        let popped = set.order.iter(guard).find(|node| set.remove_node(node));
        digest.read_all(popped.iter().map(|node| node.key().pair()));
    }

    fn remove_range(&self, key: &[u8], scores: Range<f64>) -> usize {
        let Some(set) = self.keyspace.get(key) else { return 0 };
        let range = Entry::first_with(scores.start)..Entry::first_with(scores.end);
        set.order.range(range, &pin()).filter(|node| set.remove_node(node)).count()
    }

    fn scan(&self, key: &[u8], plan: &ScanPlan, visit: impl FnMut(&[u8], f64) -> bool) {
        let Some(set) = self.keyspace.get(key) else { return };
        plan.iterate(set.scores.pin().iter().map(|(member, score)| (&**member, load(score))), visit);
    }
}
