//! Iteration over a range of ranks, a leaf at a time.

use std::iter::Zip;
use std::ops::Range;
use std::slice;

use super::Tree;
use super::entry::SortKey;
use super::keys::Keys;
use crate::Member;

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
fn part_of(leaf: &Keys, range: Range<usize>) -> LeafIter<'_> {
    leaf.members()[range.clone()].iter().zip(&leaf.scores()[range])
}

impl<'a> Iter<'a> {
    #[inline]
    pub(super) fn new(tree: &'a Tree, ranks: Range<usize>) -> Self {
        Iter { tree, front: [].iter().zip(&[]), ranks, back: [].iter().zip(&[]) }
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a Member, f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.front.len() == 0 && !self.ranks.is_empty() {
            let (leaf, index) = self.tree.locate(self.ranks.start);
            self.front = part_of(leaf, index..leaf.len().min(index + self.ranks.len()));
            self.ranks.start += self.front.len();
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
            let (leaf, index) = self.tree.locate(self.ranks.end - 1);
            self.back = part_of(leaf, (index + 1).saturating_sub(self.ranks.len())..index + 1);
            self.ranks.end -= self.back.len();
        }
        self.back.next_back().or_else(|| self.front.next_back()).map(|(member, &score)| (member, score.score()))
    }
}

impl ExactSizeIterator for Iter<'_> {}
