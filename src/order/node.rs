//! A node of the counted B+ tree, and how nodes split, share and merge.
//!
//! A leaf's keys are entries. A branch has one key for each child: a lower
//! bound of everything in that child, and above everything in those before it.
//! A branch's first key equals its own key in its parent.

use std::ops::Range;

use arrayvec::ArrayVec;
use triomphe::Arc;

use super::entry::{Cut, Entry, Side, SortKey};
use super::keys::{Keys, move_items};
use crate::Member;
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicBool, prefetch_bytes};
use crate::tuning::{NODE_KEYS, SHARING_DISTANCE};

#[repr(C)]
pub struct Node {
    pub branch: Option<Box<Branch>>,
    /// Some tree has replaced this shared node with a copy. Relaxed, because the order lock publishes it.
    superseded: AtomicBool,
    pub keys: Keys,
}

#[derive(Clone, Default)]
pub struct Branch {
    over_leaves: bool,
    /// The number of entries under each child.
    pub counts: ArrayVec<u32, NODE_KEYS>,
    pub children: ArrayVec<Arc<Node>, NODE_KEYS>,
}

impl Clone for Node {
    fn clone(&self) -> Self {
        self.superseded.store(true, Relaxed);
        Node::new(self.keys.clone(), self.branch.clone())
    }
}

/// `Arc::make_mut`, with the copy out of line so that the usual case is one comparison.
#[inline(always)]
pub fn make_mut(node: &mut Arc<Node>) -> &mut Node {
    #[cold]
    fn copy(node: &mut Arc<Node>) {
        *node = Arc::new(Node::clone(node));
    }
    if !node.is_unique() {
        copy(node);
    }
    Arc::get_mut(node).expect("nobody else can clone a node that only we have")
}

impl Node {
    pub fn new(keys: Keys, branch: Option<Box<Branch>>) -> Self {
        Node { branch, superseded: AtomicBool::new(false), keys }
    }

    /// A branch over non-empty `children`.
    pub fn over(children: impl Iterator<Item = Arc<Node>>) -> Self {
        let (mut keys, mut branch) = (Keys::new(), Box::<Branch>::default());
        for child in children {
            branch.over_leaves = child.branch.is_none();
            keys.push(child.keys.entry(0));
            branch.counts.push(child.count());
            branch.children.push(child);
        }
        Node::new(keys, Some(branch))
    }

    pub fn is_superseded(&self) -> bool {
        self.superseded.load(Relaxed)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.keys.len() == NODE_KEYS
    }

    /// The number of entries in this subtree.
    fn count(&self) -> u32 {
        self.branch.as_ref().map_or(self.keys.len() as u32, |branch| branch.counts.iter().sum())
    }

    /// Fetches all that a search of the node reads, unless scores tie.
    #[inline]
    pub fn prefetch(&self) {
        let searched = std::mem::offset_of!(Node, keys) + size_of::<[SortKey; NODE_KEYS]>() + size_of::<usize>();
        prefetch_bytes(self, searched);
    }

    /// The child of a branch that `cut` falls in.
    #[inline]
    pub fn child_index(keys: &Keys, cut: Cut<'_>) -> usize {
        keys.count_before(cut.on(Side::After)).saturating_sub(1)
    }

    /// Inserts `member` at `cut`, into a node that is not full. The cut has its own copy of
    /// the bytes, because those of a long member that moves are seldom in cache.
    pub fn insert(&mut self, cut: Cut<'_>, member: Member) {
        let mut node = self;
        while let Some(branch) = &mut node.branch {
            let mut index = Node::child_index(&node.keys, cut);
            while branch.children[index].is_full() {
                branch.make_room(&mut node.keys, index, cut);
                index = Node::child_index(&node.keys, cut);
            }
            branch.counts[index] += 1;
            node = make_mut(&mut branch.children[index]);
        }
        node.keys.insert(node.keys.count_before(cut), Entry { score: cut.score, member });
    }

    /// Removes the entry just after `cut`, which exists.
    pub fn remove(&mut self, cut: Cut<'_>) -> Member {
        let Some(branch) = &mut self.branch else {
            let member = self.keys.remove(self.keys.count_before(cut.on(Side::BeforeExisting)));
            debug_assert_eq!(&*member, cut.member);
            return member;
        };
        let index = Node::child_index(&self.keys, cut);
        branch.counts[index] -= 1;
        let child = make_mut(&mut branch.children[index]);
        let member = child.remove(cut);
        if child.keys.len() <= NODE_KEYS / 2 {
            branch.merge_if_sparse(&mut self.keys, index);
        }
        member
    }

    fn move_to(&mut self, range: Range<usize>, target: &mut Node, at: usize) {
        self.keys.move_to(range.clone(), &mut target.keys, at);
        if let (Some(source), Some(target)) = (&mut self.branch, &mut target.branch) {
            move_items(&mut source.counts, range.clone(), &mut target.counts, at);
            move_items(&mut source.children, range, &mut target.children, at);
        }
    }
}

impl Branch {
    /// The number of keys in a child.
    #[inline]
    fn size(&self, index: usize) -> usize {
        // The counts give the sizes of leaves without a cache miss.
        if self.over_leaves { self.counts[index] as usize } else { self.children[index].keys.len() }
    }

    /// The child `distance` away from `index` that has fewer keys, and their number.
    #[inline]
    fn lighter_at(&self, index: usize, distance: usize) -> Option<(usize, usize)> {
        let candidates = [index.wrapping_sub(distance), index + distance].into_iter();
        let candidates = candidates.filter(|&other| other < self.counts.len());
        candidates.map(|other| (other, self.size(other))).min_by_key(|&(_, size)| size)
    }

    /// Relieves a full child, for an entry at `cut`.
    /// Passing keys to a nearby child before splitting keeps nodes over 90% full.
    #[cold]
    fn make_room(&mut self, keys: &mut Keys, index: usize, cut: Cut<'_>) {
        if index + 1 == self.children.len() && self.children[index].keys.count_before(cut) == NODE_KEYS {
            // Scores that keep rising, as timestamps do, will never come back to fill this child.
            return self.split(keys, index, NODE_KEYS - 2);
        }
        // The further the keys travel, the more of them it takes to be worth it.
        let roomy = |distance| self.lighter_at(index, distance).filter(|&(_, size)| size + distance < NODE_KEYS);
        match (1..=SHARING_DISTANCE).find_map(roomy) {
            Some((mut taker, size)) => {
                let moved = (NODE_KEYS - size) / 2;
                while taker != index {
                    let giver = if taker < index { taker + 1 } else { taker - 1 };
                    let left = giver.min(taker);
                    let left_len = if left == taker { self.size(left) + moved } else { self.size(left) - moved };
                    self.divide(keys, left, left_len);
                    taker = giver;
                }
            }
            None => self.split(keys, index, NODE_KEYS / 2),
        }
    }

    fn split(&mut self, keys: &mut Keys, index: usize, left_len: usize) {
        let like = |full: &Branch| Box::new(Branch { over_leaves: full.over_leaves, ..Branch::default() });
        let sibling = Node::new(Keys::new(), self.children[index].branch.as_deref().map(like));
        keys.insert(index + 1, Entry { score: 0.0, member: Member::EMPTY });
        self.counts.insert(index + 1, 0);
        self.children.insert(index + 1, Arc::new(sibling));
        self.divide(keys, index, left_len);
    }

    fn merge_if_sparse(&mut self, keys: &mut Keys, index: usize) {
        let Some((neighbour, size)) = self.lighter_at(index, 1) else { return };
        let (own, left) = (self.children[index].keys.len(), index.min(neighbour));
        if own + size <= NODE_KEYS - NODE_KEYS / 8 {
            self.divide(keys, left, own + size);
        } else if own < 2 {
            // So no leaf is ever empty, and every child has a neighbour.
            self.divide(keys, left, (own + size) / 2);
        }
    }

    /// Moves keys between children `left` and `left + 1` until the first has `left_len`.
    /// The second is removed if that leaves it empty.
    fn divide(&mut self, keys: &mut Keys, left: usize, left_len: usize) {
        let right = left + 1;
        let [low, high] = self.children.get_disjoint_mut([left, right]).expect("two children").map(make_mut);
        match low.keys.len() {
            len if len > left_len => low.move_to(left_len..len, high, 0),
            len => high.move_to(0..left_len - len, low, len),
        }
        self.counts[left] = low.count();
        if high.keys.len() == 0 {
            keys.remove(right);
            self.counts.remove(right);
            self.children.remove(right);
        } else {
            keys.replace(right, high.keys.entry(0));
            self.counts[right] = high.count();
        }
    }
}
