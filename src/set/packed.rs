//! The small form: all members in one immutable allocation, in score order.
//!
//! ```text
//! count and encoding: u16 | lengths: u16 | tags: u8 | scores: f64 | members, end to end
//! ```
//!
//! Tags are one hash byte for each member. Only sets too long to search
//! directly have them.

use std::hash::Hasher;
use std::ops::Range;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::meta::{Encoding, Meta};
use super::shared_block::SharedBlock;
use crate::Members;
use crate::member::same_bytes;
use crate::order::{Change, Cut, Side};

const TAGGED_FROM: usize = 17;
/// Set in the count of a set that has a member beyond the limits, and so counts as indexed.
const BEYOND_LIMITS: u16 = 1 << 15;

type Len = [u8; 2];

#[inline(always)]
fn read_len(len: Len) -> usize {
    u16::from_ne_bytes(len).into()
}

#[inline(always)]
fn len_of(member: &[u8]) -> Len {
    (member.len() as u16).to_ne_bytes()
}

#[derive(Clone)]
pub struct Packed(pub(super) SharedBlock);

#[derive(Clone, Copy, Default)]
pub struct PackedView<'a> {
    is_beyond_limits: bool,
    lens: &'a [Len],
    tags: &'a [u8],
    scores: &'a [[u8; 8]],
    bytes: &'a [u8],
}

/// What a write does at one rank: insert an entry before it, or else remove the entry there.
#[derive(Clone, Copy)]
struct Edit<'a> {
    rank: usize,
    inserted: Option<(f64, &'a [u8])>,
}

/// The part of a column that is still to be written.
struct Column<'a>(&'a mut [u8]);

impl Column<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.0.split_off_mut(..bytes.len()).expect("the column has this size").copy_from_slice(bytes);
    }

    /// Writes `source` with `edits` made. `offset` tells where a rank starts there, and is asked in ascending order.
    #[inline(always)]
    fn splice(
        mut self,
        source: &[u8],
        edits: &[Edit<'_>],
        mut offset: impl FnMut(usize) -> usize,
        insert: impl Fn(&mut Self, f64, &[u8]),
    ) {
        let mut done = 0;
        for edit in edits {
            let kept = &source[done..offset(edit.rank)];
            self.put(kept);
            done += kept.len();
            match edit.inserted {
                Some((score, member)) => insert(&mut self, score, member),
                None => done = offset(edit.rank + 1),
            }
        }
        self.put(&source[done..]);
    }
}

#[inline]
fn tag(member: &[u8]) -> u8 {
    // No secret is needed: at worst a search compares every member.
    let mut hasher = foldhash::fast::FoldHasher::with_seed(0x9e37_79b9_7f4a_7c15, foldhash::SharedSeed::global_fixed());
    hasher.write(member);
    (hasher.finish() >> 32) as u8
}

#[inline]
fn tag_count(count: usize) -> usize {
    if count >= TAGGED_FROM { count } else { 0 }
}

#[inline]
fn total(lens: &[Len]) -> usize {
    lens.iter().map(|&len| read_len(len) as u32).sum::<u32>() as usize
}

impl Packed {
    pub fn empty(meta: Meta) -> Self {
        Packed::build(meta, Encoding::Packed, 0, 0, |_| ())
    }

    /// `entries` are ascending, at most 4096, and each shorter than 64 KiB.
    pub fn from_sorted<'a>(
        meta: Meta,
        encoding: Encoding,
        entries: impl ExactSizeIterator<Item = (&'a [u8], f64)> + Clone,
    ) -> Self {
        let member_bytes = entries.clone().map(|(member, _)| member.len()).sum();
        Packed::build(meta, encoding, entries.len(), member_bytes, |[mut lens, mut tags, mut scores, mut bytes]| {
            for (member, score) in entries {
                lens.put(&len_of(member));
                if !tags.0.is_empty() {
                    tags.put(&[tag(member)]);
                }
                scores.put(&score.to_ne_bytes());
                bytes.put(member);
            }
        })
    }

    /// `fill` writes the lengths, tags, scores and members.
    #[inline(always)]
    fn build(
        meta: Meta,
        encoding: Encoding,
        count: usize,
        member_bytes: usize,
        fill: impl FnOnce([Column<'_>; 4]),
    ) -> Self {
        Packed(SharedBlock::new(meta, 2 + 10 * count + tag_count(count) + member_bytes, |buffer| {
            let (header, rest) = buffer.split_at_mut(2);
            let (lens, rest) = rest.split_at_mut(2 * count);
            let (tags, rest) = rest.split_at_mut(tag_count(count));
            let (scores, bytes) = rest.split_at_mut(8 * count);
            let flag = if encoding == Encoding::Packed { 0 } else { BEYOND_LIMITS };
            header.copy_from_slice(&(count as u16 | flag).to_ne_bytes());
            fill([Column(lens), Column(tags), Column(scores), Column(bytes)]);
        }))
    }

    #[inline]
    pub fn view(&self) -> PackedView<'_> {
        PackedView::parse(self.0.bytes())
    }

    #[inline]
    pub fn len(&self) -> usize {
        PackedView::count_in(self.0.bytes())
    }

    #[inline]
    pub fn with_meta(self, meta: Meta) -> Self {
        Packed(self.0.with_meta(meta))
    }
}

impl<'a> PackedView<'a> {
    #[inline]
    pub(super) fn count_in(data: &[u8]) -> usize {
        (u16::from_ne_bytes([data[0], data[1]]) & !BEYOND_LIMITS).into()
    }

    #[inline]
    pub(super) fn parse(data: &'a [u8]) -> Self {
        let count = Self::count_in(data);
        let (lens, rest) = data[2..].split_at(2 * count);
        let (tags, rest) = rest.split_at(tag_count(count));
        let (scores, bytes) = rest.split_at(8 * count);
        let is_beyond_limits = u16::from_ne_bytes([data[0], data[1]]) & BEYOND_LIMITS != 0;
        PackedView { is_beyond_limits, lens: lens.as_chunks().0, tags, scores: scores.as_chunks().0, bytes }
    }

    #[inline]
    pub fn encoding(&self) -> Encoding {
        if self.is_beyond_limits { Encoding::Indexed } else { Encoding::Packed }
    }

    pub fn member_bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.lens.len()
    }

    pub fn memory_usage(&self) -> usize {
        let header = size_of::<Meta>() + 10;
        header + 10 * self.len() + self.tags.len() + self.bytes.len()
    }

    #[inline]
    pub fn score(&self, rank: usize) -> f64 {
        f64::from_ne_bytes(self.scores[rank])
    }

    #[inline]
    pub fn member(&self, rank: usize) -> &'a [u8] {
        &self.bytes[total(&self.lens[..rank])..][..read_len(self.lens[rank])]
    }

    #[inline]
    pub fn slice(&self, ranks: Range<usize>) -> Self {
        let (before, after) = (total(&self.lens[..ranks.start]), total(&self.lens[ranks.end..]));
        PackedView {
            lens: &self.lens[ranks.clone()],
            tags: self.tags.get(ranks.clone()).unwrap_or_default(),
            scores: &self.scores[ranks],
            bytes: &self.bytes[before..self.bytes.len() - after],
            ..*self
        }
    }

    #[inline]
    pub fn iter(&self) -> PackedIter<'a> {
        PackedIter { entries: self.lens.iter().zip(self.scores), bytes: self.bytes }
    }

    #[inline]
    pub fn append_to(&self, list: &mut Members) {
        let mut end = 0;
        let entries = self.lens.iter().zip(self.scores).map(|(&len, &score)| {
            end += read_len(len);
            (end, f64::from_ne_bytes(score))
        });
        list.reserve_with(|| (self.len(), self.bytes.len()));
        list.push_run(self.bytes, entries);
    }

    #[inline]
    pub fn rank(&self, member: &[u8]) -> Option<usize> {
        if self.tags.is_empty() {
            let mut rest = self.bytes;
            self.lens
                .iter()
                .position(|&len| rest.split_off(..read_len(len)).is_some_and(|other| same_bytes(other, member)))
        } else {
            memchr::memchr_iter(tag(member), self.tags).find(|&rank| same_bytes(self.member(rank), member))
        }
    }

    #[inline]
    pub fn count_before(&self, cut: Cut<'_>) -> usize {
        let below = self.scores.partition_point(|&score| f64::from_ne_bytes(score) < cut.score);
        let rival = self.scores.get(below + usize::from(cut.side == Side::BeforeExisting));
        if rival == Some(&cut.score.to_ne_bytes()) { self.break_tie(below, cut) } else { below }
    }

    fn break_tie(&self, mut low: usize, cut: Cut<'_>) -> usize {
        let mut high = low + self.scores[low..].partition_point(|&score| score == cut.score.to_ne_bytes());
        while low < high {
            let middle = low.midpoint(high);
            if cut.is_after_tie(self.member(middle).cmp(cut.member)) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The set after `changes` to distinct members, which keep it within the limits.
    pub fn apply(&self, meta: Meta, encoding: Encoding, changes: &[Change]) -> Packed {
        let mut edits = SmallVec::<[Edit<'_>; 4]>::new();
        let (mut count, mut member_bytes) = (self.len(), self.bytes.len());
        for change in changes {
            let member = &*change.member;
            if let Some(score) = change.before() {
                let rank = self.count_before(Cut::before(score, member).on(Side::BeforeExisting));
                edits.push(Edit { rank, inserted: None });
                (count, member_bytes) = (count - 1, member_bytes - member.len());
            }
            if let Some(score) = change.after() {
                let rank = self.count_before(Cut::before(score, member));
                edits.push(Edit { rank, inserted: Some((score, member)) });
                (count, member_bytes) = (count + 1, member_bytes + member.len());
            }
        }
        let edits = &mut edits[..];
        edits.sort_unstable_by(|a, b| {
            let insertions_first = |edit: &Edit<'_>| 2 * edit.rank + usize::from(edit.inserted.is_none());
            let by_entry = || a.inserted.partial_cmp(&b.inserted).expect("scores are not NaN");
            insertions_first(a).cmp(&insertions_first(b)).then_with(by_entry)
        });

        Packed::build(meta, encoding, count, member_bytes, |[lens, tags, scores, bytes]| {
            lens.splice(self.lens.as_flattened(), edits, |rank| 2 * rank, |lens, _, member| lens.put(&len_of(member)));
            if !tags.0.is_empty() {
                self.splice_tags(tags, edits);
            }
            let insert_score = |scores: &mut Column<'_>, score: f64, _: &[u8]| scores.put(&score.to_ne_bytes());
            scores.splice(self.scores.as_flattened(), edits, |rank| 8 * rank, insert_score);
            let (mut summed, mut sum) = (0, 0);
            let offset = |rank| {
                sum += total(&self.lens[std::mem::replace(&mut summed, rank)..rank]);
                sum
            };
            bytes.splice(self.bytes, edits, offset, |bytes, _, member| bytes.put(member));
        })
    }

    fn splice_tags(&self, tags: Column<'_>, edits: &[Edit<'_>]) {
        let mut computed = ArrayVec::<u8, TAGGED_FROM>::new();
        if self.tags.is_empty() {
            computed.extend(self.iter().map(|(member, _)| tag(member)));
        }
        let source = if self.tags.is_empty() { &computed } else { self.tags };
        tags.splice(source, edits, |rank| rank, |tags, _, member| tags.put(&[tag(member)]));
    }
}

#[derive(Clone)]
pub struct PackedIter<'a> {
    entries: std::iter::Zip<std::slice::Iter<'a, Len>, std::slice::Iter<'a, [u8; 8]>>,
    bytes: &'a [u8],
}

impl<'a> Iterator for PackedIter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (&len, &score) = self.entries.next()?;
        Some((self.bytes.split_off(..read_len(len))?, f64::from_ne_bytes(score)))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.entries.size_hint()
    }
}

impl DoubleEndedIterator for PackedIter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let (&len, &score) = self.entries.next_back()?;
        Some((self.bytes.split_off(self.bytes.len() - read_len(len)..)?, f64::from_ne_bytes(score)))
    }
}
