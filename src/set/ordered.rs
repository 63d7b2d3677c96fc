//! Reads by rank and score, from either form.
//!
//! A live tree lacks its set's latest changes. Rather than wait for them to be
//! applied, a read corrects its answer for those few.

use std::ops::Range;

use super::indexed::Commit;
use super::packed::PackedView;
use crate::order::{Change, Cut, Side, Tree};
use crate::{Member, Members};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

/// A set's members in order, at one instant.
pub enum Ordered<'a> {
    Packed(PackedView<'a>),
    Tree(&'a Tree, Pending<'a>),
}

/// A member's place in its set.
#[derive(Clone, Copy)]
pub struct Rank {
    pub(super) rank: usize,
    pub(super) score: f64,
    pub(super) len: usize,
}

impl Rank {
    #[inline]
    pub(super) fn of(ordered: &Ordered<'_>, member: &[u8], score: f64) -> Self {
        let rank = ordered.count_before(Cut::before(score, member).on(Side::BeforeExisting));
        Rank { rank, score, len: ordered.len() }
    }

    #[inline]
    pub fn ascending(self) -> (usize, f64) {
        (self.rank, self.score)
    }

    #[inline]
    pub fn descending(self) -> (usize, f64) {
        // A view that is not intact may hold nonsense, which its caller discards.
        (self.len.saturating_sub(self.rank + 1), self.score)
    }
}

/// The changes that a tree lacks.
#[derive(Clone, Copy)]
pub struct Pending<'a> {
    /// Those after the first commit, up to the second.
    pub(super) committed: Option<(&'a Commit, &'a Commit)>,
    /// Then those of a transaction.
    pub(super) staged: &'a [Change],
    /// The number of members once all are applied.
    pub(super) len: usize,
}

impl<'a> Pending<'a> {
    #[inline]
    fn for_each(self, mut visit: impl FnMut(&'a Change)) {
        if let Some((applied, last)) = self.committed {
            applied.later(Some(last)).for_each(|changes| changes.iter().for_each(&mut visit));
        }
        self.staged.iter().for_each(visit);
    }

    /// At least the number of changes.
    #[inline]
    fn most(self) -> usize {
        let committed = self.committed.map_or(0, |(applied, last)| last.number - applied.number);
        committed as usize + self.staged.len()
    }
}

/// Where the entries of some ranks are found.
enum Window<'a> {
    /// No pending change falls among them: they have these ranks in the tree.
    InTree(Range<usize>),
    Merged(Vec<(&'a Member, f64)>),
}

impl<'a> Ordered<'a> {
    pub(super) fn of_tree(tree: &'a Tree) -> Self {
        Ordered::Tree(tree, Pending { committed: None, staged: &[], len: tree.len() })
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Ordered::Packed(packed) => packed.len(),
            Ordered::Tree(_, pending) => pending.len,
        }
    }

    #[inline]
    pub fn count_before(&self, mut cut: Cut<'_>) -> usize {
        match *self {
            Ordered::Packed(packed) => packed.count_before(cut),
            Ordered::Tree(tree, pending) => {
                let mut correction = 0;
                pending.for_each(|change| {
                    let [old, new] = change.precedes(cut);
                    correction += isize::from(new) - isize::from(old);
                    if cut.side == Side::BeforeExisting && change.after() == Some(cut.score) {
                        // The entry may not have reached the tree.
                        cut.side = Side::Before;
                    }
                });
                tree.count_before(cut).saturating_add_signed(correction)
            }
        }
    }

    /// The number of members whose score is at most `score`.
    #[inline]
    pub fn count_up_to(&self, score: f64) -> usize {
        if score == f64::INFINITY { self.len() } else { self.count_before(Cut::before(score.next_up() + 0.0, &[])) }
    }

    /// The member and score of `rank`, which lies within the set.
    pub fn get(&self, rank: usize) -> (&'a [u8], f64) {
        let (member, score) = match *self {
            Ordered::Packed(packed) => return (packed.member(rank), packed.score(rank)),
            Ordered::Tree(tree, pending) => match window(tree, pending, rank..rank + 1) {
                Window::InTree(ranks) => tree.get(ranks.start),
                Window::Merged(entries) => entries[0],
            },
        };
        (member, score)
    }

    /// Appends the members of `ranks`, which lie within the set.
    #[inline]
    pub fn list(&self, ranks: Range<usize>, direction: Direction, list: &mut Members) {
        if ranks.is_empty() {
            return;
        }
        if let (Ordered::Packed(packed), Direction::Ascending) = (self, direction) {
            return packed.slice(ranks).append_to(list);
        }
        list.reserve_with(|| (ranks.len(), 16 * ranks.len()));
        match *self {
            Ordered::Packed(packed) => {
                packed.slice(ranks).iter().rev().for_each(|(member, score)| list.push(member, score))
            }
            Ordered::Tree(tree, pending) => match window(tree, pending, ranks) {
                Window::InTree(ranks) => append_from_tree(tree, ranks, direction, list),
                Window::Merged(entries) => append(entries.len(), |index| entries[index], direction, list),
            },
        }
    }
}

#[inline(always)]
fn append<'a>(count: usize, entry: impl Fn(usize) -> (&'a Member, f64), direction: Direction, list: &mut Members) {
    match direction {
        Direction::Ascending => list.push_members(count, entry),
        Direction::Descending => list.push_members(count, |index| entry(count - 1 - index)),
    }
}

#[inline]
fn append_from_tree(tree: &Tree, mut ranks: Range<usize>, direction: Direction, list: &mut Members) {
    while !ranks.is_empty() {
        let (members, scores) = match direction {
            Direction::Ascending => tree.take_front(&mut ranks),
            Direction::Descending => tree.take_back(&mut ranks),
        };
        append(members.len(), |index| (&members[index], scores[index].score()), direction, list);
    }
}

#[inline]
fn window<'a>(tree: &'a Tree, pending: Pending<'a>, ranks: Range<usize>) -> Window<'a> {
    if pending.most() == 0 { Window::InTree(ranks) } else { corrected_window(tree, pending, ranks) }
}

/// How the pending changes fall around some of the tree's ranks.
struct Survey<'a> {
    growth_below: isize,
    /// Each entry that a change adds (1) or removes (-1) among those ranks.
    inside: Vec<(&'a Member, f64, isize)>,
}

impl<'a> Survey<'a> {
    #[inline]
    fn of(tree: &'a Tree, pending: Pending<'a>, around: Range<usize>) -> Self {
        let cut_at = |rank| {
            let (member, score) = tree.get(rank);
            Cut::before(score, member)
        };
        let low = (around.start > 0).then(|| cut_at(around.start));
        let high = (around.end < tree.len()).then(|| cut_at(around.end));
        let mut survey = Survey { growth_below: 0, inside: Vec::new() };
        pending.for_each(|change| {
            let below = low.map_or([false; 2], |low| change.precedes(low));
            let within = high.map_or([true; 2], |high| change.precedes(high));
            survey.growth_below += isize::from(below[1]) - isize::from(below[0]);
            for (side, score, growth) in [(0, change.before(), -1), (1, change.after(), 1)] {
                if within[side] & !below[side] & score.is_some() {
                    survey.inside.extend(score.map(|score| (&change.member, score, growth)));
                }
            }
        });
        survey
    }
}

fn corrected_window<'a>(tree: &'a Tree, pending: Pending<'a>, ranks: Range<usize>) -> Window<'a> {
    // Most reads are of one end of the set, which most changes leave alone.
    let from_top = ranks.end == pending.len;
    if (from_top || ranks.start == 0) && ranks.len() <= tree.len() {
        let end = if from_top { tree.len() - ranks.len()..tree.len() } else { ranks.clone() };
        if Survey::of(tree, pending, end.clone()).inside.is_empty() {
            return Window::InTree(end);
        }
    }

    // Each pending change moves a rank by one at most, so the entries lie within this margin.
    let around = ranks.start.saturating_sub(pending.most())..tree.len().min(ranks.end + pending.most());
    let Survey { growth_below, mut inside } = Survey::of(tree, pending, around.clone());
    let skip = (ranks.start - around.start).strict_sub_signed(growth_below);
    if inside.is_empty() {
        return Window::InTree(around.start + skip..around.start + skip + ranks.len());
    }

    inside.splice(..0, tree.iter(around).map(|(member, score)| (member, score, 1)));
    inside.sort_by(|a, b| a.1.total_cmp(&b.1).then_with(|| a.0.cmp(b.0)));
    let histories = inside.chunk_by(|a, b| a.1 == b.1 && a.0 == b.0);
    let present = histories.filter(|history| history.iter().map(|&(_, _, growth)| growth).sum::<isize>() > 0);
    Window::Merged(present.skip(skip).take(ranks.len()).map(|history| (history[0].0, history[0].1)).collect())
}
