//! Works out the buckets and nodes that a list of edits needs, splitting and merging on the way.
//!
//! A planner that races with another write sees a mixture of two states. That
//! is harmless, because its own commit then fails and the plan is dropped.
#![allow(unsafe_code)]

use smallvec::SmallVec;

use super::bucket::{Bucket, Builder, Key, Record, Shape};
use super::directory::{Child, Grid, Link, Slot, slots_of};
use super::plan::{Piece, Plan, Swap};
use crate::Member;
use crate::position::{Position, Positions, Span};
use crate::tuning::{BUCKET_KEY_BYTES, BUCKET_RECORDS, LEVEL_BITS};

/// Sets a key's value, or removes the key.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    pub position: Position,
    pub key: &'a Member,
    pub value: Option<u64>,
}

/// At `index` of a bucket: drop the record there, put a record there, or both.
struct Splice<'a> {
    index: usize,
    drops: bool,
    puts: Option<Record<'a>>,
}

enum Replacement<'a> {
    One(Link),
    /// Too many records for one bucket.
    Overflow(Vec<Record<'a>>),
}

fn fits(len: usize, key_bytes: usize) -> bool {
    len <= BUCKET_RECORDS && key_bytes <= BUCKET_KEY_BYTES
}

fn key_bytes(records: &[Record<'_>]) -> usize {
    records.iter().map(|record| record.key.stored_len()).sum()
}

fn is_one_bucket(span: Span, records: &[Record<'_>]) -> bool {
    !span.can_split() || records.len() <= BUCKET_RECORDS && fits(records.len(), key_bytes(records))
}

pub(super) struct Planner<'a> {
    pub plan: &'a mut Plan,
    pub positions: &'a Positions,
    /// Copy every node on the way, so that the plan is one swap however much it changes.
    pub copy_nodes: bool,
    /// Called as edits are taken up, with their number, to prefetch for later ones.
    pub look_ahead: &'a mut dyn FnMut(usize),
}

impl<'a> Planner<'a> {
    fn follow(&self, link: Link) -> Child<'a> {
        // SAFETY: each link is fresh in this plan, or comes from the table that is borrowed for `'a`.
        unsafe { link.follow() }
    }

    fn fresh(&mut self, link: Link) -> Link {
        self.plan.fresh.0.push(Piece::Link(link));
        link
    }

    fn stale(&mut self, link: Link) {
        self.plan.stale_bytes += self.follow(link).size();
        self.plan.stale.push(Piece::Link(link));
    }

    /// Plans `edits`, which are sorted by position, for the table at `root`.
    pub fn edit_root(&mut self, root: &Slot, span: Span, edits: &[Edit<'a>]) {
        if edits.is_empty() {
            return;
        }
        let old = Link::load(root);
        let new = match self.edit_child(old, span, edits) {
            None => return,
            Some(Replacement::One(link)) => link,
            Some(Replacement::Overflow(records)) => self.subtree(span, &records),
        };
        self.plan.swaps.push(Swap { slots: std::slice::from_ref(root), old, new });
    }

    /// `None` if the child stays, with at most some of its slots swapped.
    fn edit_child(&mut self, link: Link, span: Span, edits: &[Edit<'a>]) -> Option<Replacement<'a>> {
        let replacement = match self.follow(link) {
            Child::Bucket(bucket) => self.edit_bucket(bucket, edits),
            Child::Node(slots) => Replacement::One(self.edit_node(slots, span, edits)?),
        };
        self.stale(link);
        Some(replacement)
    }

    fn edit_node(&mut self, slots: &'a [Slot], span: Span, mut edits: &[Edit<'a>]) -> Option<Link> {
        let load = |position: Position| Link::load(&slots[position.bits(span.depth, slots.len().ilog2() as u8)]);
        let mut replaced = SmallVec::<[(Span, Link, Replacement<'a>); 1]>::new();
        while let Some(first) = edits.first() {
            let old = load(first.position);
            let child = match self.follow(old) {
                Child::Bucket(bucket) => bucket.span(),
                Child::Node(_) => Span::around(first.position, span.depth + LEVEL_BITS),
            };
            let (own, later) = edits.split_at(edits.partition_point(|edit| edit.position <= child.last()));
            replaced.extend(self.edit_child(old, child, own).map(|new| (child, old, new)));
            edits = later;
        }

        let changes_shape = |(_, _, new): &(Span, Link, Replacement<'a>)| match new {
            Replacement::Overflow(_) => true,
            // Among several replacements, the buddy that `load` sees may be outdated.
            Replacement::One(link) => self
                .sparse(*link)
                .is_some_and(|bucket| replaced.len() > 1 || self.merging_halves(bucket, *link, load).is_some()),
        };
        if !self.copy_nodes && !replaced.iter().any(changes_shape) {
            for (child, old, new) in replaced {
                let Replacement::One(new) = new else { unreachable!("an overflow changes the shape") };
                self.plan.swaps.push(Swap { slots: &slots[slots_of(child, span, slots.len())], old, new });
            }
            return None;
        }

        let mut grid = Grid::copy_of(span, slots);
        for (child, _, new) in &replaced {
            match new {
                Replacement::One(link) => grid.set(*child, *link),
                Replacement::Overflow(records) => self.spread(&mut grid, *child, records),
            }
        }
        for (child, ..) in &replaced {
            self.merge_around(&mut grid, child.first);
        }
        Some(self.finish(&grid))
    }

    fn finish(&mut self, grid: &Grid) -> Link {
        grid.finish().map_or_else(|only_child| only_child, |node| self.fresh(node))
    }

    fn edit_bucket(&mut self, bucket: Bucket<'a>, edits: &[Edit<'a>]) -> Replacement<'a> {
        bucket.prefetch();
        (self.look_ahead)(edits.len());
        let mut splices: SmallVec<[Splice<'a>; 1]> = edits.iter().map(|edit| self.splice(bucket, edit)).collect();
        // Only edits of colliding positions can be out of order.
        splices.sort_by_key(|splice| (splice.index, splice.drops));

        let (mut len, mut bytes, mut shape) = (bucket.len(), bucket.key_bytes(), bucket.shape());
        for splice in &splices {
            if let Some(record) = splice.puts {
                (len, bytes, shape) = (len + 1, bytes + record.key.stored_len(), shape.with(record.key));
            }
            if splice.drops {
                (len, bytes) = (len - 1, bytes - bucket.stored_key(splice.index).stored_len());
            }
        }

        let mut next = 0;
        let end = Splice { index: bucket.len(), drops: false, puts: None };
        let kept_and_put = splices.iter().chain([&end]).map(|splice| {
            let kept = next..splice.index;
            next = splice.index + usize::from(splice.drops);
            (kept, splice.puts)
        });
        if fits(len, bytes) {
            let mut builder = Builder::new(bucket.span(), shape, len, bytes);
            for (kept, put) in kept_and_put {
                builder.copy(bucket, kept);
                put.into_iter().for_each(|record| builder.push(record));
            }
            Replacement::One(self.fresh(Link(builder.finish())))
        } else {
            let mut records = Vec::with_capacity(len);
            for (kept, put) in kept_and_put {
                records.extend(kept.map(|index| bucket.record(index, self.positions)).chain(put));
            }
            Replacement::Overflow(records)
        }
    }

    fn splice(&mut self, bucket: Bucket<'a>, edit: &Edit<'a>) -> Splice<'a> {
        let position = edit.position;
        let Some(index) = bucket.find(position, edit.key) else {
            let puts = edit.value.map(|value| self.new_record(position, edit.key, value));
            return Splice { index: bucket.count_before(position, self.positions), drops: false, puts };
        };
        let key = bucket.stored_key(index);
        if let (Key::Long(long), None) = (key, edit.value) {
            self.plan.stale_bytes += edit.key.len();
            self.plan.stale.push(Piece::LongKey(long));
        }
        Splice { index, drops: true, puts: edit.value.map(|value| Record { position, key, value }) }
    }

    fn new_record(&mut self, position: Position, key: &'a Member, value: u64) -> Record<'a> {
        let record = Record::new(position, key, value);
        if let Key::Long(long) = record.key {
            self.plan.fresh.0.push(Piece::LongKey(long));
        }
        record
    }

    /// Builds whatever `records`, sorted by position, need to cover `span`.
    pub fn subtree(&mut self, span: Span, records: &[Record<'_>]) -> Link {
        if is_one_bucket(span, records) {
            let shape = records.iter().fold(Shape::ANY, |shape, record| shape.with(record.key));
            let mut builder = Builder::new(span, shape, records.len(), key_bytes(records));
            records.iter().for_each(|&record| builder.push(record));
            return self.fresh(Link(builder.finish()));
        }
        let mut grid = Grid::blank(span);
        self.spread(&mut grid, span, records);
        self.finish(&grid)
    }

    /// Halves `span` until each part is one child of `grid`.
    fn spread(&mut self, grid: &mut Grid, span: Span, records: &[Record<'_>]) {
        if span.depth == grid.span.depth + LEVEL_BITS || is_one_bucket(span, records) {
            return grid.set(span, self.subtree(span, records));
        }
        let [low, high] = span.halves();
        let (below, above) = records.split_at(records.partition_point(|record| record.position < high.first));
        self.spread(grid, low, below);
        self.spread(grid, high, above);
    }

    fn as_bucket(&self, link: Link) -> Option<Bucket<'a>> {
        match self.follow(link) {
            Child::Bucket(bucket) => Some(bucket),
            Child::Node(_) => None,
        }
    }

    fn sparse(&self, link: Link) -> Option<Bucket<'a>> {
        self.as_bucket(link).filter(|bucket| fits(4 * bucket.len(), 4 * bucket.key_bytes()))
    }

    /// `bucket`, which is at `link`, and its buddy, in order, if they would half fill one bucket at most.
    fn merging_halves(&self, bucket: Bucket<'a>, link: Link, get: impl Fn(Position) -> Link) -> Option<[Link; 2]> {
        let span = bucket.span();
        let halves = span.parent().halves().map(|half| if half == span { link } else { get(half.first) });
        let (low, high) = (self.as_bucket(halves[0])?, self.as_bucket(halves[1])?);
        let roomy = fits(2 * (low.len() + high.len()), 2 * (low.key_bytes() + high.key_bytes()));
        (low.span().depth == high.span().depth && roomy).then_some(halves)
    }

    fn merge_around(&mut self, grid: &mut Grid, position: Position) {
        while let link = grid.get(position)
            && let Some(bucket) = self.as_bucket(link).filter(|bucket| bucket.span().depth > grid.span.depth)
            && let Some(halves) = self.merging_halves(bucket, link, |position| grid.get(position))
        {
            let buckets = halves.into_iter().filter_map(|half| self.as_bucket(half));
            let records = buckets.flat_map(|half| (0..half.len()).map(move |index| (half, index)));
            let records: Vec<_> = records.map(|(half, index)| half.record(index, self.positions)).collect();
            let parent = bucket.span().parent();
            grid.set(parent, self.subtree(parent, &records));
            halves.into_iter().for_each(|half| self.stale(half));
        }
    }
}
