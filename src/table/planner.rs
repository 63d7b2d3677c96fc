//! Works out the buckets and nodes that a list of edits needs, splitting and merging on the way.
//!
//! A planner that races with another write sees a mixture of two states. That
//! is harmless, because its own commit then fails and the plan is dropped.
#![allow(unsafe_code)]

use smallvec::SmallVec;

use super::bucket::{Bucket, Builder, Name, Record, Records, Shape, Size, Slots};
use super::directory::{AtomicLink, Child, Grid, Link, links_of};
use super::plan::{Piece, Plan, Swap};
use crate::Member;
use crate::position::{Position, Positions, Span};
use crate::tuning::{
    BUCKET_NAME_BYTES, BUCKET_RECORDS, FRUGAL_FROM_DEPTH, LEVEL_BITS, PATCHED_CHANGES, SPARE_SHARE_CHURNING,
    SPARE_SHARE_GROWING,
};

/// Sets a name's value, or removes the name.
#[derive(Clone, Copy)]
pub struct Edit<'a> {
    pub position: Position,
    pub name: &'a Member,
    pub value: Option<u64>,
}

enum Replacement<'a> {
    One(Link),
    /// Records that may be too many for one bucket.
    Overflow(Vec<Record<'a>>),
}

fn fits(len: usize, name_bytes: usize) -> bool {
    len <= BUCKET_RECORDS && name_bytes <= BUCKET_NAME_BYTES
}

fn is_one_bucket(span: Span, records: &[Record<'_>]) -> bool {
    !span.can_split() || records.len() <= BUCKET_RECORDS && fits(records.len(), Size::of(records).name_bytes())
}

/// How much room a new bucket gets for records that are added in place.
#[derive(Clone, Copy)]
enum Spare {
    /// A set that is built whole or shrinking may never grow.
    None,
    Growing,
    /// Records come and go, and a slot is used only once.
    Churning,
}

impl Spare {
    fn capacity(self, span: Span, size: Size) -> Size {
        let spare = match self {
            Spare::Growing if span.depth < FRUGAL_FROM_DEPTH => size.len().div_ceil(SPARE_SHARE_GROWING),
            Spare::Churning => size.len().div_ceil(SPARE_SHARE_CHURNING),
            Spare::Growing | Spare::None => return size,
        };
        let len = (size.len() + spare).min(BUCKET_RECORDS);
        Size::new(len, (size.name_bytes() * len).div_ceil(size.len().max(1)))
    }
}

pub(super) struct Planner<'a> {
    plan: &'a mut Plan,
    positions: &'a Positions,
    /// Copy every node on the way, so that the plan is one swap however much it changes.
    copy_nodes: bool,
    /// For the buckets that splits and merges make.
    spare: Spare,
    /// Called as edits are taken up, with their number, to prefetch for later ones.
    look_ahead: &'a mut dyn FnMut(usize),
}

impl<'a> Planner<'a> {
    pub fn new(plan: &'a mut Plan, positions: &'a Positions, look_ahead: &'a mut dyn FnMut(usize)) -> Self {
        Planner { plan, positions, copy_nodes: false, spare: Spare::None, look_ahead }
    }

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
    pub fn edit_root(&mut self, root: &AtomicLink, span: Span, edits: &[Edit<'a>]) {
        if edits.is_empty() {
            return;
        }
        self.copy_nodes = edits.len() > PATCHED_CHANGES;
        if edits.iter().any(|edit| edit.value.is_some()) {
            self.spare = Spare::Growing;
        }
        let old = Link::load(root);
        let new = match self.edit_child(old, span, edits) {
            None => return,
            Some(Replacement::One(link)) => link,
            Some(Replacement::Overflow(records)) => self.subtree(span, &records),
        };
        self.plan.swaps.push(Swap { links: std::slice::from_ref(root), old, new });
    }

    /// `None` if the child stays, with at most some of its links swapped.
    fn edit_child(&mut self, link: Link, span: Span, edits: &[Edit<'a>]) -> Option<Replacement<'a>> {
        let replacement = match self.follow(link) {
            Child::Bucket(bucket) => self.edit_bucket(bucket, edits),
            Child::Node(links) => Replacement::One(self.edit_node(links, span, edits)?),
        };
        self.stale(link);
        Some(replacement)
    }

    fn edit_node(&mut self, links: &'a [AtomicLink], span: Span, mut edits: &[Edit<'a>]) -> Option<Link> {
        let load = |position: Position| Link::load(&links[position.bits(span.depth, links.len().ilog2() as u8)]);
        let mut replaced = SmallVec::<[(Span, Link, Replacement<'a>); 1]>::new();
        while let Some(first) = edits.first() {
            let old = load(first.position);
            let child = match self.follow(old) {
                Child::Bucket(bucket) => bucket.span(),
                Child::Node(_) => Span::around(first.position, span.depth + LEVEL_BITS),
            };
            let (own, later) = edits.split_at(edits.iter().take_while(|edit| edit.position <= child.last()).count());
            if let Some(new) = self.edit_child(old, child, own) {
                replaced.push((child, old, new));
            }
            edits = later;
        }

        let changes_shape = |(_, _, new): &(Span, Link, Replacement<'a>)| match new {
            Replacement::Overflow(_) => true,
            // Among several replacements, the buddy that `load` sees may be outdated.
            Replacement::One(link) => self
                .sparse(*link)
                .is_some_and(|span| replaced.len() > 1 || self.merging_halves(span, *link, load).is_some()),
        };
        if !self.copy_nodes && !replaced.iter().any(changes_shape) {
            for (child, old, new) in replaced {
                let Replacement::One(new) = new else { unreachable!("an overflow changes the shape") };
                self.plan.swaps.push(Swap { links: &links[links_of(child, span, links.len())], old, new });
            }
            return None;
        }

        let mut grid = Grid::copy_of(span, links);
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
        if let Some(parts) = bucket.parts() {
            return self.edit_crowd(parts, edits);
        }
        let records = bucket.records();
        let (mut dropped, mut put) = (Slots::default(), SmallVec::<[Record<'a>; 1]>::new());
        for edit in edits {
            let slot = records.find(edit.position, edit.name);
            dropped = slot.map_or(dropped, |slot| dropped | Slots::one(slot));
            if let Some(record) = self.record_after(edit, slot.map(|slot| records.stored_name(slot))) {
                put.push(record);
            }
        }

        let kept = records.without(dropped);
        let size = put.iter().fold(kept.size(), |size, record| size.with(record.name));
        if !fits(size.len(), size.name_bytes()) {
            let mut all = Vec::with_capacity(kept.len() + put.len());
            all.extend(kept.to_records(self.positions).chain(put));
            all.sort_unstable_by_key(|record| record.position);
            return Replacement::Overflow(all);
        }
        let spare = match put[..] {
            [] => Spare::None,
            _ if records.slots() == Slots::first(records.len()) => Spare::Growing,
            _ => Spare::Churning,
        };
        let shape = if kept.is_empty() { Shape::ANY } else { bucket.shape() };
        let shape = put.iter().fold(shape, |shape, record| shape.with(record.name));
        let mut builder = Builder::new(bucket.span(), shape, spare.capacity(bucket.span(), size));
        builder.merge(kept, &put);
        Replacement::One(self.fresh(Link(builder.finish())))
    }

    #[cold]
    fn edit_crowd(&mut self, parts: &[Bucket<'a>], edits: &[Edit<'a>]) -> Replacement<'a> {
        let mut kept: Vec<_> = parts.iter().map(|part| part.records()).collect();
        let mut all = Vec::new();
        for edit in edits {
            let stored = kept.iter_mut().find_map(|records| {
                let slot = records.slot_of(edit.name)?;
                *records = records.without(Slots::one(slot));
                Some(records.stored_name(slot))
            });
            all.extend(self.record_after(edit, stored));
        }
        all.extend(kept.into_iter().flat_map(|records| records.to_records(self.positions)));
        Replacement::Overflow(all)
    }

    /// The record that `edit` leaves, if any. `stored` is its name, if the table has that.
    fn record_after(&mut self, edit: &Edit<'a>, stored: Option<Name<'a>>) -> Option<Record<'a>> {
        let position = edit.position;
        match (stored, edit.value) {
            (Some(name), Some(value)) => Some(Record { position, name, value }),
            (None, Some(value)) => Some(self.new_record(position, edit.name, value)),
            (Some(Name::Long(long)), None) => {
                self.plan.stale_bytes += edit.name.len();
                self.plan.stale.push(Piece::LongName(long));
                None
            }
            (_, None) => None,
        }
    }

    fn new_record(&mut self, position: Position, name: &'a Member, value: u64) -> Record<'a> {
        let record = Record::new(position, name, value);
        if let Name::Long(long) = record.name {
            self.plan.fresh.0.push(Piece::LongName(long));
        }
        record
    }

    /// Builds whatever `records`, sorted by position, need to cover `span`.
    pub fn subtree(&mut self, span: Span, records: &[Record<'_>]) -> Link {
        if is_one_bucket(span, records) {
            let bucket = match records.len() {
                ..=BUCKET_RECORDS => Builder::whole(span, records, self.spare.capacity(span, Size::of(records))),
                _ => Builder::crowd(span, records),
            };
            return self.fresh(Link(bucket));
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

    /// As `subtree`, for [`Table::from_groups`](super::Table::from_groups). It leaves the groups empty.
    pub fn subtree_of_groups<T>(
        &mut self,
        span: Span,
        groups: &mut [Vec<T>],
        read: &impl Fn(&T) -> (Position, &Member, u64),
    ) -> Link {
        let mut grid = Grid::blank(span);
        let bits = LEVEL_BITS.min(groups.len().ilog2() as u8);
        let mut next = Some(Span { depth: span.depth + bits, ..span });
        for groups in groups.chunks_mut(groups.len() >> bits) {
            let part = next.expect("there is a span for each group");
            if let [group] = groups {
                let group = std::mem::take(group);
                let records = group.iter().map(read).map(|(position, name, value)| Record::new(position, name, value));
                self.spread(&mut grid, part, &records.collect::<Vec<_>>());
            } else {
                grid.set(part, self.subtree_of_groups(part, groups, read));
            }
            next = part.moved_on(part.depth);
        }
        self.finish(&grid)
    }

    /// `None` for a node or a crowd, which never merge.
    fn as_records(&self, link: Link) -> Option<Records<'a>> {
        match self.follow(link) {
            Child::Bucket(bucket) => bucket.parts().is_none().then(|| bucket.records()),
            Child::Node(_) => None,
        }
    }

    /// The span of a bucket that is a quarter full at most.
    fn sparse(&self, link: Link) -> Option<Span> {
        let records = self.as_records(link).filter(|records| fits(4 * records.len(), 0))?;
        fits(4 * records.len(), 4 * records.size().name_bytes()).then(|| records.bucket().span())
    }

    /// The bucket of `span`, which is at `link`, and its buddy, in order, if they would half fill one bucket at most.
    fn merging_halves(&self, span: Span, link: Link, get: impl Fn(Position) -> Link) -> Option<[Link; 2]> {
        let halves = span.parent().halves().map(|half| if half == span { link } else { get(half.first) });
        let (low, high) = (self.as_records(halves[0])?, self.as_records(halves[1])?);
        let roomy = fits(2 * (low.len() + high.len()), 2 * (low.size().name_bytes() + high.size().name_bytes()));
        (low.bucket().span().depth == high.bucket().span().depth && roomy).then_some(halves)
    }

    fn merge_around(&mut self, grid: &mut Grid, position: Position) {
        while let link = grid.get(position)
            && let Some(span) = self.as_records(link).map(|records| records.bucket().span())
            && span.depth > grid.span.depth
            && let Some(halves) = self.merging_halves(span, link, |position| grid.get(position))
        {
            let records = halves.into_iter().filter_map(|half| self.as_records(half));
            let mut records: Vec<_> = records.flat_map(|half| half.to_records(self.positions)).collect();
            records.sort_unstable_by_key(|record| record.position);
            grid.set(span.parent(), self.subtree(span.parent(), &records));
            halves.into_iter().for_each(|half| self.stale(half));
        }
    }
}
