//! Version checks: whether a key has been written since some earlier moment.
//!
//! A watch holds the key's cell, so that the cell's version goes on counting
//! through deletion and creation.

use std::ptr;

use super::cell::{Head, Hold};
use super::{Engine, Txn};
use crate::Member;
use crate::reclaim;

/// It goes back through [`Engine::unwatch`].
#[must_use]
pub struct Watched {
    pub key: Member,
    hold: Hold,
    version: u64,
}

impl Engine {
    pub fn watch(&self, key: &[u8]) -> Watched {
        let guard = reclaim::pin();
        loop {
            let place = self.place(key, &guard);
            let Some(hold) = self.hold(place, None, &guard) else { continue };
            let cell = hold.cell();
            let seen = match cell.head(&guard) {
                Head::State(state) if self.clock.has_reached(state.meta().deadline) => {
                    self.expire(place, cell, state, &guard);
                    None
                }
                Head::State(state) => Some(state),
                Head::Reserved(claim) => Some(claim.state(&guard)),
                Head::Dead | Head::Flushed => None,
            };
            match seen.map(|state| state.meta().version) {
                Some(version) => return Watched { key: key.into(), hold, version },
                None => self.let_go(key, hold, &guard),
            }
        }
    }

    pub fn unwatch(&self, watched: Watched) {
        self.let_go(&watched.key, watched.hold, &reclaim::pin());
    }
}

impl Txn<'_> {
    pub fn is_unchanged(&self, watched: &Watched) -> bool {
        let (cell, state) = self.reserved(&watched.key);
        // The cell differs after a flush, where the watched one no longer sees the key's writes.
        ptr::eq(cell, watched.hold.cell()) && state.is_some_and(|state| state.meta().version == watched.version)
    }
}
