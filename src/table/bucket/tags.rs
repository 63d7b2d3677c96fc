//! One byte of each record's position, and the vector searches over a bucket's worth of them.

use wide::{i8x16, u8x16};

use super::slots::{MOST_SLOTS, Slots};
use crate::position::Position;

pub const TAGS_PER_VECTOR: usize = size_of::<u8x16>();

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
    /// The highest tag below `tag`, given that there is one. Slots that are not live count too, which lets
    /// this be a few vector instructions.
    #[inline]
    pub fn highest_below(&self, tag: u8) -> u8 {
        // The subtraction wraps the lower tags round to the top.
        let vectors = self.0.as_chunks().0.iter().map(|&chunk| u8x16::from_array(chunk) - u8x16::splat(tag));
        vectors.fold(u8x16::splat(0), u8x16::max).reduce_max().wrapping_add(tag)
    }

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
