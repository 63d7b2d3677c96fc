//! The keyspace proper: shards of a table from key to cell.
//!
//! A shard's head orders insertions and removals as a set's head orders its
//! writes: the CAS is the moment of effect, and whoever comes next finishes
//! installing it.
#![allow(unsafe_code)]

use std::ops::RangeInclusive;
use std::ptr::NonNull;

use crossbeam_utils::CachePadded;

use super::cell::{Cell, Hold};
use crate::Member;
use crate::clock::Millis;
use crate::position::{Position, Positions, Span};
use crate::reclaim::{Block, Garbage, Guard};
use crate::set::{NewState, State};
use crate::sync::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sync::statistic::AtomicIsize;
use crate::sync::{AtomicPtr, AtomicU64, fence};
use crate::table::{Installation, KnownEdit, Lookup, Patch, Table, Walked};
use crate::tuning::SHARD_BITS;

/// All keys between two FLUSHALLs.
pub struct Keyspace {
    pub generation: u64,
    pub shards: [CachePadded<Shard>; 1 << SHARD_BITS],
}

impl Keyspace {
    pub fn new(generation: u64, positions: &Positions) -> Box<Self> {
        let shard = |index: usize| {
            let first = Position::containing((index as u64) << (64 - SHARD_BITS));
            CachePadded::new(Shard::new(generation, Span::around(first, SHARD_BITS), positions))
        };
        Box::new(Keyspace { generation, shards: std::array::from_fn(shard) })
    }

    #[inline]
    pub fn shard(&self, position: Position) -> &Shard {
        &self.shards[position.bits(0, SHARD_BITS)]
    }

    /// Where `key` belongs.
    #[inline]
    pub fn place<'g>(&'g self, key: &'g [u8], positions: &Positions) -> Key<'g> {
        self.place_at(positions.of(key), key)
    }

    #[inline]
    pub fn place_at<'g>(&'g self, position: Position, key: &'g [u8]) -> Key<'g> {
        Key { shard: self.shard(position), position, key }
    }
}

pub struct Shard {
    head: AtomicPtr<LatestWrite>,
    table: Table,
    generation: u64,
    pub span: Span,
    /// Keys with members, and those of them with a deadline. Each trails its writes by a moment.
    pub live: AtomicIsize,
    pub expiring: AtomicIsize,
    /// No later than any deadline in the shard, except during a sweep.
    pub earliest: AtomicU64,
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

/// A key and its shard.
#[derive(Clone, Copy)]
pub struct Key<'g> {
    position: Position,
    pub shard: &'g Shard,
    pub key: &'g [u8],
}

impl Shard {
    fn new(generation: u64, span: Span, positions: &Positions) -> Self {
        let head =
            LatestWrite { installation: Installation::done(), edit: [KeyEdit { key: Member::EMPTY, cell: None }] };
        Shard {
            head: AtomicPtr::new(Block::new(head).into_raw()),
            table: Table::new(span, positions, 0, std::iter::empty()),
            generation,
            span,
            live: AtomicIsize::new(0),
            expiring: AtomicIsize::new(0),
            earliest: AtomicU64::new(Millis::NEVER.0),
        }
    }

    /// Gives an empty shard its cells, which are sorted by position.
    ///
    /// # Safety
    /// The shard takes over the one reference that each cell has.
    #[cfg(feature = "rdb")]
    pub unsafe fn fill(&mut self, cells: &[(Position, Member, NonNull<Cell>)]) {
        let records = cells.iter().map(|(position, key, cell)| (*position, key, Cell::value(*cell)));
        self.table = Table::new(self.span, self.table.positions(), cells.len(), records);
    }

    /// The head, installed.
    #[inline]
    fn settle(&self, guard: &Guard) -> *mut LatestWrite {
        // Acquire pairs with the exchange in `Key::edit`.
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
    pub fn walk<'g>(
        &'g self,
        range: RangeInclusive<Position>,
        count: usize,
        guard: &'g Guard,
        mut visit: impl FnMut(Key<'g>, &'g Cell),
    ) -> Walked {
        self.settle(guard);
        self.table.walk(range, count, 0, |records| {
            // SAFETY: as in `Key::find`.
            let cell = |slot| unsafe { &*Cell::at(records.value(slot)) };
            records.slots().for_each(|slot| crate::sync::prefetch(cell(slot)));
            records.slots().for_each(|slot| cell(slot).prefetch_state());
            for slot in records.slots() {
                let position = records.position(slot, self.table.positions());
                visit(Key { position, shard: self, key: records.name(slot) }, cell(slot));
            }
        })
    }

    /// Keeps the counts and the earliest deadline up with a key that went from `old` to `new`.
    #[inline]
    pub fn note(&self, old: Option<State<'_>>, new: State<'_>) {
        let growth = isize::from(!new.is_empty()) - isize::from(old.is_some_and(|old| !old.is_empty()));
        let (was, is) = (old.map_or(Millis::NEVER, |old| old.meta().deadline), new.meta().deadline);
        if growth != 0 || was != is {
            self.count(growth, was, is);
        }
    }

    #[inline(never)]
    fn count(&self, growth: isize, was: Millis, is: Millis) {
        if growth != 0 {
            self.live.fetch_add(growth, Relaxed);
        }
        if (was == Millis::NEVER) != (is == Millis::NEVER) {
            self.expiring.fetch_add(if is == Millis::NEVER { -1 } else { 1 }, Relaxed);
        }
        if is < was {
            // Pairs with the fence of a sweep: it sees the new deadline, or we see `earliest` reset.
            fence(SeqCst);
            self.lower_earliest(is);
        }
    }

    /// A low estimate of the store's size, given that one of its keys has `members` members.
    #[inline]
    pub fn estimate_store_bytes(&self, members: usize) -> usize {
        ((self.live.load(Relaxed).max(0) as usize) << SHARD_BITS) * 128 + members * 56
    }

    pub fn lower_earliest(&self, deadline: Millis) {
        if deadline.0 < self.earliest.load(Relaxed) {
            self.earliest.fetch_min(deadline.0, Relaxed);
        }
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

impl<'g> Key<'g> {
    #[inline]
    fn look_up(self) -> Lookup<'g> {
        self.shard.table.find(self.position, self.key)
    }

    #[inline(always)]
    pub fn find(self, guard: &'g Guard) -> Option<&'g Cell> {
        self.shard.settle(guard);
        // SAFETY: the keyspace's reference to a cell is retired only after the cell has left the table.
        self.look_up().value().map(|cell| unsafe { &*Cell::at(cell) })
    }

    /// See [`Cell::hold`].
    #[inline]
    pub fn hold(self, cell: &Cell) -> Hold {
        cell.hold(self.shard.generation, self.position)
    }

    /// Maps the key to `new` instead of `expected`, unless it no longer maps to that.
    fn edit(self, expected: Option<*mut Cell>, new: Option<NonNull<Cell>>, guard: &Guard) -> bool {
        let shard = self.shard;
        loop {
            let head = shard.settle(guard);
            let lookup = self.look_up();
            if lookup.value().map(Cell::at) != expected {
                return false;
            }
            let edit = [KeyEdit { key: self.key.into(), cell: new }];
            let (installation, patch) = Installation::prepare(Patch::one(lookup, &edit[0]), || shard.table.plan(&edit));
            let next = Block::new(LatestWrite { installation, edit }).into_raw();
            // SAFETY: on success the old head is unreachable and ours is committed; otherwise ours was never seen.
            unsafe {
                if shard.head.compare_exchange(head, next, SeqCst, Relaxed).is_ok() {
                    (*next).installation.complete(&patch, &shard.table, &(*next).edit, guard);
                    guard.retire(Garbage::block(head), size_of::<LatestWrite>() + (&(*head).edit)[0].key.len());
                    return true;
                }
                drop(Block::from_raw(next));
            }
        }
    }

    /// Gives the key a cell with `state`, unless it has one by now.
    pub fn create(self, state: NewState<'_>, guard: &'g Guard) -> Option<(&'g Cell, State<'g>)> {
        let cell = Cell::new(&state);
        // SAFETY: the edit publishes the cell and its state, or else nobody has seen either.
        unsafe {
            if !self.edit(None, Some(cell), guard) {
                Cell::discard(cell);
                return None;
            }
            let state = state.into_published(guard);
            self.shard.note(None, state);
            Some((cell.as_ref(), state))
        }
    }

    /// Takes a dead cell out of the table, unless somebody else has.
    pub fn unlink(self, dead: &Cell, guard: &Guard) {
        let cell = dead.as_raw();
        if self.edit(Some(cell), None, guard) {
            // SAFETY: only one thread takes the cell out, and with it the keyspace's reference.
            guard.retire(unsafe { Garbage::new(cell.cast(), Cell::release) }, size_of::<Cell>());
        }
    }
}
