//! Builds a whole keyspace bottom-up, several times faster than inserting key by key.
#![allow(unsafe_code)]

use super::Engine;
use super::cell::Cell;
use super::expiry::SHARDS;
use super::shard::{Keyspace, Shard};
use crate::clock::Millis;
use crate::position::Position;
use crate::set::{Content, NewState};
use crate::sync::Ordering::Relaxed;
use crate::tuning::SHARD_BITS;
use crate::{Member, parallel, reclaim};

/// A key with a non-empty set, whose meta has the same deadline.
pub struct LoadedKey {
    pub key: Member,
    pub content: Content,
    pub deadline: Millis,
}

/// A shard's loaded, each with its position and its index among all loaded.
type Share = Vec<(Position, usize, LoadedKey)>;

impl Engine {
    /// Replaces an unused keyspace with `len` loaded, or returns the index of a item whose key came before.
    pub fn fill(&self, loaded: impl Iterator<Item = LoadedKey>, len: usize) -> Result<(), usize> {
        let usual_share = len / SHARDS;
        let mut shares: [Share; SHARDS] = std::array::from_fn(|_| Vec::with_capacity(usual_share + usual_share / 8));
        for (index, item) in loaded.enumerate() {
            let position = self.positions.of(&item.key);
            shares[position.bits(0, SHARD_BITS)].push((position, index, item));
        }

        let generation = self.keyspace(&reclaim::pin()).generation + 1;
        let mut keyspace = Keyspace::new(generation, &self.positions);
        let jobs = keyspace.shards.iter_mut().zip(shares).collect();
        let filled = parallel::run(len, |workers| workers.map(jobs, |(shard, share)| fill_shard(shard, share)));
        filled.into_iter().collect::<Result<(), _>>()?;
        self.replace_keyspace(keyspace, &reclaim::pin());
        Ok(())
    }
}

fn fill_shard(shard: &mut Shard, mut share: Share) -> Result<(), usize> {
    share.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| (&a.2.key, a.1).cmp(&(&b.2.key, b.1))));
    if let Some([_, repeat]) = share.array_windows().find(|[a, b]| a.0 == b.0 && a.2.key == b.2.key) {
        return Err(repeat.1);
    }
    let deadlines = share.iter().map(|(.., item)| item.deadline).filter(|&deadline| deadline != Millis::NEVER);
    shard.live.store(share.len() as isize, Relaxed);
    shard.expiring.store(deadlines.inspect(|&deadline| shard.lower_earliest(deadline)).count() as isize, Relaxed);

    let guard = reclaim::pin();
    let with_cell = |(position, _, item): (_, _, LoadedKey)| {
        let state = NewState::from(item.content);
        let cell = Cell::new(&state);
        // SAFETY: the cell has the state from now on.
        unsafe { state.into_published(&guard) };
        (position, item.key, cell)
    };
    // SAFETY: the cells are new.
    unsafe { shard.fill(&share.into_iter().map(with_cell).collect::<Vec<_>>()) };
    Ok(())
}
