//! The order index: a counted B+ tree of (score, member).
//!
//! Nodes are shared copy-on-write, so cloning a tree takes an O(1) snapshot,
//! and a tree that nobody shares is changed in place.

mod entries;
mod entry;
mod iter;
mod node;

use arrayvec::ArrayVec;
use triomphe::Arc;

use entries::Entries;
pub use entry::{Change, Cut, Entry, Side};
pub use iter::Iter;
use node::{Branch, Node, make_mut};

use crate::Member;
use crate::sync::prefetch;
use crate::tuning::{NODE_ENTRIES, ORDER_BATCH, PREFETCH_FROM_LEN};

#[derive(Clone)]
pub struct Tree {
    root: Arc<Node>,
    len: usize,
}

/// The sizes of the fewest, and most even, nodes that hold `len` entries with a little room to spare.
fn even_sizes(len: usize) -> impl Iterator<Item = usize> {
    let nodes = len.div_ceil(NODE_ENTRIES - NODE_ENTRIES / 16).max(1);
    (0..nodes).map(move |index| len / nodes + usize::from(index < len % nodes))
}

fn in_batches<'a>(changes: impl Iterator<Item = &'a Change>, mut handle: impl FnMut(&[&'a Change])) {
    let mut batch = ArrayVec::<_, ORDER_BATCH>::new();
    for change in changes {
        if batch.is_full() {
            handle(&batch);
            batch.clear();
        }
        batch.push(change);
    }
    handle(&batch);
}

/// Makes `node` the root of a tree, whose leftmost bounds must admit any entry.
fn open_lower_bound(mut node: &mut Node) {
    while let Some(branch) = &mut node.branch {
        node.entries.replace(0, Entry { score: f64::NEG_INFINITY, member: Member::EMPTY });
        let first = &mut branch.children[0];
        if first.branch.is_none() {
            break;
        }
        node = make_mut(first);
    }
}

impl Tree {
    /// Builds a tree bottom-up from ascending entries.
    pub fn from_sorted(mut entries: impl ExactSizeIterator<Item = Entry>) -> Self {
        let len = entries.len();
        let leaf = |size| {
            let mut leaf = Entries::new();
            entries.by_ref().take(size).for_each(|entry| leaf.push(entry));
            Arc::new(Node::new(leaf, None))
        };
        let mut level: Vec<_> = even_sizes(len).map(leaf).collect();
        while level.len() > 1 {
            let sizes = even_sizes(level.len());
            let mut children = level.into_iter();
            level = sizes.map(|size| Arc::new(Node::over(children.by_ref().take(size)))).collect();
        }
        let mut root = level.pop().expect("there is at least one leaf");
        open_lower_bound(make_mut(&mut root));
        Tree { root, len }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The number of entries before `cut`.
    #[inline]
    pub fn count_before(&self, cut: Cut<'_>) -> usize {
        let (mut node, mut before) = (&*self.root, 0);
        while let Some(branch) = &node.branch {
            let index = Node::child_index(&node.entries, cut);
            node = &branch.children[index];
            node.prefetch();
            before += branch.counts[..index].iter().sum::<u32>();
        }
        before as usize + node.entries.count_before(cut)
    }

    /// The leaf that holds the entry of `rank`, and its index there.
    #[inline]
    fn locate(&self, mut rank: usize) -> (&Entries, usize) {
        let (mut node, mut len) = (&*self.root, self.len);
        while let Some(branch) = &node.branch {
            let count = |index: usize| branch.counts[index] as usize;
            // Starting from the nearer end makes both the lowest and the highest ranks cheap.
            let mut index = 0;
            if rank < len / 2 {
                while rank >= count(index) {
                    rank -= count(index);
                    index += 1;
                }
            } else {
                index = branch.counts.len();
                while rank < len {
                    index -= 1;
                    len -= count(index);
                }
                rank -= len;
            }
            (node, len) = (&branch.children[index], count(index));
        }
        (&node.entries, rank)
    }

    #[inline]
    pub fn get(&self, rank: usize) -> (&Member, f64) {
        let (leaf, index) = self.locate(rank);
        (&leaf.members()[index], leaf.scores()[index].score())
    }

    /// Applies `changes` in order.
    pub fn apply<'a>(&mut self, changes: impl Iterator<Item = &'a Change>) {
        in_batches(changes, |batch| {
            if Tree::is_worth_prefetching(self.len, batch.len()) {
                self.prefetch_paths(batch);
            }
            batch.iter().for_each(|change| self.apply_one(change));
        });
    }

    #[inline]
    pub fn apply_one(&mut self, change: &Change) {
        // A moving member keeps its allocation.
        let member = change.before().map(|score| self.remove(Cut::before(score, &change.member)));
        if let Some(score) = change.after() {
            self.insert(Cut::before(score, &change.member), member.unwrap_or_else(|| change.member.clone()));
        }
    }

    #[inline]
    pub fn is_worth_prefetching(len: usize, changes: usize) -> bool {
        len >= PREFETCH_FROM_LEN && changes > 2
    }

    /// Brings into cache what applying `changes` will touch.
    pub fn prefetch<'a>(&self, changes: impl Iterator<Item = &'a Change>) {
        in_batches(changes, |batch| self.prefetch_paths(batch));
    }

    /// Descends for a whole batch one level at a time, so that its cache misses overlap.
    fn prefetch_paths(&self, batch: &[&Change]) {
        let mut paths = ArrayVec::<(Cut<'_>, &Node), { 2 * ORDER_BATCH }>::new();
        for change in batch {
            for score in [change.before(), change.after()].into_iter().flatten() {
                paths.push((Cut::before(score, &change.member), &self.root));
            }
        }
        if self.are_neighbours(&paths) {
            return;
        }
        while paths.first().is_some_and(|(_, node)| node.branch.is_some()) {
            for (cut, node) in &mut paths {
                let branch = node.branch.as_ref().expect("all leaves are at one depth");
                let index = Node::child_index(&node.entries, *cut);
                prefetch(&branch.counts[index]);
                *node = &branch.children[index];
                node.prefetch();
            }
        }
        for (cut, leaf) in paths {
            leaf.entries.prefetch_members_from(leaf.entries.count_below(cut.score));
        }
    }

    /// Whether `paths` lead to a few leaves in a row, as rising timestamps and range removals do.
    fn are_neighbours(&self, paths: &[(Cut<'_>, &Node)]) -> bool {
        let [(first, _), .., (last, _)] = paths else { return true };
        paths.is_sorted_by_key(|(cut, _)| (cut.score, cut.member))
            && self.count_before(*last) - self.count_before(*first) <= NODE_ENTRIES
    }

    #[inline]
    fn insert(&mut self, cut: Cut<'_>, member: Member) {
        if self.root.is_full() {
            self.root = Arc::new(Node::over([Arc::clone(&self.root)].into_iter()));
            open_lower_bound(make_mut(&mut self.root));
        }
        make_mut(&mut self.root).insert(cut, member);
        self.len += 1;
    }

    #[inline]
    fn remove(&mut self, cut: Cut<'_>) -> Member {
        let member = make_mut(&mut self.root).remove(cut);
        self.len -= 1;
        if let Some([only_child]) = self.root.branch.as_ref().map(|branch| &branch.children[..]) {
            self.root = Arc::clone(only_child);
        }
        member
    }

    /// The bytes of all nodes and of the members that they point to.
    pub fn memory_usage(&self) -> usize {
        const ARC_HEADER: usize = size_of::<usize>();
        fn usage(node: &Node) -> usize {
            let below: usize = match &node.branch {
                Some(branch) => size_of::<Branch>() + branch.children.iter().map(|child| usage(child)).sum::<usize>(),
                None => {
                    let shared = node.entries.members().iter().filter(|member| !member.is_inline());
                    shared.map(|member| 2 * ARC_HEADER + member.len()).sum()
                }
            };
            ARC_HEADER + size_of::<Node>() + below
        }
        usage(&self.root)
    }
}
