//! Builds a whole generation bottom-up, several times faster than inserting key by key.

use triomphe::Arc;

use super::commit::size_with_key;
use super::expiry;
use super::shared::Engine;
use crate::clock::Millis;
use crate::keyspace::{Generation, Shard};
use crate::position::Position;
use crate::set::{Content, Size};
use crate::tuning::SHARD_BITS;
use crate::{Member, parallel};

/// A key with a non-empty set, whose meta has its deadline.
pub struct LoadedKey {
    pub key: Member,
    pub content: Content,
}

/// A shard's keys, each with its position and its index among all keys.
type Share = Vec<(Position, usize, LoadedKey)>;

/// Gives an unused store its `len` keys, or returns the index of one that came before.
pub fn fill(engine: &Engine, keys: impl Iterator<Item = LoadedKey>, len: usize) -> Result<(), usize> {
    let (keyspace, usual_share) = (&engine.keyspace, len >> SHARD_BITS);
    let mut shares: [Share; 1 << SHARD_BITS] =
        std::array::from_fn(|_| Vec::with_capacity(usual_share + usual_share / 8));
    for (index, loaded) in keys.enumerate() {
        let position = keyspace.positions.of(&loaded.key);
        shares[position.bits(0, SHARD_BITS)].push((position, index, loaded));
    }

    let mut generation = Generation::new(keyspace.generation(&keyspace.pin()).number + 1, &keyspace.positions);
    let jobs = generation.shards.iter_mut().zip(shares).collect();
    let sizes = parallel::run(len, |workers| workers.map(jobs, |(shard, share)| fill_shard(engine, shard, share)));
    let guard = keyspace.pin();
    for size in sizes {
        generation.resize(Size::default(), size?, &guard);
    }
    keyspace.replace(Arc::new(generation), &guard);
    expiry::summon_janitor(engine, Millis(0));
    Ok(())
}

fn fill_shard(engine: &Engine, shard: &mut Shard, mut share: Share) -> Result<Size, usize> {
    share.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| (&a.2.key, a.1).cmp(&(&b.2.key, b.1))));
    if let Some([_, repeat]) = share.array_windows().find(|[a, b]| a.0 == b.0 && a.2.key == b.2.key) {
        return Err(repeat.1);
    }
    let mut total = Size::default();
    let keys = share.into_iter().map(|(position, _, loaded)| (position, loaded.key, loaded.content));
    shard.fill(keys, &engine.keyspace.journal, |name, size| {
        let size = size_with_key(name, size);
        total = Size { members: total.members + size.members, bytes: total.bytes + size.bytes };
    });
    Ok(total)
}
