//! The keyspace, and its *generations*: all keys between one FLUSHALL and the next.
#![allow(unsafe_code)]

use crossbeam_utils::CachePadded;
use triomphe::{Arc, ArcBorrow};

use super::cell::{Head, Hold};
use super::key::Key;
use super::shard::Shard;
use crate::position::{Position, Positions, Span};
use crate::reclaim::{AtomicArc, Guard};
use crate::set::Size;
use crate::sync::Ordering::Relaxed;
use crate::sync::statistic::AtomicIsize;
use crate::tuning::{HEAVY_GARBAGE_BYTES, SHARD_BITS};

const TALLIES: usize = 8;

pub struct Generation {
    pub number: u64,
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
        Generation { number, shards: std::array::from_fn(shard), tallies: Default::default() }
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
    pub fn resize(&self, from: Size, to: Size, guard: &Guard) {
        if from != to {
            let [members, bytes] = &*self.tallies[guard.seat_number() % TALLIES];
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
}

impl Keyspace {
    pub fn new() -> Self {
        let positions = Positions::new();
        Keyspace { current: AtomicArc::new(Some(Arc::new(Generation::new(0, &positions)))), positions }
    }

    #[inline]
    pub fn shared_generation<'g>(&'g self, guard: &'g Guard) -> ArcBorrow<'g, Generation> {
        self.current.load(guard).expect("there always is a generation")
    }

    /// A call that goes on in a generation that is then flushed takes effect just before the flush.
    #[inline]
    pub fn generation<'g>(&'g self, guard: &'g Guard) -> &'g Generation {
        self.shared_generation(guard).get()
    }

    #[inline]
    pub fn key<'g>(&'g self, name: &'g [u8], guard: &'g Guard) -> Key<'g> {
        self.generation(guard).key_at(self.positions.of(name), name)
    }

    /// The moment a flush takes effect. Flushes take turns.
    pub fn replace(&self, new: Arc<Generation>, guard: &Guard) {
        self.current.replace(Some(new), self.generation(guard).garbage_bytes(), guard);
    }

    /// Keeps the key's cell alive, making an empty one if need be.
    pub fn hold(&self, name: &[u8], guard: &Guard) -> Hold {
        std::iter::repeat_with(|| self.key(name, guard).hold(None, guard)).flatten().next().expect("it never ends")
    }

    #[inline]
    pub fn let_go(&self, name: &[u8], hold: Hold, guard: &Guard) {
        let generation = self.generation(guard);
        if generation.number != hold.generation || matches!(hold.cell().head(guard), Head::Dead) {
            // The shard's reference may be going at this very moment, whatever our pin.
            return hold.retire(guard);
        }
        let key = generation.key_at(hold.position, name);
        // SAFETY: we have just seen the cell alive in the current generation.
        key.reap(unsafe { hold.release(guard) }, guard);
    }
}
