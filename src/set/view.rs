//! What a command sees of a set.
//!
//! Commands are written against a view and a delta alone, so the same code
//! serves direct calls and transactions, on both forms.

use std::ops::Range;

use hashbrown::HashMap;

use super::indexed::{Backlog, Commit, Indexed};
use super::meta::Encoding;
use super::ordered::{Ordered, Pending, Rank};
use super::packed::{Packed, PackedView};
use super::snapshot::{LiveHint, SetSnapshot};
use super::staged::Staged;
use crate::clock::Millis;
use crate::order::Change;
use crate::table::Lookup;
use crate::tuning::PREFETCH_FROM_LEN;

/// A set at one instant. A missing key is an empty set.
pub struct View<'a> {
    pub(super) form: Form<'a>,
    pub deadline: Millis,
}

#[derive(Clone, Copy)]
pub(super) enum Form<'a> {
    Packed(PackedView<'a>),
    /// As of a settled commit, plus a transaction's own changes.
    Indexed(&'a Commit, Option<&'a Staged>),
}

/// The result of looking a member up.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub score: Option<f64>,
    pub(super) lookup: Option<Lookup<'a>>,
}

impl Found<'_> {
    /// For a score that was learnt some other way.
    #[inline]
    pub fn at(score: Option<f64>) -> Self {
        Found { score, lookup: None }
    }
}

impl<'a> View<'a> {
    #[inline]
    pub fn missing() -> Self {
        View { form: Form::Packed(PackedView::default()), deadline: Millis::NEVER }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self.form {
            Form::Packed(packed) => packed.len(),
            Form::Indexed(head, staged) => staged.map_or(head.len(), Staged::len),
        }
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.len() > 0
    }

    pub fn encoding(&self) -> Encoding {
        match self.form {
            Form::Packed(packed) => packed.encoding(),
            Form::Indexed(..) => Encoding::Indexed,
        }
    }

    /// The commit that this shows, unless the set is packed or has a transaction's changes on top.
    #[inline]
    pub fn commit(&self) -> Option<&'a Commit> {
        if let Form::Indexed(head, None) = self.form { Some(head) } else { None }
    }

    /// The bytes of the hash table, if there is one.
    pub fn table_memory(&self) -> usize {
        match self.form {
            Form::Packed(_) => 0,
            Form::Indexed(head, _) => size_of::<Indexed>() + head.table().memory_usage(),
        }
    }

    /// Whether what was read in order through this view can be trusted. If not, the set has been renamed meanwhile.
    #[inline]
    pub fn is_intact(&self) -> bool {
        match self.form {
            Form::Packed(_) => true,
            Form::Indexed(head, _) => head.is_intact(),
        }
    }

    /// Whether a later write is already known, so that a commit on this view would lose.
    #[inline]
    pub fn is_outdated(&self) -> bool {
        self.later_changes().is_some()
    }

    /// Looks `member` up as it is now, which may be later than the view's instant.
    #[inline(always)]
    fn find_latest(&self, member: &[u8]) -> Found<'a> {
        match self.form {
            Form::Packed(packed) => Found::at(packed.rank(member).map(|rank| packed.score(rank))),
            Form::Indexed(head, staged) => {
                if let Some(change) = staged.and_then(|staged| staged.change_of(member)) {
                    return Found::at(change.after());
                }
                let table = head.table();
                let lookup = table.find(table.positions().of(member), member);
                Found { score: lookup.value().map(f64::from_bits), lookup: Some(lookup) }
            }
        }
    }

    /// The changes made since the view's instant, if any.
    #[inline]
    fn later_changes(&self) -> Option<impl Iterator<Item = &'a Change>> {
        match self.form {
            Form::Indexed(head, None) => head.next().map(|_| head.later(None).flatten()),
            _ => None,
        }
    }

    /// Reads the whole later chain, so many members go through [`View::scores`] instead.
    #[inline(always)]
    pub fn find(&self, member: &[u8]) -> Found<'a> {
        let latest = self.find_latest(member);
        if self.is_outdated() { self.undo(member, latest) } else { latest }
    }

    #[cold]
    fn undo(&self, member: &[u8], latest: Found<'a>) -> Found<'a> {
        let undone = self.later_changes().and_then(|mut later| later.find(|change| *change.member == *member));
        undone.map_or(latest, |change| Found::at(change.before()))
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        self.find(member).score
    }

    /// The scores of many members, reading the chain once for all of them.
    pub fn scores<'m>(&self, members: impl Iterator<Item = &'m [u8]> + Clone) -> Vec<Option<f64>> {
        let mut scores = Vec::with_capacity(members.size_hint().0);
        match self.form {
            Form::Indexed(head, staged) if self.len() >= PREFETCH_FROM_LEN => {
                head.table().find_each(members.clone(), |value| scores.push(value.map(f64::from_bits)));
                if let Some(staged) = staged {
                    for (score, member) in scores.iter_mut().zip(members.clone()) {
                        *score = staged.change_of(member).map_or(*score, Change::after);
                    }
                }
            }
            _ => scores.extend(members.clone().map(|member| self.find_latest(member).score)),
        }
        if self.is_outdated() {
            let undone = self.scores_since_changed();
            for (score, member) in scores.iter_mut().zip(members) {
                *score = undone.get(member).copied().unwrap_or(*score);
            }
        }
        scores
    }

    /// The members that have changed since the view's instant, with the scores that they had then.
    pub(super) fn scores_since_changed(&self) -> HashMap<&'a [u8], Option<f64>> {
        let mut scores = HashMap::new();
        let later = self.later_changes().into_iter().flatten();
        later.for_each(|change| _ = scores.entry(&*change.member).or_insert(change.before()));
        scores
    }

    /// Brings into cache what looking up `members` will read.
    #[inline]
    pub fn prefetch<'m>(&self, members: impl ExactSizeIterator<Item = &'m [u8]>) {
        let Form::Indexed(head, _) = self.form else { return };
        let table = head.table();
        match members.len() {
            // Waiting for one member's header would overlap with nothing.
            1 => members.for_each(|member| _ = table.bucket(table.positions().of(member))),
            _ => table.find_each(members, drop),
        }
    }

    /// After `ranks` at one end of the set are removed, the member beyond them is usually next.
    #[inline]
    pub fn prefetch_next_removal(&self, ordered: &Ordered<'_>, ranks: &Range<usize>) {
        let (Form::Indexed(head, _), Ordered::Tree(tree, _)) = (self.form, ordered) else { return };
        let next = match ranks.start {
            _ if tree.len() < PREFETCH_FROM_LEN || ranks.is_empty() => return,
            0 => ranks.end,
            start if ranks.end == tree.len() => start - 1,
            _ => return,
        };
        if next < tree.len() {
            head.table().fetch_header(tree.get(next).0);
        }
    }

    /// Reads the set in order, at this view's instant or at a later one during the call.
    #[inline]
    pub fn ordered<R>(&self, allowed: Backlog, read: impl FnOnce(&Ordered<'_>) -> R) -> R {
        self.ordered_at(allowed, |ordered, _| read(ordered))
    }

    /// Also passes on the commit that the order reflects.
    #[inline]
    fn ordered_at<R>(&self, allowed: Backlog, read: impl FnOnce(&Ordered<'_>, Option<&Commit>) -> R) -> R {
        let (head, staged) = match self.form {
            Form::Packed(packed) => return read(&Ordered::Packed(packed), None),
            Form::Indexed(head, staged) => (head, staged),
        };
        if let Some(tree) = staged.and_then(|staged| staged.tree_if_needed(head)) {
            return read(&Ordered::of_tree(tree), None);
        }
        let order = head.set().read_order(head, allowed);
        let applied = order.applied();
        let last = if applied.number > head.number { applied } else { head };
        let pending = Pending {
            committed: Some((applied, last)),
            staged: staged.map_or(&[], Staged::changes),
            len: staged.map_or(last.len(), Staged::len),
        };
        read(&Ordered::Tree(&order.tree, pending), Some(last))
    }

    /// A member's rank, its score, and the number of members.
    #[inline]
    pub fn rank(&self, member: &[u8]) -> Option<Rank> {
        let head = match self.form {
            Form::Packed(packed) => {
                return packed.rank(member).map(|rank| Rank { rank, score: packed.score(rank), len: packed.len() });
            }
            Form::Indexed(head, _) => head,
        };
        // The lookup's cache misses are taken outside the lock.
        let score = self.score(member)?;
        self.ordered_at(Backlog::Short, |ordered, last| {
            let since = head.later(last.or(Some(head))).flatten().filter(|change| *change.member == *member);
            Some(Rank::of(ordered, member, since.last().map_or(Some(score), Change::after)?))
        })
    }

    /// An immutable copy that outlives the view. `packed` is the allocation behind a packed view.
    pub fn snapshot(&self, packed: Option<Packed>) -> SetSnapshot {
        match self.form {
            Form::Packed(_) => SetSnapshot::of_packed(packed, self.deadline),
            Form::Indexed(head, Some(staged)) => SetSnapshot::of_tree(staged.tree(head).clone(), self.deadline, None),
            Form::Indexed(head, None) => {
                let order = head.set().read_order(head, Backlog::None);
                let applied = order.applied();
                let deadline = if applied.number > head.number { applied.meta.deadline } else { self.deadline };
                SetSnapshot::of_tree(order.tree.clone(), deadline, Some((head.set().id, applied.number)))
            }
        }
    }

    /// What this view of a key tells about `member` in a snapshot that was taken from it.
    pub fn hint(&self, snapshot: &SetSnapshot, member: &[u8]) -> LiveHint {
        match (self.form, snapshot.source()) {
            (Form::Indexed(head, _), Some((id, number))) if id == head.set().id => {
                let score = self.score(member);
                let is_true = head.number == number || score.is_some_and(|score| snapshot.holds(member, score));
                if is_true { LiveHint::Score(score) } else { LiveHint::Unknown }
            }
            _ => LiveHint::Unknown,
        }
    }
}
