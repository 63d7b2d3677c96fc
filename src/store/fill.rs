//! Filling a new store with very many keys at once, as loading a file does.

use std::time::SystemTime;

use super::{Store, add};
use crate::clock::Millis;
use crate::keyspace::LoadedKey;
use crate::{Members, Result};

impl Store {
    /// Builds a set for [`Store::fill`] from at least one member. Any number of threads can do this at once.
    pub(crate) fn load_key(&self, key: &[u8], members: &Members, deadline: Option<SystemTime>) -> Result<LoadedKey> {
        let deadline = deadline.map_or(Millis::NEVER, Millis::from);
        Ok(LoadedKey { key: key.into(), content: add::build(self.engine(), key, members, deadline)?, deadline })
    }

    /// Makes `loaded` the keys of a store that has not been used yet, or returns the index of one whose key came before.
    pub(crate) fn fill(&self, loaded: impl Iterator<Item = LoadedKey>, len: usize) -> Result<(), usize> {
        self.engine().fill(loaded, len)
    }
}
