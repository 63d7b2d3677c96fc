//! What the peers have in common.

use std::cmp::Ordering;
use std::sync::Arc;

use dashmap::DashMap;
use dashmap::mapref::one::Ref;
use foldhash::fast::RandomState;

/// A member with its score, ordered as in a sorted set. The map and the order
/// index share one copy of the bytes.
#[derive(Clone)]
pub struct Entry {
    pub score: f64,
    pub member: Arc<[u8]>,
}

impl Entry {
    /// Sorts before every member with this score.
    pub fn first_with(score: f64) -> Self {
        Self { score, member: Arc::default() }
    }

    pub fn pair(&self) -> (&[u8], f64) {
        (&self.member, self.score)
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.total_cmp(&other.score).then_with(|| self.member.cmp(&other.member))
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.score == other.score && self.member == other.member
    }
}

impl Eq for Entry {}

/// Calls work under the shard's read guard, which is cheaper than cloning an
/// `Arc` to the set. An emptied set keeps its key, which spares the peers work.
pub type Keyspace<S> = DashMap<Box<[u8]>, S, RandomState>;

pub fn get_or_create<'a, S>(
    keyspace: &'a Keyspace<S>,
    key: &[u8],
    create: impl FnOnce() -> S,
) -> Ref<'a, Box<[u8]>, S> {
    keyspace.get(key).unwrap_or_else(|| keyspace.entry(key.into()).or_insert_with(create).downgrade())
}
