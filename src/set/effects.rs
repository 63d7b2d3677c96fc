//! Tells the log what a delta has done, member by member.

use super::delta::{Delta, Origin};
use super::packed::PackedView;
use super::snapshot::SetSnapshot;
use super::state::{NewState, State};
use super::view::Form;
use crate::clock::Millis;
use crate::log::Record;

impl Delta<'_> {
    /// Records how the set of `from` became `new`, which this delta has just made. The record has named the key.
    #[inline(always)]
    pub fn record(&self, from: Option<State<'_>>, new: &NewState<'_>, record: &mut Record<'_>) {
        match (self.origin, from) {
            (Origin::Replaced, _) => record.replaced(),
            (Origin::Deleted, Some(_)) => record.deleted(),
            (Origin::Expired, Some(_)) => record.expired(),
            _ => {}
        }
        let from = from.filter(|_| self.origin == Origin::Kept);
        if self.is_folded {
            record_difference(from, &new.snapshot(), record);
        } else {
            // They are in one of the two. Removals come last, so that the key is not gone in between.
            let changes = if self.changes.is_empty() { new.changes() } else { &self.changes };
            for change in changes.iter().filter(|change| change.after().is_some()) {
                record.member(&change.member, change.before(), change.after());
            }
            for change in changes.iter().filter(|change| change.after().is_none()) {
                record.member(&change.member, change.before(), None);
            }
        }
        if self.len > 0 && self.deadline != from.map_or(Millis::NEVER, |from| from.meta().deadline) {
            record.deadline(self.deadline);
        }
    }
}

/// `from` is packed, if there is one.
fn record_difference(from: Option<State<'_>>, to: &SetSnapshot, record: &mut Record<'_>) {
    let from = match from.map(|from| from.view().form) {
        Some(Form::Packed(packed)) => packed,
        _ => PackedView::default(),
    };
    let old_score = |member| from.rank(member).map(|rank| from.score(rank));
    let (mut old, mut left, mut moved) = (from.iter().peekable(), Vec::new(), Vec::new());
    for (member, score) in to.iter(0..to.len()) {
        left.extend(std::iter::from_fn(|| old.next_if(|&(other, at)| (at, other) < (score, member))));
        if old.next_if_eq(&(member, score)).is_none() {
            let before = old_score(member);
            moved.extend(before.map(|_| member));
            record.member(member, before, Some(score));
        }
    }
    moved.sort_unstable();
    for (member, score) in left.into_iter().chain(old).filter(|(member, _)| moved.binary_search(member).is_err()) {
        record.member(member, Some(score), None);
    }
}
