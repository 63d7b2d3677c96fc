//! Filling a new store with very many keys at once, as loading a file does.

use std::time::SystemTime;

use super::{Store, add};
use crate::clock::Millis;
use crate::engine::LoadedKey;
use crate::error::{check_key, check_member};
use crate::order::Entry;
use crate::set::Meta;
use crate::{Members, Result};

impl Store {
    /// Builds a set for a new generation from at least one member. Any number of threads can do this at once.
    pub(crate) fn load_key(&self, key: &[u8], members: &Members, deadline: Option<SystemTime>) -> Result<LoadedKey> {
        let deadline = deadline.map_or(Millis::NEVER, Millis::from);
        Ok(LoadedKey { key: key.into(), content: add::build(self.engine(), key, members, deadline)? })
    }

    /// As `load_key`, using up `entries`, whose scores are valid. `None` if a member is there twice.
    pub(crate) fn load_large_key(
        &self,
        key: &[u8],
        entries: Vec<Entry>,
        deadline: Option<SystemTime>,
    ) -> Result<Option<LoadedKey>> {
        check_key(key)?;
        entries.iter().try_for_each(|entry| check_member(&entry.member))?;
        add::check_len(entries.len())?;
        let deadline = deadline.map_or(Millis::NEVER, Millis::from);
        let content = self.engine().set_builder().load_distinct(Meta { deadline, ..Meta::INITIAL }, entries);
        Ok(content.map(|content| LoadedKey { key: key.into(), content }))
    }
}
