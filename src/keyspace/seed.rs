//! Builds a whole keyspace bottom-up, several times faster than inserting key by key.
#![allow(unsafe_code)]

use super::Engine;
use super::cell::Cell;
use super::expiry::SHARDS;
use super::shard::Keyspace;
use crate::clock::Millis;
use crate::position::Position;
use crate::set::{Content, NewState};
use crate::sync::Ordering::Relaxed;
use crate::tuning::SHARD_BITS;
use crate::{Member, reclaim};

/// A key with a non-empty set, whose meta has the same deadline.
pub struct Seed {
    pub key: Member,
    pub content: Content,
    pub deadline: Millis,
}

impl Engine {
    /// Replaces an unused keyspace, or returns the index of a seed whose key came before.
    pub fn plant(&self, seeds: Vec<Seed>) -> Result<(), usize> {
        let mut shares: [Vec<(Position, usize, Seed)>; SHARDS] = std::array::from_fn(|_| Vec::new());
        for (index, seed) in seeds.into_iter().enumerate() {
            let position = self.positions.of(&seed.key);
            shares[position.bits(0, SHARD_BITS)].push((position, index, seed));
        }
        for share in &mut shares {
            share.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| (&a.2.key, a.1).cmp(&(&b.2.key, b.1))));
            if let Some([_, repeat]) = share.array_windows().find(|[a, b]| a.2.key == b.2.key) {
                return Err(repeat.1);
            }
        }

        let guard = reclaim::pin();
        let mut keyspace = Keyspace::new(self.keyspace(&guard).generation + 1, &self.positions);
        for (shard, share) in keyspace.shards.iter_mut().zip(shares) {
            let deadlines = share.iter().map(|(.., seed)| seed.deadline).filter(|&deadline| deadline != Millis::NEVER);
            shard.live.store(share.len() as isize, Relaxed);
            shard
                .expiring
                .store(deadlines.inspect(|&deadline| shard.lower_earliest(deadline)).count() as isize, Relaxed);
            let with_cell = |(position, _, seed): (_, _, Seed)| {
                let state = NewState::from(seed.content);
                let cell = Cell::new(&state);
                // SAFETY: the cell has the state from now on.
                unsafe { state.into_published(&guard) };
                (position, seed.key, cell)
            };
            // SAFETY: the cells are new.
            unsafe { shard.fill(&share.into_iter().map(with_cell).collect::<Vec<_>>()) };
        }
        self.replace_keyspace(keyspace, &guard);
        Ok(())
    }
}
