//! Ways to select members in order, and how each comes down to a range of ranks.

use std::ops::{Bound, Range, RangeBounds};

use crate::error::check_score;
use crate::order::Cut;
use crate::set::{Direction, Ordered, SetSnapshot};
use crate::{Members, Result};

/// The members from one rank to another, both included. Negative ranks count from the end: -1 is the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RankRange {
    start: isize,
    stop: isize,
}

impl RankRange {
    /// Ranks beyond either end are clamped. In a reversed [`Query`], rank 0 is the highest score.
    pub const fn new(start: isize, stop: isize) -> Self {
        RankRange { start, stop }
    }

    #[inline]
    fn ranks(self, len: usize, direction: Direction) -> Range<usize> {
        let start = if self.start < 0 { len.saturating_add_signed(self.start) } else { len.min(self.start as usize) };
        let end =
            if self.stop < 0 { len.saturating_add_signed(self.stop + 1) } else { len.min(self.stop as usize + 1) };
        match direction {
            Direction::Ascending => start..end,
            Direction::Descending => len - end..len - start,
        }
    }
}

/// The members whose scores lie between two bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScoreRange {
    min: Bound<f64>,
    max: Bound<f64>,
}

impl ScoreRange {
    /// Every score.
    pub const ALL: ScoreRange = ScoreRange { min: Bound::Unbounded, max: Bound::Unbounded };

    /// From `1.0..2.0`, `..=5.0`, or a pair of [`Bound`]s. The lower bound comes
    /// first even in a reversed [`Query`]. Fails if a bound is NaN.
    pub fn new(range: impl RangeBounds<f64>) -> Result<Self> {
        let checked = |bound: Bound<&f64>| match bound {
            Bound::Included(&score) => check_score(score).map(Bound::Included),
            Bound::Excluded(&score) => check_score(score).map(Bound::Excluded),
            Bound::Unbounded => Ok(Bound::Unbounded),
        };
        Ok(ScoreRange { min: checked(range.start_bound())?, max: checked(range.end_bound())? })
    }

    fn ranks(self, set: &Ordered<'_>) -> Range<usize> {
        let below = |score| set.count_before(Cut::before(score, &[]));
        let start = match self.min {
            Bound::Included(score) => below(score),
            Bound::Excluded(score) => set.count_up_to(score),
            Bound::Unbounded => 0,
        };
        let end = match self.max {
            Bound::Included(score) => set.count_up_to(score),
            Bound::Excluded(score) => below(score),
            Bound::Unbounded => set.len(),
        };
        start..end
    }
}

/// One end of a [`LexRange`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LexBound<'a> {
    /// Below every member (`-`).
    Lowest,
    /// Above every member (`+`).
    Highest,
    /// These bytes, included (`[`).
    Included(&'a [u8]),
    /// These bytes, excluded (`(`).
    Excluded(&'a [u8]),
}

/// The members between two byte strings, in a set whose members rise with their scores, as they do when all
/// scores are equal. Where scores differ, finding a bound takes O(log² n) instead of O(log n).
///
/// In any other set, which Redis leaves unspecified, it covers the ranks between the two that a binary search
/// finds for its bounds. These depend only on the set's members and scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LexRange<'a> {
    min: LexBound<'a>,
    max: LexBound<'a>,
}

impl<'a> LexRange<'a> {
    /// Every member.
    pub const ALL: LexRange<'static> = LexRange::new(LexBound::Lowest, LexBound::Highest);

    /// The lower bound comes first even in a reversed [`Query`].
    pub const fn new(min: LexBound<'a>, max: LexBound<'a>) -> Self {
        LexRange { min, max }
    }

    fn ranks(self, set: &Ordered<'_>) -> Range<usize> {
        let Some(last) = set.len().checked_sub(1) else { return 0..0 };
        let (score, highest) = (set.get(0).1, set.get(last).1);
        let rank = |bound, is_max| {
            let cut = match (bound, is_max) {
                (LexBound::Lowest, _) => return 0,
                (LexBound::Highest, _) => return set.len(),
                (LexBound::Included(member), false) | (LexBound::Excluded(member), true) => Cut::before(score, member),
                (LexBound::Included(member), true) | (LexBound::Excluded(member), false) => Cut::after(score, member),
            };
            // With equal scores, one descent finds what the search would.
            if score == highest { set.count_before(cut) } else { search_by_member(set, cut) }
        };
        rank(self.min, false)..rank(self.max, true)
    }
}

/// Where a binary search over ranks puts `cut`, with scores ignored.
fn search_by_member(set: &Ordered<'_>, cut: Cut<'_>) -> usize {
    let (mut low, mut high) = (0, set.len());
    while low < high {
        let middle = low.midpoint(high);
        if cut.is_after_tie(set.get(middle).0.cmp(cut.member)) { low = middle + 1 } else { high = middle }
    }
    low
}

/// Neighbouring members, chosen in one of three ways. Each range converts into it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interval<'a> {
    /// By rank.
    Rank(RankRange),
    /// By score.
    Score(ScoreRange),
    /// By bytes.
    Lex(LexRange<'a>),
}

impl From<RankRange> for Interval<'_> {
    fn from(range: RankRange) -> Self {
        Interval::Rank(range)
    }
}

impl From<ScoreRange> for Interval<'_> {
    fn from(range: ScoreRange) -> Self {
        Interval::Score(range)
    }
}

impl<'a> From<LexRange<'a>> for Interval<'a> {
    fn from(range: LexRange<'a>) -> Self {
        Interval::Lex(range)
    }
}

/// An [`Interval`], a direction, and optionally one page of it. Every interval converts into one.
///
/// Whatever order the methods are called in, the query takes the interval in
/// its direction, drops all up to [`after`](Self::after), skips the
/// [`offset`](Self::offset) and stops at the [`limit`](Self::limit).
///
/// ```
/// use zstore::{Query, ScoreRange, Store};
///
/// let store = Store::new();
/// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0), ("Cy", 5.0)])?;
///
/// let from_the_top = Query::new(ScoreRange::ALL).rev().limit(2);
/// let first = store.zrange_by("board", from_the_top);
/// store.zadd("board", "Dee", 9.0)?; // would shift an offset
/// let (member, score) = first.last().unwrap();
/// let second = store.zrange_by("board", from_the_top.after(score, member)?);
/// assert_eq!(second.to_vec(), [(b"Ann".to_vec(), 3.0)]);
/// # Ok::<(), zstore::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Query<'a> {
    interval: Interval<'a>,
    pub(super) direction: Direction,
    after: Option<(f64, &'a [u8])>,
    offset: usize,
    limit: usize,
}

impl<'a, I: Into<Interval<'a>>> From<I> for Query<'a> {
    #[inline]
    fn from(interval: I) -> Self {
        Query::new(interval)
    }
}

impl<'a> Query<'a> {
    /// All of `interval`, from the lowest score up.
    #[inline]
    pub fn new(interval: impl Into<Interval<'a>>) -> Self {
        Query { interval: interval.into(), direction: Direction::Ascending, after: None, offset: 0, limit: usize::MAX }
    }

    /// Goes from the highest score down (`REV`).
    #[inline]
    pub fn rev(self) -> Self {
        Query { direction: Direction::Descending, ..self }
    }

    /// Skips `offset` members, at no cost (`LIMIT`).
    #[inline]
    pub fn offset(self, offset: usize) -> Self {
        Query { offset, ..self }
    }

    /// Returns at most `limit` members (`LIMIT`).
    #[inline]
    pub fn limit(self, limit: usize) -> Self {
        Query { limit, ..self }
    }

    /// Continues after this score and member, which need not be in the set any more.
    ///
    /// Paging this way, a member that did not change is neither skipped nor
    /// repeated, whatever happens around it. Fails if `score` is NaN.
    pub fn after(self, score: f64, member: &'a [u8]) -> Result<Self> {
        Ok(Query { after: Some((check_score(score)?, member)), ..self })
    }

    /// The selected ranks, counted from the lowest score.
    #[inline]
    pub(super) fn ranks(&self, set: &Ordered<'_>) -> Range<usize> {
        let Range { mut start, mut end } = match self.interval {
            Interval::Rank(range) => range.ranks(set.len(), self.direction),
            Interval::Score(range) => range.ranks(set),
            Interval::Lex(range) => range.ranks(set),
        };
        match (self.after, self.direction) {
            (Some((score, member)), Direction::Ascending) => {
                start = start.max(set.count_before(Cut::after(score, member)))
            }
            (Some((score, member)), Direction::Descending) => {
                end = end.min(set.count_before(Cut::before(score, member)))
            }
            (None, _) => {}
        }
        let len = end.saturating_sub(start).saturating_sub(self.offset).min(self.limit);
        match self.direction {
            _ if len == 0 => 0..0,
            Direction::Ascending => start + self.offset..start + self.offset + len,
            Direction::Descending => end - self.offset - len..end - self.offset,
        }
    }

    /// The selected members, unless there are more than `most`.
    #[inline]
    pub(super) fn list(&self, set: &Ordered<'_>, most: usize) -> Option<Members> {
        let ranks = self.ranks(set);
        (ranks.len() <= most).then(|| self.list_ranks(set, ranks))
    }

    #[inline]
    pub(super) fn list_ranks(&self, set: &Ordered<'_>, ranks: Range<usize>) -> Members {
        let mut members = Members::new();
        set.list(ranks, self.direction, &mut members);
        members
    }

    pub(super) fn list_all(&self, set: &SetSnapshot) -> Members {
        self.list(&set.ordered(), usize::MAX).expect("there is no limit")
    }
}
