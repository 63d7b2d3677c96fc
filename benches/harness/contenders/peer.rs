//! What the peers have in common.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use dashmap::DashMap;
use dashmap::mapref::one::Ref;
use ecow::EcoBytes;
use foldhash::fast::RandomState;

/// How a peer holds a member. Its map and its order index each keep a clone.
pub trait Form:
    Clone + Default + Ord + Hash + Send + Sync + Deref<Target = [u8]> + Borrow<[u8]> + for<'a> From<&'a [u8]> + 'static
{
}

/// Up to 15 bytes lie inline, and clones of a longer member share one copy.
impl Form for EcoBytes {}

/// Clones always share one copy, so reading a member needs no branch.
impl Form for Arc<[u8]> {}

/// A member with its score, ordered as in a sorted set.
#[derive(Clone)]
pub struct Entry<M> {
    pub score: f64,
    pub member: M,
}

impl<M: Form> Entry<M> {
    /// Sorts before every member with this score.
    pub fn first_with(score: f64) -> Self {
        Self { score, member: M::default() }
    }

    pub fn pair(&self) -> (&[u8], f64) {
        (&self.member, self.score)
    }
}

impl<M: Form> Ord for Entry<M> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.total_cmp(&other.score).then_with(|| self.member.cmp(&other.member))
    }
}

impl<M: Form> PartialOrd for Entry<M> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<M: Form> PartialEq for Entry<M> {
    fn eq(&self, other: &Self) -> bool {
        self.score == other.score && self.member == other.member
    }
}

impl<M: Form> Eq for Entry<M> {}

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
