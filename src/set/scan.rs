//! One step of a ZSCAN, on either form.

use std::ops::RangeInclusive;

use memchr::memmem::Finder;

use super::indexed::Commit;
use super::meta::Encoding;
use super::packed::PackedView;
use super::staged::Staged;
use super::view::{Form, View};
use crate::position::{Position, Positions};
use crate::table::{Records, Run, Walked};
use crate::tuning::SCAN_STEP;
use crate::{Members, Pattern};

/// A MATCH pattern, prepared for searching many members at once.
#[derive(Clone, Debug)]
pub struct Filter {
    pattern: Pattern,
    required: Finder<'static>,
}

impl Filter {
    /// `None` if the pattern lets everything through.
    pub fn new(pattern: Pattern) -> Option<Self> {
        let required = Finder::new(pattern.required_bytes()).into_owned();
        (!pattern.matches_everything()).then_some(Filter { pattern, required })
    }

    #[inline]
    pub fn passes(filter: Option<&Filter>, bytes: &[u8]) -> bool {
        filter.is_none_or(|filter| filter.pattern.matches(bytes))
    }

    /// One vector search over all the keys of `run` skips those without the required bytes.
    fn append_matches(&self, run: &Run<'_>, page: &mut Members) {
        let mut left = run.slots;
        while let Some(first) = left.clone().next()
            && let Some(found) = self.required.find(&run.names[run.start(first)..])
        {
            if found > 0 {
                left = left.starting_at(run.slot_at(run.start(first) + found));
            }
            // Where one matches, the next often does too.
            for slot in left.by_ref() {
                let name = &run.names[run.start(slot)..run.start(slot + 1)];
                if !self.pattern.matches(name) {
                    break;
                }
                page.push(name, run.score(slot));
            }
        }
    }
}

pub struct ScanStep<'a> {
    pub range: RangeInclusive<Position>,
    pub count: usize,
    /// Return a packed set whole and in score order, whatever the range and count.
    pub whole_if_packed: bool,
    pub filter: Option<&'a Filter>,
    pub positions: &'a Positions,
}

impl ScanStep<'_> {
    /// Appends the members that this step finds in `view`.
    #[inline]
    pub fn run(&self, view: &View<'_>, page: &mut Members) -> Walked {
        match view.form {
            Form::Packed(packed) => self.scan_packed(packed, page),
            Form::Indexed(head, Some(staged)) => self.scan_staged(head, staged, page),
            Form::Indexed(head, None) => {
                let (earlier, expected) = (page.len(), self.count.min(head.len()).min(SCAN_STEP));
                let visit = |records: Records<'_>| self.append(records, expected, page);
                let walked = head.table().walk(self.range.clone(), self.count, head.len(), visit);
                if !head.is_intact() {
                    self.undo_later_changes(view, walked.next, earlier, page);
                }
                walked
            }
        }
    }

    fn has_passed(&self, member: &[u8], next: Option<Position>) -> bool {
        let position = self.positions.of(member);
        self.range.contains(&position) && next.is_none_or(|next| position < next)
    }

    /// The set has been renamed, so all but the `earlier` members of the page may show writes to another key.
    #[cold]
    fn undo_later_changes(&self, view: &View<'_>, next: Option<Position>, earlier: usize, page: &mut Members) {
        let changed = view.scores_since_changed();
        let kept =
            page.iter().enumerate().filter(|(index, (member, _))| *index < earlier || !changed.contains_key(member));
        *page = kept.map(|(_, pair)| pair).collect();
        for (member, score) in changed {
            score.filter(|_| self.has_passed(member, next)).inspect(|&score| self.offer(member, score, page));
        }
    }

    #[inline]
    fn offer(&self, member: &[u8], score: f64, page: &mut Members) {
        if Filter::passes(self.filter, member) {
            page.push(member, score);
        }
    }

    #[inline]
    fn append(&self, records: Records<'_>, expected: usize, page: &mut Members) {
        match (records.run(), self.filter) {
            (Some(run), None) => {
                page.reserve_with(|| (expected, expected * (run.mean_name_len() + 2)));
                run.append_to(page);
            }
            (Some(run), Some(filter)) => filter.append_matches(&run, page),
            (None, _) => records.iter().for_each(|(member, score)| self.offer(member, f64::from_bits(score), page)),
        }
    }

    fn scan_packed(&self, packed: PackedView<'_>, page: &mut Members) -> Walked {
        if self.whole_if_packed && packed.encoding() == Encoding::Packed {
            match self.filter {
                None => packed.append_to(page),
                Some(_) => packed.iter().for_each(|(member, score)| self.offer(member, score, page)),
            }
            return Walked { examined: packed.len(), next: None };
        }
        let placed = packed.iter().map(|(member, score)| (self.positions.of(member), member, score));
        let mut placed: Vec<_> = placed.filter(|(position, ..)| self.range.contains(position)).collect();
        placed.sort_unstable_by_key(|&(position, ..)| position);
        let last = placed.get(self.count - 1).map_or(Position::LAST, |&(position, ..)| position);
        let (taken, left) = placed.split_at(placed.partition_point(|&(position, ..)| position <= last));
        taken.iter().for_each(|&(_, member, score)| self.offer(member, score, page));
        Walked { examined: taken.len(), next: left.first().map(|&(position, ..)| last.roundest_up_to(position)) }
    }

    /// Walks the table, then puts the transaction's changes in place of what they changed.
    fn scan_staged(&self, head: &Commit, staged: &Staged, page: &mut Members) -> Walked {
        let (mut examined, mut next) = (0, Some(*self.range.start()));
        // The changes are read once for each step, so a step goes on past members that they have removed.
        while let Some(from) = next.filter(|_| examined < self.count) {
            let walked = head.table().walk(from..=*self.range.end(), self.count - examined, 0, |records| {
                for (member, score) in records.iter().filter(|(member, _)| staged.change_of(member).is_none()) {
                    examined += 1;
                    self.offer(member, f64::from_bits(score), page);
                }
            });
            next = walked.next;
        }
        for change in staged.changes() {
            if let Some(score) = change.after().filter(|_| self.has_passed(&change.member, next)) {
                examined += 1;
                self.offer(&change.member, score, page);
            }
        }
        Walked { examined, next }
    }
}
