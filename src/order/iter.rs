//! Iteration over a range of ranks, a leaf at a time.

use std::iter::Zip;
use std::ops::Range;
use std::slice;

use super::Tree;
use super::entries::Entries;
use super::entry::SortKey;
use crate::Member;

/// Neighbouring entries of one leaf.
type Stretch<'a> = (&'a [Member], &'a [SortKey]);
type LeafIter<'a> = Zip<slice::Iter<'a, Member>, slice::Iter<'a, SortKey>>;

#[derive(Clone)]
pub struct Iter<'a> {
    tree: &'a Tree,
    front: LeafIter<'a>,
    /// The ranks between `front` and `back`.
    ranks: Range<usize>,
    back: LeafIter<'a>,
}

#[inline]
fn part_of(leaf: &Entries, range: Range<usize>) -> Stretch<'_> {
    (&leaf.members()[range.clone()], &leaf.scores()[range])
}

#[inline]
fn zip<'a>((members, scores): Stretch<'a>) -> LeafIter<'a> {
    members.iter().zip(scores)
}

// Each takes from `ranks`, which are not empty, as many as lie in one leaf.
impl Tree {
    #[inline]
    pub fn take_front(&self, ranks: &mut Range<usize>) -> Stretch<'_> {
        let (leaf, index) = self.locate(ranks.start);
        let entries = part_of(leaf, index..leaf.len().min(index + ranks.len()));
        ranks.start += entries.0.len();
        entries
    }

    #[inline]
    pub fn take_back(&self, ranks: &mut Range<usize>) -> Stretch<'_> {
        let (leaf, index) = self.locate(ranks.end - 1);
        let entries = part_of(leaf, (index + 1).saturating_sub(ranks.len())..index + 1);
        ranks.end -= entries.0.len();
        entries
    }
}

impl Tree {
    #[inline]
    pub fn iter(&self, ranks: Range<usize>) -> Iter<'_> {
        Iter { tree: self, front: [].iter().zip(&[]), ranks, back: [].iter().zip(&[]) }
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a Member, f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.front.len() == 0 && !self.ranks.is_empty() {
            self.front = zip(self.tree.take_front(&mut self.ranks));
        }
        self.front.next().or_else(|| self.back.next()).map(|(member, &score)| (member, score.score()))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.front.len() + self.ranks.len() + self.back.len();
        (len, Some(len))
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.back.len() == 0 && !self.ranks.is_empty() {
            self.back = zip(self.tree.take_back(&mut self.ranks));
        }
        self.back.next_back().or_else(|| self.front.next_back()).map(|(member, &score)| (member, score.score()))
    }
}

impl ExactSizeIterator for Iter<'_> {}
