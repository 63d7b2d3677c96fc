//! The keyspace, and its *generations*: all keys between one FLUSHALL and the next.
#![allow(unsafe_code)]

use crossbeam_utils::CachePadded;
use triomphe::{Arc, ArcBorrow};

use super::cell::{Head, Hold};
use super::key::Key;
use super::shard::Shard;
use crate::log::{Journal, Pinned, Stamp};
use crate::position::{Position, Positions, Span};
use crate::reclaim::AtomicArc;
use crate::set::Size;
use crate::sync::Ordering::Relaxed;
use crate::sync::statistic::AtomicIsize;
use crate::tuning::{HEAVY_GARBAGE_BYTES, SHARD_BITS};

const TALLIES: usize = 8;

pub struct Generation {
    pub number: u64,
    /// Of the flush that made it.
    pub stamp: Stamp,
    pub shards: [CachePadded<Shard>; 1 << SHARD_BITS],
    /// Members and bytes. Each thread counts in one of them, so that the writers of a key share no more cache lines.
    tallies: [CachePadded<[AtomicIsize; 2]>; TALLIES],
}

impl Generation {
    pub fn new(number: u64, positions: &Positions) -> Self {
        let shard = |index: usize| {
            let first = Position::containing((index as u64) << (64 - SHARD_BITS));
            CachePadded::new(Shard::new(number, Span::around(first, SHARD_BITS), positions))
        };
        Generation { number, stamp: Stamp::new(), shards: std::array::from_fn(shard), tallies: Default::default() }
    }

    #[inline]
    pub fn shard(&self, position: Position) -> &Shard {
        &self.shards[position.bits(0, SHARD_BITS)]
    }

    #[inline]
    pub fn key_at<'g>(&'g self, position: Position, name: &'g [u8]) -> Key<'g> {
        Key { name, position, shard: self.shard(position) }
    }

    #[inline]
    pub fn resize(&self, from: Size, to: Size, pinned: &Pinned<'_>) {
        if from != to {
            let [members, bytes] = &*self.tallies[pinned.seat_number() % TALLIES];
            members.fetch_add(to.members.wrapping_sub(from.members) as isize, Relaxed);
            bytes.fetch_add(to.bytes.wrapping_sub(from.bytes) as isize, Relaxed);
        }
    }

    pub fn size(&self) -> Size {
        let sum = |index: usize| self.tallies.iter().map(|tally| tally[index].load(Relaxed)).sum::<isize>().max(0);
        Size { members: sum(0) as usize, bytes: sum(1) as usize }
    }

    /// What it counts for as garbage. Even without members it may have any number of cells.
    pub fn garbage_bytes(&self) -> usize {
        self.size().bytes.max(HEAVY_GARBAGE_BYTES)
    }
}

pub struct Keyspace {
    current: AtomicArc<Generation>,
    pub positions: Positions,
    pub journal: std::sync::Arc<Journal>,
}

impl Keyspace {
    pub fn new(journal: std::sync::Arc<Journal>) -> Self {
        let positions = Positions::new();
        Keyspace { current: AtomicArc::new(Some(Arc::new(Generation::new(0, &positions)))), positions, journal }
    }

    #[inline(always)]
    pub fn pin(&self) -> Pinned<'_> {
        self.journal.pin()
    }

    #[inline]
    pub fn shared_generation<'g>(&'g self, pinned: &'g Pinned<'g>) -> ArcBorrow<'g, Generation> {
        let generation = self.current.load(pinned).expect("there always is a generation");
        generation.stamp.commit(pinned);
        generation
    }

    /// A call that goes on in a generation that is then flushed takes effect just before the flush.
    #[inline]
    pub fn generation<'g>(&'g self, pinned: &'g Pinned<'g>) -> &'g Generation {
        self.shared_generation(pinned).get()
    }

    #[inline]
    pub fn key<'g>(&'g self, name: &'g [u8], pinned: &'g Pinned<'g>) -> Key<'g> {
        self.generation(pinned).key_at(self.positions.of(name), name)
    }

    /// The moment a flush takes effect. Flushes take turns.
    pub fn replace(&self, new: Arc<Generation>, pinned: &Pinned<'_>) {
        self.current.replace(Some(new), self.generation(pinned).garbage_bytes(), pinned);
        // Loading it commits its record.
        self.generation(pinned);
    }

    /// Keeps the key's cell alive, making an empty one if need be.
    pub fn hold(&self, name: &[u8], pinned: &Pinned<'_>) -> Hold {
        std::iter::repeat_with(|| self.key(name, pinned).hold(None, pinned)).flatten().next().expect("it never ends")
    }

    #[inline]
    pub fn let_go(&self, name: &[u8], hold: Hold, pinned: &Pinned<'_>) {
        let generation = self.generation(pinned);
        if generation.number != hold.generation || matches!(hold.cell().head(pinned), Head::Dead) {
            // The shard's reference may be going at this very moment, whatever our pin.
            return hold.retire(pinned);
        }
        let key = generation.key_at(hold.position, name);
        // SAFETY: we have just seen the cell alive in the current generation.
        key.reap(unsafe { hold.release(pinned) }, pinned);
    }
}
