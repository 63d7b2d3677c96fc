//! The life of a key's cell: made, held, killed and unlinked.
#![allow(unsafe_code)]

use std::ops::RangeInclusive;

use super::cell::{Cell, Head, Hold};
use super::shard::{Edit, Shard};
use crate::log::Pinned;
use crate::position::Position;
use crate::reclaim::Garbage;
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
        pinned: &'g Pinned<'g>,
        mut visit: impl FnMut(Key<'g>, &'g Cell),
    ) -> Walked {
        shard.walk(range, count, pinned, |name, position, cell| visit(Key { name, position, shard }, cell))
    }

    #[inline(always)]
    pub fn find(self, pinned: &'g Pinned<'g>) -> Option<&'g Cell> {
        self.shard.find(self.position, self.name, pinned)
    }

    /// `None` if the key has a cell.
    pub fn vacancy(self, pinned: &'g Pinned<'g>) -> Option<Vacancy<'g>> {
        self.shard.find_edit(self.position, self.name, None, pinned).map(Vacancy)
    }

    /// Removes the cell if it is empty and nobody holds it.
    #[inline]
    pub fn reap(self, cell: &Cell, pinned: &Pinned<'_>) {
        if cell.try_kill(pinned) {
            self.unlink(cell, pinned);
        }
    }

    /// Takes a dead cell out of the table, unless somebody else has.
    pub fn unlink(self, dead: &Cell, pinned: &Pinned<'_>) {
        let cell = dead.as_raw();
        while let Some(edit) = self.shard.find_edit(self.position, self.name, Some(cell), pinned) {
            // SAFETY: only one thread takes the cell out, and with it the shard's reference.
            unsafe {
                if edit.commit(None, pinned) {
                    return pinned.retire(Garbage::new(cell.cast(), Cell::release), size_of::<Cell>());
                }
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
    pub(super) fn hold(self, mut found: Option<&'g Cell>, pinned: &'g Pinned<'g>) -> Option<Hold> {
        loop {
            let created = || self.vacancy(pinned)?.fill(NewState::empty(0), pinned).map(|(cell, _)| cell);
            let Some(cell) = found.take().or_else(|| self.find(pinned)).or_else(created) else { continue };
            let hold = self.hold_as_it_is(cell);
            let gone = loop {
                match cell.head(pinned) {
                    Head::State(state) if state.is_empty() => {
                        // Somebody who has not seen the hold may be about to kill this very state.
                        if cell.replace(state, NewState::empty(state.meta().version), pinned).is_some() {
                            return Some(hold);
                        }
                    }
                    Head::State(_) | Head::Reserved(_) => return Some(hold),
                    gone => break gone,
                }
            };
            hold.retire(pinned);
            match gone {
                Head::Dead => self.unlink(cell, pinned),
                _ => return None,
            }
        }
    }
}

/// A key's place in a shard that did not have it.
pub struct Vacancy<'g>(Edit<'g>);

impl<'g> Vacancy<'g> {
    /// Gives the key a cell with `state`, unless any key of the shard has come or gone meanwhile.
    pub fn fill(self, state: NewState<'_>, pinned: &'g Pinned<'g>) -> Option<(&'g Cell, State<'g>)> {
        let cell = Cell::new(&state);
        // SAFETY: the edit publishes the cell and its state, or else nobody has seen either.
        unsafe {
            if !self.0.commit(Some(cell), pinned) {
                Cell::discard(cell);
                return None;
            }
            Some((cell.as_ref(), state.into_published(pinned)))
        }
    }
}
