//! Version checks: whether a key has been written since some earlier moment.
//!
//! A watch holds the key's cell, so that the cell's version goes on counting
//! through deletion and creation.

use std::ptr;

use super::read;
use super::shared::Engine;
use super::transaction::Txn;
use crate::Member;
use crate::keyspace::{Head, Hold};

/// It ends with [`Watched::end`].
#[must_use]
pub struct Watched {
    pub key: Member,
    hold: Hold,
    version: u64,
}

impl Watched {
    pub fn new(engine: &Engine, key: &[u8]) -> Self {
        let pinned = engine.keyspace.pin();
        loop {
            let hold = engine.keyspace.hold(key, &pinned);
            let seen = match hold.cell().head(&pinned) {
                Head::State(state) if engine.clock.has_reached(state.meta().deadline) && !engine.clock.is_replica() => {
                    // Reading it commits its expiry.
                    read::state(engine, key, &pinned);
                    None
                }
                Head::State(state) => Some(state),
                Head::Reserved(claim) => Some(claim.state(&pinned)),
                Head::Dead | Head::Flushed => None,
            };
            match seen.map(|state| state.meta().version) {
                Some(version) => return Watched { key: key.into(), hold, version },
                None => engine.keyspace.let_go(key, hold, &pinned),
            }
        }
    }

    pub fn is_unchanged_in(&self, txn: &Txn<'_>) -> bool {
        let (hold, state) = txn.reserved(&self.key);
        // The cell differs after a flush, where the watched one no longer sees the key's writes.
        ptr::eq(hold.cell(), self.hold.cell()) && state.is_some_and(|state| state.meta().version == self.version)
    }

    pub fn end(self, engine: &Engine) {
        engine.keyspace.let_go(&self.key, self.hold, &engine.keyspace.pin());
    }
}
