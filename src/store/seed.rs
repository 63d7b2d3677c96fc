//! Filling a new store with very many keys at once, as loading a file does.

use std::time::SystemTime;

use super::{Store, add};
use crate::clock::Millis;
use crate::keyspace::Seed;
use crate::{Members, Result};

impl Store {
    /// Builds a set for [`Store::plant`] from at least one member. Any number of threads can do this at once.
    pub(crate) fn seed(&self, key: &[u8], members: &Members, deadline: Option<SystemTime>) -> Result<Seed> {
        let deadline = deadline.map_or(Millis::NEVER, Millis::from);
        Ok(Seed { key: key.into(), content: add::build(self.engine(), key, members, deadline)?, deadline })
    }

    /// Makes `seeds` the keys of a store that has not been used yet, or returns the index of one whose key came before.
    pub(crate) fn plant(&self, seeds: impl Iterator<Item = Seed>, len: usize) -> Result<(), usize> {
        self.engine().plant(seeds, len)
    }
}
