//! The sort order of a set: by score, then bytewise.

use std::cmp::Ordering;

use crate::Member;

/// A score as an integer of the same order, because integers compare several times sooner.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey(u64);

impl SortKey {
    /// Above infinity.
    pub const BEYOND: SortKey = SortKey(u64::MAX);
    const SIGN: u64 = 1 << 63;

    /// `score` is not `-0.0`.
    #[inline]
    pub fn of(score: f64) -> Self {
        let bits = score.to_bits();
        SortKey(bits ^ ((bits as i64 >> 63) as u64 | Self::SIGN))
    }

    #[inline]
    pub fn score(self) -> f64 {
        f64::from_bits(self.0 ^ ((!self.0 as i64 >> 63) as u64 | Self::SIGN))
    }
}

/// A member and its score, which is never NaN or `-0.0`.
#[derive(Clone)]
pub struct Entry {
    pub score: f64,
    pub member: Member,
}

impl Entry {
    #[inline]
    pub fn pair(&self) -> (&[u8], f64) {
        (&self.member, self.score)
    }

    #[inline]
    pub fn order(&self, other: &Entry) -> Ordering {
        self.score.total_cmp(&other.score).then_with(|| self.member.cmp(&other.member))
    }
}

/// One member's move from an old score to a new one. Either may be absent.
#[derive(Clone)]
pub struct Change {
    pub member: Member,
    // NaN stands for an absent score, which keeps a change at 32 bytes.
    old: f64,
    new: f64,
}

impl Change {
    #[inline]
    pub fn new(member: Member, old: Option<f64>, new: Option<f64>) -> Self {
        Change { member, old: old.unwrap_or(f64::NAN), new: new.unwrap_or(f64::NAN) }
    }

    #[inline]
    pub fn before(&self) -> Option<f64> {
        (!self.old.is_nan()).then_some(self.old)
    }

    #[inline]
    pub fn after(&self) -> Option<f64> {
        (!self.new.is_nan()).then_some(self.new)
    }

    /// Folds a later change of the same member into this one.
    pub fn extend_by(&mut self, later: &Change) {
        self.new = later.new;
    }

    /// The effect on the number of members.
    #[inline]
    pub fn growth(&self) -> isize {
        isize::from(self.old.is_nan()) - isize::from(self.new.is_nan())
    }

    /// Whether the old entry, and the new one, exist and lie before `cut`.
    #[inline]
    pub fn precedes(&self, cut: Cut<'_>) -> [bool; 2] {
        [cut.is_after(self.old, &self.member), cut.is_after(self.new, &self.member)]
    }
}

/// A place between entries: just before or just after a score and member.
#[derive(Clone, Copy)]
pub struct Cut<'a> {
    pub score: f64,
    pub member: &'a [u8],
    pub side: Side,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Before,
    /// As `Before`, for an entry known to exist: if no other has its score, no member need be read.
    BeforeExisting,
    After,
}

impl<'a> Cut<'a> {
    #[inline]
    pub fn before(score: f64, member: &'a [u8]) -> Self {
        Cut { score, member, side: Side::Before }
    }

    #[inline]
    pub fn after(score: f64, member: &'a [u8]) -> Self {
        Cut { score, member, side: Side::After }
    }

    #[inline]
    pub fn on(self, side: Side) -> Self {
        Cut { side, ..self }
    }

    /// Whether an entry of the cut's score precedes the cut, given how its member compares with the cut's.
    #[inline]
    pub fn is_after_tie(self, member: Ordering) -> bool {
        member.is_lt() || member.is_eq() && self.side == Side::After
    }

    /// Whether an entry precedes the cut. One with a NaN score does not.
    #[inline]
    pub fn is_after(self, score: f64, member: &Member) -> bool {
        if score == self.score { self.is_after_tie((**member).cmp(self.member)) } else { score < self.score }
    }
}
