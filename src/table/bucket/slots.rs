//! Sets of a bucket's slots.

use std::ops::{BitAnd, BitOr, Range, Sub};

/// The most slots that a bucket can have.
pub const MOST_SLOTS: usize = u64::BITS as usize;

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
