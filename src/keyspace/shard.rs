//! A shard: a table from the names of keys to their cells.
//!
//! A shard's head orders insertions and removals as a set's head orders its
//! writes: the CAS is the moment of effect, and whoever comes next finishes
//! installing it.
#![allow(unsafe_code)]

use std::ops::RangeInclusive;
use std::ptr::NonNull;

use super::cell::Cell;
use super::deadlines::Deadlines;
use crate::Member;
use crate::clock::Millis;
use crate::position::{Position, Positions, Span};
use crate::reclaim::{Block, Guard};
use crate::sync::AtomicPtr;
use crate::sync::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sync::statistic::AtomicIsize;
use crate::table::{Installation, KnownEdit, Lookup, Patch, Table, Walked};

pub struct Shard {
    head: AtomicPtr<LatestWrite>,
    table: Table,
    pub(super) generation: u64,
    pub span: Span,
    /// Keys with members, and those of them with a deadline. Each trails its writes by a moment.
    pub live: AtomicIsize,
    pub expiring: AtomicIsize,
    pub deadlines: Deadlines,
}

/// What a shard's head points to.
struct LatestWrite {
    installation: Installation,
    edit: [KeyEdit; 1],
}

/// A key gets a cell, or loses its own.
struct KeyEdit {
    key: Member,
    cell: Option<NonNull<Cell>>,
}

impl KnownEdit for KeyEdit {
    fn name(&self) -> &Member {
        &self.key
    }

    fn is_there(&self) -> bool {
        self.cell.is_none()
    }

    fn value(&self) -> Option<u64> {
        self.cell.map(Cell::value)
    }
}

impl Shard {
    pub(super) fn new(generation: u64, span: Span, positions: &Positions) -> Self {
        let head =
            LatestWrite { installation: Installation::done(), edit: [KeyEdit { key: Member::EMPTY, cell: None }] };
        Shard {
            head: AtomicPtr::new(Block::new(head).into_raw()),
            table: Table::new(span, positions, 0, std::iter::empty()),
            generation,
            span,
            live: AtomicIsize::new(0),
            expiring: AtomicIsize::new(0),
            deadlines: Deadlines::new(Default::default()),
        }
    }

    /// Gives an empty shard its keys, which are sorted by position, and tells `count` the size of each.
    pub fn fill(
        &mut self,
        keys: impl Iterator<Item = (Position, Member, crate::set::Content)>,
        journal: &crate::log::Journal,
        mut count: impl FnMut(&[u8], crate::set::Size),
    ) {
        let (guard, mut deadlines) = (journal.pin(), Vec::new());
        let with_cell = |(position, name, content): (_, Member, crate::set::Content)| {
            let state = content.into();
            let cell = Cell::new(&state);
            // SAFETY: the cell has the state from now on.
            let state = unsafe { state.into_published(&guard) };
            count(&name, state.size());
            deadlines.extend(Some((state.meta().deadline, position)).filter(|entry| entry.0 != Millis::NEVER));
            (position, name, cell)
        };
        let cells: Vec<_> = keys.map(with_cell).collect();
        drop(guard);
        let records = cells.iter().map(|(position, name, cell)| (*position, name, Cell::value(*cell)));
        self.table = Table::new(self.span, self.table.positions(), cells.len(), records);
        (self.live, self.expiring) = ((cells.len() as isize).into(), (deadlines.len() as isize).into());
        self.deadlines = Deadlines::new(deadlines.into_iter().collect());
    }

    /// The head, installed.
    #[inline]
    fn settle(&self, guard: &Guard) -> *mut LatestWrite {
        // Acquire pairs with the exchange in `Edit::commit`.
        let head = self.head.load(Acquire);
        // SAFETY: a head is committed, and is retired only after it has been replaced.
        unsafe {
            if !(*head).installation.is_done() {
                (*head).installation.finish(&self.table, &(*head).edit, guard);
            }
        }
        head
    }

    /// Visits about `count` cells in `range`, dead and empty ones included.
    pub(super) fn walk<'g>(
        &'g self,
        range: RangeInclusive<Position>,
        count: usize,
        guard: &'g Guard,
        mut visit: impl FnMut(&'g [u8], Position, &'g Cell),
    ) -> Walked {
        self.settle(guard);
        self.table.walk(range, count, 0, |records| {
            // SAFETY: as in `find`.
            let cell = |slot| unsafe { &*Cell::at(records.value(slot)) };
            records.slots().for_each(|slot| crate::sync::prefetch(cell(slot)));
            records.slots().for_each(|slot| cell(slot).prefetch_state());
            for slot in records.slots() {
                let position = records.position(slot, self.table.positions());
                visit(records.name(slot), position, cell(slot));
            }
        })
    }

    #[inline(always)]
    pub(super) fn find<'g>(&'g self, position: Position, name: &[u8], guard: &'g Guard) -> Option<&'g Cell> {
        self.settle(guard);
        // SAFETY: the shard's reference to a cell is retired only after the cell has left the table.
        self.table.find(position, name).value().map(|cell| unsafe { &*Cell::at(cell) })
    }

    /// The shard as it is now, if `name` maps to `expected` in it.
    pub(super) fn find_edit<'g>(
        &'g self,
        position: Position,
        name: &'g [u8],
        expected: Option<*mut Cell>,
        guard: &'g Guard,
    ) -> Option<Edit<'g>> {
        let (head, lookup) = (self.settle(guard), self.table.find(position, name));
        (lookup.value().map(Cell::at) == expected).then_some(Edit { shard: self, head, name, lookup })
    }

    /// Counts a key that has come or gone, or whose deadline has changed.
    #[inline(never)]
    pub fn count(&self, growth: isize, was: Millis, is: Millis) {
        if growth != 0 {
            self.live.fetch_add(growth, Relaxed);
        }
        if (was == Millis::NEVER) != (is == Millis::NEVER) {
            self.expiring.fetch_add(if is == Millis::NEVER { -1 } else { 1 }, Relaxed);
        }
    }
}

/// A name, and the head of its shard under which it was looked up.
pub(super) struct Edit<'g> {
    shard: &'g Shard,
    head: *mut LatestWrite,
    name: &'g [u8],
    lookup: Lookup<'g>,
}

impl Edit<'_> {
    /// Maps the name to `new`, unless the shard has changed.
    ///
    /// # Safety
    /// On success the shard takes over a reference to `new`, and the caller the shard's reference to the old cell.
    pub(super) unsafe fn commit(self, new: Option<NonNull<Cell>>, guard: &Guard) -> bool {
        let Edit { shard, head, name, lookup } = self;
        let edit = [KeyEdit { key: name.into(), cell: new }];
        let (installation, patch) = Installation::prepare(Patch::one(lookup, &edit[0]), || shard.table.plan(&edit));
        let next = Block::new(LatestWrite { installation, edit }).into_raw();
        // SAFETY: on success the old head is unreachable and ours is committed; otherwise ours was never seen.
        unsafe {
            if shard.head.compare_exchange(head, next, SeqCst, Relaxed).is_err() {
                drop(Block::from_raw(next));
                return false;
            }
            (*next).installation.complete(&patch, &shard.table, &(*next).edit, guard);
            guard.retire(Block::garbage(head), size_of::<LatestWrite>() + (&(*head).edit)[0].key.len());
        }
        true
    }
}

impl Drop for Shard {
    fn drop(&mut self) {
        // SAFETY: nobody can reach the shard, and it owns its head and one reference to each cell.
        unsafe {
            drop(Block::from_raw(self.head.load(Acquire)));
            self.table.walk(self.span.first..=self.span.last(), usize::MAX, 0, |records| {
                records.slots().for_each(|slot| Cell::release(Cell::at(records.value(slot)).cast()));
            });
        }
    }
}
