//! Where a member or key lies in scan order: the top bits of its keyed hash.

use std::hash::Hasher as _;

use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;

use crate::tuning::POSITION_BITS;

const UNUSED_BITS: u64 = u64::MAX >> POSITION_BITS;

/// A place in scan order, left-aligned in its word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64);

impl Position {
    pub const FIRST: Position = Position(0);
    pub const LAST: Position = Position(!UNUSED_BITS);

    /// The first position at or after a left-aligned `word`.
    #[inline]
    pub fn at_or_after(word: u64) -> Option<Self> {
        word.checked_add(UNUSED_BITS).map(Position::containing)
    }

    #[inline]
    pub fn containing(word: u64) -> Self {
        Position(word & !UNUSED_BITS)
    }

    #[inline]
    pub fn word(self) -> u64 {
        self.0
    }

    #[inline]
    pub fn successor(self) -> Option<Self> {
        self.0.checked_add(UNUSED_BITS + 1).map(Position)
    }

    /// The position with the fewest significant bits that lies after this one and no later than `next`, which
    /// is later. A cursor there shows only the bits that the two share, not the hash of either.
    #[inline]
    pub fn roundest_up_to(self, next: Position) -> Self {
        Position(next.0 & u64::MAX << (self.0 ^ next.0).ilog2())
    }

    /// The `count` bits that follow the first `skip`. `count` is at least 1.
    #[inline]
    pub fn bits(self, skip: u8, count: u8) -> usize {
        (self.0 << skip >> (64 - count)) as usize
    }
}

/// All positions that share their first `depth` bits with `first`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: Position,
    pub depth: u8,
}

impl Span {
    pub const ALL: Span = Span { first: Position::FIRST, depth: 0 };

    #[inline]
    pub fn around(position: Position, depth: u8) -> Span {
        Span { first: Position(position.0 & !(u64::MAX >> depth)), depth }
    }

    #[inline]
    pub fn last(self) -> Position {
        Position::containing(self.first.0 | u64::MAX >> self.depth)
    }

    /// The first position whose next eight bits after the span's prefix are `tag`.
    #[inline]
    pub fn first_with_tag(self, tag: u8) -> Position {
        Position::containing(self.first.0 | u64::from(tag) << (u64::BITS - u8::BITS) >> self.depth)
    }

    /// The span of this size that lies further on by the size of a span of `depth`, which is no smaller.
    #[inline]
    pub fn moved_on(self, depth: u8) -> Option<Span> {
        let first = self.first.0.checked_add(u64::MAX >> depth)?.checked_add(1)?;
        Some(Span { first: Position(first), ..self })
    }

    pub fn can_split(self) -> bool {
        self.depth < POSITION_BITS
    }

    pub fn halves(self) -> [Span; 2] {
        [self.first, self.last()].map(|position| Span::around(position, self.depth + 1))
    }

    pub fn parent(self) -> Span {
        Span::around(self.first, self.depth - 1)
    }
}

/// A store's keyed hash function. Every table of the store uses the same one,
/// so a cursor stays valid when its key is replaced by another set.
#[derive(Clone, Debug)]
pub struct Positions {
    seed: u64,
    secret: SharedSeed,
}

impl Positions {
    pub fn new() -> Self {
        Positions { seed: crate::sync::random_seed(), secret: SharedSeed::from_u64(crate::sync::random_seed()) }
    }

    #[inline]
    pub fn of(&self, bytes: &[u8]) -> Position {
        Position::containing(self.hash(bytes))
    }

    #[inline]
    pub fn hash(&self, bytes: &[u8]) -> u64 {
        let mut hasher = FoldHasher::with_seed(self.seed, &self.secret);
        hasher.write(bytes);
        hasher.finish()
    }
}
