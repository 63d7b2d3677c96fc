//! The types of a scan: cursors, options, position ranges and pages.

use std::fmt;
use std::iter::Map;
use std::ops::{Deref, RangeInclusive};

use crate::position::Position;
use crate::set::Filter;
use crate::{Member, Members, MembersIntoIter, MembersIter, Pattern};

/// Cursors stay below 2^53, because JavaScript clients round larger integers.
const CURSOR_BITS: u32 = 53;
const CURSOR_LIMIT: u64 = 1 << CURSOR_BITS;

/// Where a scan goes on: an integer below 2^53 that rises with each page.
///
/// It holds no lock or stored state, so any number can be open, abandoned, or
/// resumed on another thread. It belongs to one running store. Any `u64`
/// converts to a cursor; 2^53 or more gives an empty last page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cursor(u64);

impl Cursor {
    /// The cursor of a new scan: 0.
    pub const START: Cursor = Cursor(0);

    #[inline]
    pub(super) fn at(position: Position) -> Self {
        Cursor(position.word() >> (64 - CURSOR_BITS))
    }
}

impl From<u64> for Cursor {
    #[inline]
    fn from(value: u64) -> Self {
        Cursor(value)
    }
}

impl From<Cursor> for u64 {
    #[inline]
    fn from(cursor: Cursor) -> Self {
        cursor.0
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A share of the members of any set, for scanning one set with many cursors.
///
/// Which share a member falls in is fixed for the life of the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PositionRange {
    start: u64,
    end: u64,
}

impl PositionRange {
    /// Every member.
    pub const ALL: PositionRange = PositionRange { start: 0, end: CURSOR_LIMIT };

    /// Divides the range into `parts` of about equal size that do not overlap. 0 means 1.
    pub fn split(self, parts: usize) -> impl ExactSizeIterator<Item = PositionRange> + Clone {
        let parts = parts.max(1);
        let border =
            move |part: usize| self.start + (u128::from(self.end - self.start) * part as u128 / parts as u128) as u64;
        (0..parts).map(move |part| PositionRange { start: border(part), end: border(part + 1) })
    }

    /// What is left of the range at `cursor`.
    #[inline]
    pub(super) fn left_at(self, cursor: Cursor) -> Option<RangeInclusive<Position>> {
        let start = Some(self.start.max(cursor.0)).filter(|&start| start < self.end)?;
        let first = Position::at_or_after(start << (64 - CURSOR_BITS))?;
        let last = Position::containing((self.end - 1) << (64 - CURSOR_BITS));
        (first <= last).then_some(first..=last)
    }
}

/// COUNT and MATCH.
#[derive(Clone, Debug)]
#[must_use]
pub struct ScanOptions {
    pub(super) count: usize,
    pub(super) filter: Option<Box<Filter>>,
}

impl ScanOptions {
    /// Ten members a page, all returned.
    pub fn new() -> Self {
        ScanOptions { count: 10, filter: None }
    }

    /// How many members a call examines. 0 means 1.
    pub fn count(self, count: usize) -> Self {
        ScanOptions { count: count.max(1), ..self }
    }

    /// Of the members examined, returns only those that match a glob [`Pattern`].
    pub fn pattern(self, pattern: impl AsRef<[u8]>) -> Self {
        ScanOptions { filter: Filter::new(Pattern::new(pattern)).map(Box::new), ..self }
    }
}

impl Default for ScanOptions {
    fn default() -> Self {
        ScanOptions::new()
    }
}

/// One page of a ZSCAN: its [`Members`], and where to go on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub(super) members: Members,
    pub(super) next: Option<Cursor>,
}

impl Page {
    /// The cursor for the next call, or `None` if the scan is complete. An empty page may have one.
    #[inline]
    pub fn next_cursor(&self) -> Option<Cursor> {
        self.next
    }

    /// The members without the cursor.
    pub fn into_members(self) -> Members {
        self.members
    }
}

impl Deref for Page {
    type Target = Members;

    #[inline]
    fn deref(&self) -> &Members {
        &self.members
    }
}

impl IntoIterator for Page {
    type Item = (Member, f64);
    type IntoIter = MembersIntoIter;

    fn into_iter(self) -> MembersIntoIter {
        self.members.into_iter()
    }
}

impl<'a> IntoIterator for &'a Page {
    type Item = (&'a [u8], f64);
    type IntoIter = MembersIter<'a>;

    fn into_iter(self) -> MembersIter<'a> {
        self.iter()
    }
}

/// The cursor stays as it is.
impl<M: AsRef<[u8]>> Extend<(M, f64)> for Page {
    fn extend<I: IntoIterator<Item = (M, f64)>>(&mut self, pairs: I) {
        self.members.extend(pairs);
    }
}

/// One page of a SCAN over keys.
#[derive(Clone, Default, PartialEq)]
pub struct KeyPage(pub(super) Page);

impl KeyPage {
    /// The keys.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + DoubleEndedIterator + Clone {
        self.into_iter()
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The cursor for the next call, or `None` if the scan is complete. An empty page may have one.
    pub fn next_cursor(&self) -> Option<Cursor> {
        self.0.next
    }
}

impl IntoIterator for KeyPage {
    type Item = Member;
    type IntoIter = Map<MembersIntoIter, fn((Member, f64)) -> Member>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter().map(|(key, _)| key)
    }
}

impl<'a> IntoIterator for &'a KeyPage {
    type Item = &'a [u8];
    type IntoIter = Map<MembersIter<'a>, fn((&'a [u8], f64)) -> &'a [u8]>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter().map(|(key, _)| key)
    }
}

/// The cursor stays as it is.
impl<K: AsRef<[u8]>> Extend<K> for KeyPage {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        self.0.extend(keys.into_iter().map(|key| (key, 0.0)));
    }
}

impl fmt::Debug for KeyPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.iter().map(Member::from).collect();
        f.debug_struct("KeyPage").field("keys", &keys).field("next", &self.0.next).finish()
    }
}
