//! Builds a whole generation bottom-up, several times faster than inserting key by key.

use std::io;

use triomphe::Arc;

use super::commit::size_with_key;
use super::shared::Engine;
use super::{capture, expiry};
use crate::clock::Millis;
use crate::keyspace::{Generation, Shard};
use crate::log::Cut;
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

pub enum FillError {
    /// The index of a key that came before.
    Repeated(usize),
    Io(io::Error),
}

/// Makes a durable store's log go on from a cut, with the new keys as its save.
pub type Adopt<'a> = Box<dyn FnOnce(Cut) -> io::Result<()> + 'a>;

/// Gives an unused store its `len` keys.
pub fn fill(engine: &Engine, keys: impl Iterator<Item = LoadedKey>, len: usize) -> Result<(), FillError> {
    build(engine, keys, len).map(|generation| install(engine, generation)).map_err(FillError::Repeated)
}

/// As `fill`, for a store in use. It is a flush that has no record, so followers cannot go on past it.
pub fn replace(
    engine: &Engine,
    keys: impl Iterator<Item = LoadedKey>,
    len: usize,
    adopt: Option<Adopt<'_>>,
) -> Result<(), FillError> {
    let exclusive = (engine.capturing.lock(), engine.flushing.lock());
    let (generation, log) = (build(engine, keys, len).map_err(FillError::Repeated)?, engine.keyspace.journal.log());
    if let Some((adopt, log)) = adopt.zip(log) {
        // Writes to the old generation may follow the cut. As after any flush, a replay leaves them out.
        adopt(capture::cut(log, generation.number, true, |_| ())).map_err(FillError::Io)?;
    }
    log.inspect(|log| log.note_gap());
    install(engine, generation);
    drop(exclusive);
    log.inspect(|log| log.wake_followers());
    engine.queues.follow_flush(&engine.keyspace);
    Ok(())
}

fn install(engine: &Engine, generation: Generation) {
    engine.keyspace.replace(Arc::new(generation), &engine.keyspace.pin());
    expiry::summon_janitor(engine, Millis(0));
}

fn build(engine: &Engine, keys: impl Iterator<Item = LoadedKey>, len: usize) -> Result<Generation, usize> {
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
    Ok(generation)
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
