//! A node of the counted B+ tree, and how nodes split, share and merge.
//!
//! A leaf holds the set's entries. A branch has one entry for each child: a lower
//! bound of everything in that child, and above everything in those before it.
//! A branch's first entry equals its own entry in its parent.

use std::ops::Range;

use arrayvec::ArrayVec;
use triomphe::Arc;

use super::entries::{Entries, move_items};
use super::entry::{Cut, Entry, Side, SortKey};
use crate::Member;
use crate::sync::prefetch_bytes;
use crate::tuning::{NODE_ENTRIES, SHARING_DISTANCE};

#[derive(Clone)]
#[repr(C)]
pub struct Node {
    pub branch: Option<Box<Branch>>,
    pub entries: Entries,
}

#[derive(Clone, Default)]
pub struct Branch {
    over_leaves: bool,
    /// The number of entries under each child.
    pub counts: ArrayVec<u32, NODE_ENTRIES>,
    pub children: ArrayVec<Arc<Node>, NODE_ENTRIES>,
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
    pub fn new(entries: Entries, branch: Option<Box<Branch>>) -> Self {
        Node { branch, entries }
    }

    /// A branch over non-empty `children`.
    pub fn over(children: impl Iterator<Item = Arc<Node>>) -> Self {
        let (mut entries, mut branch) = (Entries::new(), Box::<Branch>::default());
        for child in children {
            branch.over_leaves = child.branch.is_none();
            entries.push(child.entries.entry(0));
            branch.counts.push(child.count());
            branch.children.push(child);
        }
        Node::new(entries, Some(branch))
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.entries.len() == NODE_ENTRIES
    }

    /// The number of entries in this subtree.
    fn count(&self) -> u32 {
        self.branch.as_ref().map_or(self.entries.len() as u32, |branch| branch.counts.iter().sum())
    }

    /// Fetches all that a search of the node reads, unless scores tie.
    #[inline]
    pub fn prefetch(&self) {
        let searched = std::mem::offset_of!(Node, entries) + size_of::<[SortKey; NODE_ENTRIES]>() + size_of::<usize>();
        prefetch_bytes(self, searched);
    }

    /// The child of a branch that `cut` falls in.
    #[inline]
    pub fn child_index(entries: &Entries, cut: Cut<'_>) -> usize {
        entries.count_before(cut.on(Side::After)).saturating_sub(1)
    }

    /// Inserts `member` at `cut`, into a node that is not full. The cut has its own copy of
    /// the bytes, because those of a long member that moves are seldom in cache.
    pub fn insert(&mut self, cut: Cut<'_>, member: Member) {
        let mut node = self;
        while let Some(branch) = &mut node.branch {
            let mut index = Node::child_index(&node.entries, cut);
            while branch.children[index].is_full() {
                branch.make_room(&mut node.entries, index, cut);
                index = Node::child_index(&node.entries, cut);
            }
            branch.counts[index] += 1;
            node = make_mut(&mut branch.children[index]);
        }
        node.entries.insert(node.entries.count_before(cut), Entry { score: cut.score, member });
    }

    /// Removes the entry just after `cut`, which exists.
    pub fn remove(&mut self, cut: Cut<'_>) -> Member {
        let Some(branch) = &mut self.branch else {
            let member = self.entries.remove(self.entries.count_before(cut.on(Side::BeforeExisting)));
            debug_assert_eq!(&*member, cut.member);
            return member;
        };
        let index = Node::child_index(&self.entries, cut);
        branch.counts[index] -= 1;
        let child = make_mut(&mut branch.children[index]);
        let member = child.remove(cut);
        if child.entries.len() <= NODE_ENTRIES / 2 {
            branch.merge_if_sparse(&mut self.entries, index);
        }
        member
    }

    fn move_to(&mut self, range: Range<usize>, target: &mut Node, at: usize) {
        self.entries.move_to(range.clone(), &mut target.entries, at);
        if let (Some(source), Some(target)) = (&mut self.branch, &mut target.branch) {
            move_items(&mut source.counts, range.clone(), &mut target.counts, at);
            move_items(&mut source.children, range, &mut target.children, at);
        }
    }
}

impl Branch {
    /// The number of entries in a child itself, without those further down.
    #[inline]
    fn size(&self, index: usize) -> usize {
        // The counts give the sizes of leaves without a cache miss.
        if self.over_leaves { self.counts[index] as usize } else { self.children[index].entries.len() }
    }

    /// The child `distance` away from `index` that has fewer entries, and their number.
    #[inline]
    fn lighter_at(&self, index: usize, distance: usize) -> Option<(usize, usize)> {
        let candidates = [index.wrapping_sub(distance), index + distance].into_iter();
        let candidates = candidates.filter(|&other| other < self.counts.len());
        candidates.map(|other| (other, self.size(other))).min_by_key(|&(_, size)| size)
    }

    /// Relieves a full child, for an entry at `cut`.
    /// Passing entries to a nearby child before splitting keeps nodes over 90% full.
    #[cold]
    fn make_room(&mut self, entries: &mut Entries, index: usize, cut: Cut<'_>) {
        if index + 1 == self.children.len() && self.children[index].entries.count_before(cut) == NODE_ENTRIES {
            // Scores that keep rising, as timestamps do, will never come back to fill this child.
            return self.split(entries, index, NODE_ENTRIES - 2);
        }
        // The further the entries travel, the more of them it takes to be worth it.
        let roomy = |distance| self.lighter_at(index, distance).filter(|&(_, size)| size + distance < NODE_ENTRIES);
        match (1..=SHARING_DISTANCE).find_map(roomy) {
            Some((mut taker, size)) => {
                let moved = (NODE_ENTRIES - size) / 2;
                while taker != index {
                    let giver = if taker < index { taker + 1 } else { taker - 1 };
                    let left = giver.min(taker);
                    let left_len = if left == taker { self.size(left) + moved } else { self.size(left) - moved };
                    self.divide(entries, left, left_len);
                    taker = giver;
                }
            }
            None => self.split(entries, index, NODE_ENTRIES / 2),
        }
    }

    fn split(&mut self, entries: &mut Entries, index: usize, left_len: usize) {
        let like = |full: &Branch| Box::new(Branch { over_leaves: full.over_leaves, ..Branch::default() });
        let sibling = Node::new(Entries::new(), self.children[index].branch.as_deref().map(like));
        entries.insert(index + 1, Entry { score: 0.0, member: Member::EMPTY });
        self.counts.insert(index + 1, 0);
        self.children.insert(index + 1, Arc::new(sibling));
        self.divide(entries, index, left_len);
    }

    fn merge_if_sparse(&mut self, entries: &mut Entries, index: usize) {
        let Some((neighbour, size)) = self.lighter_at(index, 1) else { return };
        let (own, left) = (self.children[index].entries.len(), index.min(neighbour));
        if own + size <= NODE_ENTRIES - NODE_ENTRIES / 8 {
            self.divide(entries, left, own + size);
        } else if own < 2 {
            // So no leaf is ever empty, and every child has a neighbour.
            self.divide(entries, left, (own + size) / 2);
        }
    }

    /// Moves entries between children `left` and `left + 1` until the first has `left_len`.
    /// The second is removed if that leaves it empty.
    fn divide(&mut self, entries: &mut Entries, left: usize, left_len: usize) {
        let right = left + 1;
        let [low, high] = self.children.get_disjoint_mut([left, right]).expect("two children").map(make_mut);
        match low.entries.len() {
            len if len > left_len => low.move_to(left_len..len, high, 0),
            len => high.move_to(0..left_len - len, low, len),
        }
        self.counts[left] = low.count();
        if high.entries.len() == 0 {
            entries.remove(right);
            self.counts.remove(right);
            self.children.remove(right);
        } else {
            entries.replace(right, high.entries.entry(0));
            self.counts[right] = high.count();
        }
    }
}
