//! The life of a key's cell: made, held, killed and unlinked.
#![allow(unsafe_code)]

use std::ops::RangeInclusive;

use super::cell::{Cell, Head, Hold};
use super::shard::Shard;
use crate::position::Position;
use crate::reclaim::{Garbage, Guard};
use crate::set::{NewState, State};
use crate::table::Walked;

/// A key's name, and where it belongs.
#[derive(Clone, Copy)]
pub struct Key<'g> {
    pub name: &'g [u8],
    pub position: Position,
    pub shard: &'g Shard,
}

impl<'g> Key<'g> {
    /// Visits about `count` cells of `shard` in `range`, dead and empty ones included.
    pub fn walk(
        shard: &'g Shard,
        range: RangeInclusive<Position>,
        count: usize,
        guard: &'g Guard,
        mut visit: impl FnMut(Key<'g>, &'g Cell),
    ) -> Walked {
        shard.walk(range, count, guard, |name, position, cell| visit(Key { name, position, shard }, cell))
    }

    #[inline(always)]
    pub fn find(self, guard: &'g Guard) -> Option<&'g Cell> {
        self.shard.find(self.position, self.name, guard)
    }

    /// Gives the key a cell with `state`, unless it has one by now.
    pub fn create(self, state: NewState<'_>, guard: &'g Guard) -> Option<(&'g Cell, State<'g>)> {
        let cell = Cell::new(&state);
        // SAFETY: the edit publishes the cell and its state, or else nobody has seen either.
        unsafe {
            if !self.shard.edit(self.position, self.name, None, Some(cell), guard) {
                Cell::discard(cell);
                return None;
            }
            Some((cell.as_ref(), state.into_published(guard)))
        }
    }

    /// Removes the cell if it is empty and nobody holds it.
    #[inline]
    pub fn reap(self, cell: &Cell, guard: &Guard) {
        if cell.try_kill(guard) {
            self.unlink(cell, guard);
        }
    }

    /// Takes a dead cell out of the table, unless somebody else has.
    pub fn unlink(self, dead: &Cell, guard: &Guard) {
        let cell = dead.as_raw();
        // SAFETY: only one thread takes the cell out, and with it the shard's reference.
        unsafe {
            if self.shard.edit(self.position, self.name, Some(cell), None, guard) {
                guard.retire(Garbage::new(cell.cast(), Cell::release), size_of::<Cell>());
            }
        }
    }

    /// See [`Cell::hold`].
    #[inline]
    pub fn hold_as_it_is(self, cell: &Cell) -> Hold {
        cell.hold(self.shard.generation, self.position)
    }

    /// Keeps the key's cell alive, making an empty one if need be. `None` if its generation has been flushed.
    ///
    /// `found` is the key's cell, if it was looked up under this pin.
    #[inline]
    pub(super) fn hold(self, mut found: Option<&'g Cell>, guard: &'g Guard) -> Option<Hold> {
        loop {
            let created = || self.create(NewState::empty(0), guard).map(|(cell, _)| cell);
            let Some(cell) = found.take().or_else(|| self.find(guard)).or_else(created) else { continue };
            let hold = self.hold_as_it_is(cell);
            let gone = loop {
                match cell.head(guard) {
                    Head::State(state) if state.is_empty() => {
                        // Somebody who has not seen the hold may be about to kill this very state.
                        if cell.replace(state, NewState::empty(state.meta().version), guard).is_some() {
                            return Some(hold);
                        }
                    }
                    Head::State(_) | Head::Reserved(_) => return Some(hold),
                    gone => break gone,
                }
            };
            hold.retire(guard);
            match gone {
                Head::Dead => self.unlink(cell, guard),
                _ => return None,
            }
        }
    }
}
