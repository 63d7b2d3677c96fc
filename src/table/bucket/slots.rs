//! Sets of a bucket's slots, and the searches of its tags that yield them.

use std::ops::{BitAnd, BitOr, Range, Sub};

use wide::{i8x16, u8x16};

use crate::position::Position;

/// The most slots that a bucket can have.
pub const MOST_SLOTS: usize = u64::BITS as usize;

pub const TAGS_PER_VECTOR: usize = size_of::<u8x16>();

/// One bit for each slot. It iterates in ascending order.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Slots(pub(super) u64);

impl Slots {
    #[inline]
    pub fn one(slot: usize) -> Self {
        Slots(1 << slot)
    }

    #[inline]
    pub fn first(count: usize) -> Self {
        Slots(!u64::MAX.unbounded_shl(count as u32))
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn contains(self, slot: usize) -> bool {
        self.0.unbounded_shr(slot as u32) & 1 != 0
    }

    #[inline]
    pub fn starting_at(self, slot: usize) -> Self {
        self - Slots::first(slot)
    }

    /// The slot, if there is just one.
    #[inline]
    pub fn only(self) -> Option<usize> {
        (self.0 != 0 && self.0 & (self.0 - 1) == 0).then(|| self.0.trailing_zeros() as usize)
    }

    /// From the first slot to the last.
    #[inline]
    pub fn extent(self) -> Range<usize> {
        let end = MOST_SLOTS - self.0.leading_zeros() as usize;
        end.min(self.0.trailing_zeros() as usize)..end
    }

    /// The stretches without gaps.
    #[inline]
    pub fn runs(mut self) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let start = self.clone().next()?;
            let end = start + (self.0 >> start).trailing_ones() as usize;
            self = self.starting_at(end);
            Some(start..end)
        })
    }
}

impl Iterator for Slots {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let slot = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(slot as usize)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.0.count_ones() as usize;
        (len, Some(len))
    }
}

impl ExactSizeIterator for Slots {}

impl BitAnd for Slots {
    type Output = Slots;

    #[inline]
    fn bitand(self, other: Slots) -> Slots {
        Slots(self.0 & other.0)
    }
}

impl BitOr for Slots {
    type Output = Slots;

    #[inline]
    fn bitor(self, other: Slots) -> Slots {
        Slots(self.0 | other.0)
    }
}

impl Sub for Slots {
    type Output = Slots;

    #[inline]
    fn sub(self, other: Slots) -> Slots {
        Slots(self.0 & !other.0)
    }
}

/// The eight bits of `position` that follow the prefix of a span of `depth`. Tags are in the order of positions.
#[inline]
pub fn tag(position: Position, depth: u8) -> u8 {
    position.bits(depth, u8::BITS as u8) as u8
}

/// Where some number of the lowest tags end.
pub struct Border {
    pub tag: u8,
    /// The slots with lower tags,
    pub below: Slots,
    /// and how many with this tag it takes to make up the number.
    pub shortfall: usize,
}

/// A copy of a bucket's tags, one for each slot.
#[derive(Clone, Copy)]
pub struct Tags<const COUNT: usize = MOST_SLOTS>(pub [u8; COUNT]);

impl<const COUNT: usize> Tags<COUNT> {
    #[inline]
    fn select(&self, test: impl Fn(u8x16) -> u8x16) -> Slots {
        let vectors = self.0.as_chunks().0.iter().map(|&chunk| u8x16::from_array(chunk));
        Slots(
            vectors
                .rev()
                .fold(0, |slots, vector| slots << TAGS_PER_VECTOR | u64::from(test(vector).to_bitmask() as u16)),
        )
    }

    #[inline]
    pub fn equal_to(&self, tag: u8) -> Slots {
        self.select(|tags| tags.simd_eq(u8x16::splat(tag)))
    }

    #[inline]
    pub fn below(&self, tag: u8) -> Slots {
        self.select(|tags| tags.simd_lt(u8x16::splat(tag)))
    }
}

impl Tags {
    /// Parts the `count` lowest of `among` from the rest, which are not none.
    #[inline]
    pub fn border(&self, among: Slots, count: usize) -> Border {
        // If the slots are in order the first guess is right, and if a few are not, usually the second.
        let mut guess = among.extent().start + count;
        for _ in 0..2 {
            let tag = self.0[guess % MOST_SLOTS];
            let below = among & self.below(tag);
            let shortfall = count.wrapping_sub(below.len());
            if shortfall == 0 || shortfall < (among & self.equal_to(tag)).len() {
                return Border { tag, below, shortfall };
            }
            guess = guess.wrapping_add(shortfall);
        }
        let tag = self.nth_lowest(among, count);
        let below = among & self.below(tag);
        Border { tag, below, shortfall: count - below.len() }
    }

    /// The tag that `among` would have at `index` if it were sorted. It is found bit by bit, without branches.
    #[inline(never)]
    fn nth_lowest(&self, mut among: Slots, mut index: usize) -> u8 {
        (0..u8::BITS).rev().fold(0, |tag, bit| {
            let high =
                among & self.select(|tags| (tags << (7 - bit)).cast_signed().simd_lt(i8x16::ZERO).cast_unsigned());
            let low = among - high;
            let is_high = low.len() <= index;
            (among, index) =
                std::hint::select_unpredictable(is_high, (high, index.wrapping_sub(low.len())), (low, index));
            tag << 1 | u8::from(is_high)
        })
    }
}
