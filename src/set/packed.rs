//! The small form: all members in one immutable allocation, in score order.
//!
//! ```text
//! count: u16 | lengths: u8 | tags: u8 | scores: f64 | members, end to end
//! ```
//!
//! Tags are one hash byte for each member. Only sets too long to search
//! directly have them.

use std::hash::Hasher;
use std::ops::Range;

use smallvec::SmallVec;

use super::Meta;
use super::shared_block::SharedBlock;
use crate::Members;
use crate::member::same_bytes;
use crate::order::{Change, Cut, Side, SortKey};

const TAGGED_FROM: usize = 17;

#[derive(Clone)]
pub struct Packed(pub(super) SharedBlock);

#[derive(Clone, Copy, Default)]
pub struct PackedView<'a> {
    lens: &'a [u8],
    tags: &'a [u8],
    scores: &'a [[u8; 8]],
    bytes: &'a [u8],
}

/// A stretch of a set under construction.
enum Part<'a> {
    Kept(PackedView<'a>),
    New(&'a [u8], f64),
}

#[inline]
fn tag(member: &[u8]) -> u8 {
    // No secret is needed: at worst a search compares every member.
    let mut hasher = foldhash::fast::FoldHasher::with_seed(0x9e37_79b9_7f4a_7c15, foldhash::SharedSeed::global_fixed());
    hasher.write(member);
    (hasher.finish() >> 32) as u8
}

#[inline]
fn total(lens: &[u8]) -> usize {
    lens.iter().map(|&len| u32::from(len)).sum::<u32>() as usize
}

impl Packed {
    pub fn empty(meta: Meta) -> Self {
        Packed::assemble(meta, &[])
    }

    /// `entries` are ascending, and within the highest [`super::PackedLimits`].
    pub fn from_sorted<'a>(meta: Meta, entries: impl Iterator<Item = (&'a [u8], f64)>) -> Self {
        let parts: SmallVec<[_; 16]> = entries.map(|(member, score)| Part::New(member, score)).collect();
        Packed::assemble(meta, &parts)
    }

    #[cfg(feature = "rdb")]
    pub fn prefetch(&self) {
        crate::sync::prefetch_bytes(self.0.as_raw(), crate::tuning::TYPICAL_PACKED_BYTES);
    }

    fn assemble(meta: Meta, parts: &[Part<'_>]) -> Self {
        let (count, member_bytes) = parts.iter().fold((0, 0), |(count, bytes), part| match part {
            Part::Kept(run) => (count + run.len(), bytes + run.bytes.len()),
            Part::New(member, _) => (count + 1, bytes + member.len()),
        });
        let tag_count = if count >= TAGGED_FROM { count } else { 0 };
        let sizes = [2, count, tag_count, 8 * count, member_bytes];
        Packed(SharedBlock::new(meta, sizes.iter().sum(), |buffer| Packed::fill(buffer, sizes, parts)))
    }

    #[inline]
    fn fill(mut rest: &mut [u8], sizes @ [_, count, tag_count, ..]: [usize; 5], parts: &[Part<'_>]) {
        let [header, mut lens, mut tags, mut scores, mut bytes] =
            sizes.map(|len| rest.split_off_mut(..len).expect("the buffer has this size"));
        header.copy_from_slice(&(count as u16).to_ne_bytes());

        #[inline]
        fn put(column: &mut &mut [u8], bytes: &[u8]) {
            column.split_off_mut(..bytes.len()).expect("the column has this size").copy_from_slice(bytes);
        }
        for part in parts {
            match part {
                Part::Kept(run) => {
                    put(&mut lens, run.lens);
                    put(&mut scores, run.scores.as_flattened());
                    put(&mut bytes, run.bytes);
                    match (tag_count, run.tags) {
                        (0, _) => {}
                        (_, []) => run.iter().for_each(|(member, _)| put(&mut tags, &[tag(member)])),
                        (_, kept) => put(&mut tags, kept),
                    }
                }
                Part::New(member, score) => {
                    put(&mut lens, &[member.len() as u8]);
                    put(&mut scores, &score.to_ne_bytes());
                    put(&mut bytes, member);
                    if tag_count > 0 {
                        put(&mut tags, &[tag(member)]);
                    }
                }
            }
        }
    }

    #[inline]
    pub fn view(&self) -> PackedView<'_> {
        PackedView::parse(self.0.bytes())
    }

    pub fn with_meta(self, meta: Meta) -> Self {
        Packed(self.0.with_meta(meta))
    }
}

impl<'a> PackedView<'a> {
    #[inline]
    pub(super) fn count_in(data: &[u8]) -> usize {
        u16::from_ne_bytes([data[0], data[1]]).into()
    }

    #[inline]
    pub(super) fn parse(data: &'a [u8]) -> Self {
        let count = Self::count_in(data);
        let (lens, rest) = data[2..].split_at(count);
        let (tags, rest) = rest.split_at(if count >= TAGGED_FROM { count } else { 0 });
        let (scores, bytes) = rest.split_at(8 * count);
        PackedView { lens, tags, scores: scores.as_chunks().0, bytes }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.lens.len()
    }

    pub fn memory_usage(&self) -> usize {
        let header = size_of::<Meta>() + 10;
        header + 9 * self.len() + self.tags.len() + self.bytes.len()
    }

    #[inline]
    pub fn score(&self, rank: usize) -> f64 {
        f64::from_ne_bytes(self.scores[rank])
    }

    #[inline]
    fn member(&self, rank: usize) -> &'a [u8] {
        &self.bytes[total(&self.lens[..rank])..][..self.lens[rank].into()]
    }

    #[inline]
    pub fn slice(&self, ranks: Range<usize>) -> Self {
        let (before, after) = (total(&self.lens[..ranks.start]), total(&self.lens[ranks.end..]));
        PackedView {
            lens: &self.lens[ranks.clone()],
            tags: self.tags.get(ranks.clone()).unwrap_or_default(),
            scores: &self.scores[ranks],
            bytes: &self.bytes[before..self.bytes.len() - after],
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
            end += usize::from(len);
            (end, f64::from_ne_bytes(score))
        });
        list.reserve_with(|| (self.len(), self.bytes.len()));
        list.push_run(self.bytes, entries);
    }

    #[inline]
    pub fn rank(&self, member: &[u8]) -> Option<usize> {
        if self.tags.is_empty() {
            self.iter().position(|(other, _)| same_bytes(other, member))
        } else {
            memchr::memchr_iter(tag(member), self.tags).find(|&rank| same_bytes(self.member(rank), member))
        }
    }

    #[inline]
    pub fn count_before(&self, cut: Cut<'_>) -> usize {
        let key = SortKey::of(cut.score);
        let below = self.scores.partition_point(|&score| SortKey::of(f64::from_ne_bytes(score)) < key);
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

    /// Takes the first `count` entries off the front.
    #[inline]
    fn take(&mut self, count: usize) -> Self {
        let front = |column: &mut &'a [u8], len| column.split_off(..len).unwrap_or_default();
        let lens = front(&mut self.lens, count);
        let scores = self.scores.split_off(..count).unwrap_or_default();
        PackedView { lens, tags: front(&mut self.tags, count), scores, bytes: front(&mut self.bytes, total(lens)) }
    }

    /// The set after `changes` to distinct members, which keep it within the limits.
    pub fn apply(&self, meta: Meta, changes: &[Change]) -> Packed {
        // A rank, and what to insert there or else that the entry there goes.
        let mut edits = SmallVec::<[(usize, Option<(f64, &[u8])>); 4]>::new();
        for change in changes {
            if let Some(score) = change.before() {
                edits.push((self.count_before(Cut::before(score, &change.member).on(Side::BeforeExisting)), None));
            }
            if let Some(score) = change.after() {
                edits.push((self.count_before(Cut::before(score, &change.member)), Some((score, &change.member))));
            }
        }
        edits.sort_unstable_by(|(a_rank, a), (b_rank, b)| {
            let insertions_first = (a_rank, a.is_none()).cmp(&(b_rank, b.is_none()));
            insertions_first.then_with(|| a.partial_cmp(b).expect("scores are not NaN"))
        });

        let mut parts = SmallVec::<[Part<'_>; 5]>::new();
        let mut rest = *self;
        for &(rank, new) in &edits {
            let kept = rank - (self.len() - rest.len());
            if kept > 0 {
                parts.push(Part::Kept(rest.take(kept)));
            }
            match new {
                Some((score, member)) => parts.push(Part::New(member, score)),
                None => _ = rest.take(1),
            }
        }
        if rest.len() > 0 {
            parts.push(Part::Kept(rest));
        }
        Packed::assemble(meta, &parts)
    }
}

#[derive(Clone)]
pub struct PackedIter<'a> {
    entries: std::iter::Zip<std::slice::Iter<'a, u8>, std::slice::Iter<'a, [u8; 8]>>,
    bytes: &'a [u8],
}

impl<'a> Iterator for PackedIter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (&len, &score) = self.entries.next()?;
        Some((self.bytes.split_off(..len.into())?, f64::from_ne_bytes(score)))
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
        Some((self.bytes.split_off(self.bytes.len() - usize::from(len)..)?, f64::from_ne_bytes(score)))
    }
}
