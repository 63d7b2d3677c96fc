//! A hash table from names to a `u64`, in position order, that readers use without waiting.
//! A name is any bytes: a member of a set, or a key of the keyspace.
//!
//! A write is a [`Patch`] of buckets in place if there is room, and otherwise a
//! [`Plan`] that replaces them. The table does not order its writers. Its owner
//! commits each write through one atomic of its own, and has it installed before the next.
//!
//! A `&Table` is only ever handed out for the length of a pin, or of a
//! reservation during which nobody writes. That is what keeps the buckets and
//! nodes reached through it allocated.
#![allow(unsafe_code)]

mod bucket;
mod directory;
mod edit;
mod installation;
mod patch;
mod plan;
mod planner;
mod walk;

pub use bucket::{Bucket, Lookup, Records, Run};
pub use edit::KnownEdit;
pub use installation::Installation;
pub use patch::Patch;
pub use plan::Plan;
pub use walk::Walked;

use bucket::{Record, SEARCHED_BYTES};
use directory::{AtomicLink, Child, Link};
use planner::{Edit, Planner};

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use crate::Member;
use crate::position::{Position, Positions, Span};
use crate::reclaim::Block;
use crate::sync::prefetch_bytes;
use crate::tuning::{LEVEL_BITS, LOOKUP_PREFETCH_BYTES, PREFETCH_FROM_DEPTH};

pub struct Table {
    root: AtomicLink,
    span: Span,
    positions: Positions,
}

impl Table {
    /// Builds a table over `span` from `len` distinct names that are sorted by position.
    pub fn new<'a>(
        span: Span,
        positions: &Positions,
        len: usize,
        sorted: impl Iterator<Item = (Position, &'a Member, u64)>,
    ) -> Self {
        let mut records = Vec::with_capacity(len);
        sorted.for_each(|(position, name, value)| records.push(Record::new(position, name, value)));
        Table::planned(span, positions, |planner| planner.subtree(span, &records))
    }

    /// As `new`, over all positions, from `groups` that each hold the names of an equal span. They are a
    /// power of two in number. Each is freed as soon as its buckets are built.
    pub fn from_groups<T>(
        positions: &Positions,
        mut groups: Vec<Vec<T>>,
        read: impl Fn(&T) -> (Position, &Member, u64),
    ) -> Self {
        assert!(groups.len().is_power_of_two());
        Table::planned(Span::ALL, positions, |planner| planner.subtree_of_groups(Span::ALL, &mut groups, &read))
    }

    fn planned(span: Span, positions: &Positions, build: impl FnOnce(&mut Planner<'_>) -> Link) -> Self {
        let mut plan = Plan::default();
        let root = build(&mut Planner::new(&mut plan, positions, &mut drop));
        // The table owns what was built.
        plan.fresh.0.clear();
        Table { root: AtomicLink::new(root.0), span, positions: positions.clone() }
    }

    #[inline]
    pub fn positions(&self) -> &Positions {
        &self.positions
    }

    #[inline]
    fn follow(&self, link: Link) -> Child<'_> {
        // SAFETY: the link was read from this table while it is borrowed; see the module's comment.
        unsafe { link.follow() }
    }

    /// The bucket that covers `position`, unread, and the depth of the link that led to it.
    #[inline]
    fn descend(&self, position: Position) -> (Link, Bucket<'_>, u8) {
        let mut link = Link::load(&self.root);
        let (mut level_depth, mut link_depth) = (self.span.depth, self.span.depth);
        loop {
            match self.follow(link) {
                Child::Bucket(bucket) => return (link, bucket, link_depth),
                Child::Node(links) => {
                    link_depth = level_depth + link.width_bits();
                    link = Link::load(&links[position.bits(level_depth, link.width_bits())]);
                    level_depth += LEVEL_BITS;
                }
            }
        }
    }

    /// The bucket that covers `position`, on its way into cache.
    #[inline]
    pub fn bucket(&self, position: Position) -> Bucket<'_> {
        let (link, bucket, link_depth) = self.descend(position);
        if link_depth >= PREFETCH_FROM_DEPTH {
            prefetch_bytes(link.0, LOOKUP_PREFETCH_BYTES);
        }
        bucket
    }

    #[inline(always)]
    pub fn find(&self, position: Position, name: &[u8]) -> Lookup<'_> {
        self.bucket(position).find(position, name)
    }

    /// Looks up many names, a batch at a time and in stages, so that their cache misses overlap.
    #[inline]
    pub fn find_each<'k>(&self, mut names: impl Iterator<Item = &'k [u8]>, mut found: impl FnMut(Option<u64>)) {
        const BATCH: usize = 32;
        loop {
            let mut batch = ArrayVec::<_, BATCH>::new();
            for name in names.by_ref().take(BATCH) {
                let position = self.positions.of(name);
                let (link, bucket, _) = self.descend(position);
                prefetch_bytes(link.0, SEARCHED_BYTES);
                batch.push((name, position, bucket));
            }
            let mut candidates = ArrayVec::<_, BATCH>::new();
            for &(_, position, bucket) in &batch {
                candidates.push(bucket.records().candidates(position).prefetched());
            }
            for (&(name, position, _), candidates) in batch.iter().zip(&candidates) {
                found(candidates.look_up(position, name).value());
            }
            if !batch.is_full() {
                return;
            }
        }
    }

    /// Prepares `edits` of distinct names, against the table as it is now. It replaces the bucket of each.
    pub fn plan<E: KnownEdit>(&self, edits: &[E]) -> Block<Plan> {
        const EDITS_AHEAD: usize = 4;
        const WHOLE_BUCKET: usize = 1536;
        let mut placed = SmallVec::<[_; 1]>::with_capacity(edits.len());
        for edit in edits {
            placed.push(Edit { position: self.positions.of(edit.name()), name: edit.name(), value: edit.value() });
        }
        let edits = &mut placed[..];
        edits.sort_unstable_by_key(|edit| edit.position);
        let mut plan = Block::new_with(Plan::default);
        let mut later = edits.iter().skip(1);
        let look_ahead = &mut |count| {
            later.by_ref().take(count).for_each(|edit| prefetch_bytes(self.descend(edit.position).0.0, WHOLE_BUCKET));
        };
        look_ahead(EDITS_AHEAD);
        Planner::new(&mut plan, &self.positions, look_ahead).edit_root(&self.root, self.span, edits);
        plan
    }

    /// Visits every bucket and node, children first.
    fn visit(&self, link: Link, visitor: &mut impl FnMut(Link, Child<'_>)) {
        if let Child::Node(links) = self.follow(link) {
            directory::children(links).for_each(|child| self.visit(child, visitor));
        }
        visitor(link, self.follow(link));
    }

    /// The bytes of all buckets and nodes, without long names.
    pub fn memory_usage(&self) -> usize {
        let mut bytes = 0;
        self.visit(Link::load(&self.root), &mut |_, child| bytes += child.size());
        bytes
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // SAFETY: nobody else can reach the table, every plan is installed, and each piece is visited once.
        self.visit(Link::load(&self.root), &mut |link, child| unsafe {
            if let Child::Bucket(bucket) = child {
                bucket.with_parts().flat_map(|part| part.records().long_names()).for_each(|name| name.release());
            }
            link.free();
        });
    }
}
