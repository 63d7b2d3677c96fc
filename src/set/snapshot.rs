//! An immutable copy of a set, taken in O(1).
//!
//! Of an indexed set only the tree is kept, so finding a member by name takes
//! a detour. The live table suggests a score, which the tree confirms unless
//! the member has changed since. If it has, the copy builds an index.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hashbrown::HashTable;

use super::meta::Encoding;
use super::ordered::{Ordered, Rank};
use super::packed::{Packed, PackedIter, PackedView};
use crate::clock::Millis;
use crate::order::{self, Cut, Tree};
use crate::position::Positions;

#[derive(Clone)]
pub struct SetSnapshot {
    body: Body,
    /// Kept here to spare a cache miss for each of very many small sets.
    len: usize,
    pub deadline: Millis,
}

#[derive(Clone)]
enum Body {
    Packed(Option<Packed>),
    Tree(Arc<TreeSnapshot>),
}

struct TreeSnapshot {
    tree: Tree,
    /// The id and commit number of the live set that this was taken from.
    source: Option<(usize, u64)>,
    /// Ranks by member.
    index: OnceLock<(Positions, HashTable<u32>)>,
}

/// What the live set tells about a member of its snapshot.
#[derive(Default)]
pub enum LiveHint {
    Score(Option<f64>),
    #[default]
    Unknown,
}

impl SetSnapshot {
    pub fn of_packed(packed: Option<Packed>, deadline: Millis) -> Self {
        SetSnapshot {
            len: packed.as_ref().map_or(0, |packed| packed.view().len()),
            body: Body::Packed(packed),
            deadline,
        }
    }

    pub fn missing() -> Self {
        SetSnapshot::of_packed(None, Millis::NEVER)
    }

    pub(super) fn of_tree(tree: Tree, deadline: Millis, source: Option<(usize, u64)>) -> Self {
        let taken = TreeSnapshot { tree, source, index: OnceLock::new() };
        SetSnapshot { len: taken.tree.len(), body: Body::Tree(Arc::new(taken)), deadline }
    }

    pub(super) fn tree(&self) -> Option<&Tree> {
        match &self.body {
            Body::Packed(_) => None,
            Body::Tree(taken) => Some(&taken.tree),
        }
    }

    pub(super) fn packed(&self) -> Option<&Packed> {
        match &self.body {
            Body::Packed(packed) => packed.as_ref(),
            Body::Tree(_) => None,
        }
    }

    fn packed_view(&self) -> PackedView<'_> {
        self.packed().map(Packed::view).unwrap_or_default()
    }

    pub fn encoding(&self) -> Encoding {
        self.tree().map_or_else(|| self.packed_view().encoding(), |_| Encoding::Indexed)
    }

    pub fn ordered(&self) -> Ordered<'_> {
        self.tree().map_or_else(|| Ordered::Packed(self.packed_view()), Ordered::of_tree)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn memory_usage(&self) -> usize {
        self.tree().map_or_else(|| self.packed_view().memory_usage(), Tree::memory_usage)
    }

    pub fn iter(&self, ranks: Range<usize>) -> SetIter<'_> {
        match self.tree() {
            Some(tree) => SetIter::Tree(tree.iter(ranks)),
            None => SetIter::Packed(self.packed_view().slice(ranks).iter()),
        }
    }

    pub fn source(&self) -> Option<(usize, u64)> {
        match &self.body {
            Body::Packed(_) => None,
            Body::Tree(taken) => taken.source,
        }
    }

    pub(super) fn holds(&self, member: &[u8], score: f64) -> bool {
        let ordered = self.ordered();
        let rank = ordered.count_before(Cut::before(score, member));
        rank < self.len && ordered.get(rank) == (member, score)
    }

    pub fn score(&self, member: &[u8], hint: impl FnOnce() -> LiveHint) -> Option<f64> {
        let Body::Tree(taken) = &self.body else {
            let packed = self.packed_view();
            return packed.rank(member).map(|rank| packed.score(rank));
        };
        if taken.index.get().is_some() {
            return taken.look_up(member);
        }
        match hint() {
            LiveHint::Score(score) => score,
            LiveHint::Unknown => taken.look_up(member),
        }
    }

    pub fn rank(&self, member: &[u8], score: f64) -> Rank {
        Rank::of(&self.ordered(), member, score)
    }
}

impl TreeSnapshot {
    fn look_up(&self, member: &[u8]) -> Option<f64> {
        let (positions, ranks) = self.index.get_or_init(|| {
            let (positions, mut ranks) = (Positions::new(), HashTable::with_capacity(self.tree.len()));
            for ((member, _), rank) in self.tree.iter(0..self.tree.len()).zip(0u32..) {
                ranks.insert_unique(positions.hash(member), rank, |&rank| {
                    positions.hash(self.tree.get(rank as usize).0)
                });
            }
            (positions, ranks)
        });
        let mut candidates = ranks.iter_hash(positions.hash(member)).map(|&rank| self.tree.get(rank as usize));
        candidates.find(|(found, _)| ***found == *member).map(|(_, score)| score)
    }
}

#[derive(Clone)]
pub enum SetIter<'a> {
    Packed(PackedIter<'a>),
    Tree(order::Iter<'a>),
}

impl<'a> Iterator for SetIter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            SetIter::Packed(entries) => entries.next(),
            SetIter::Tree(entries) => entries.next().map(|(member, score)| (&**member, score)),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            SetIter::Packed(entries) => entries.size_hint(),
            SetIter::Tree(entries) => entries.size_hint(),
        }
    }
}

impl DoubleEndedIterator for SetIter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        match self {
            SetIter::Packed(entries) => entries.next_back(),
            SetIter::Tree(entries) => entries.next_back().map(|(member, score)| (&**member, score)),
        }
    }
}
