//! Reads outside transactions. None of them waits for a writer.

use std::ops::RangeInclusive;

use super::Engine;
use super::cell::{Cell, Head};
use super::shard::Key;
use crate::position::Position;
use crate::reclaim::{self, Guard};
use crate::set::{SetSnapshot, State, View};
use crate::table::Walked;
use crate::tuning::SCAN_STEP;

impl Engine {
    /// The key's state, which may be empty, or `None` if it has no cell or has expired.
    #[inline]
    pub(super) fn state<'g>(&self, key: &'g [u8], guard: &'g Guard) -> Option<State<'g>> {
        let cell = self.place(key, guard).find(guard)?;
        self.state_in(key, cell, guard)
    }

    #[inline]
    pub(super) fn state_in<'g>(&self, key: &'g [u8], cell: &'g Cell, guard: &'g Guard) -> Option<State<'g>> {
        match cell.head(guard) {
            Head::State(state) if !self.clock.has_reached(state.meta().deadline) => Some(state),
            Head::Dead => None,
            _ => self.unusual_state(key, guard),
        }
    }

    #[inline(never)]
    fn unusual_state<'g>(&self, key: &'g [u8], guard: &'g Guard) -> Option<State<'g>> {
        loop {
            let place = self.place(key, guard);
            let cell = place.find(guard)?;
            match cell.head(guard) {
                Head::State(state) if self.clock.has_reached(state.meta().deadline) => {
                    self.expire(place, cell, state, guard);
                }
                Head::State(state) => return Some(state),
                Head::Reserved(claim) => {
                    let state = claim.state(guard);
                    return (!claim.has_expired(state.meta().deadline, &self.clock)).then_some(state);
                }
                Head::Dead => return None,
                Head::Flushed => {}
            }
        }
    }

    /// Runs `read` on the key, again if a rename or a very large write came between.
    #[inline]
    pub fn read<R>(&self, key: &[u8], mut read: impl FnMut(&View<'_>) -> R) -> R {
        let guard = reclaim::pin();
        loop {
            let view = self.state(key, &guard).map_or_else(View::missing, State::view);
            let result = read(&view);
            if view.is_intact() {
                return result;
            }
        }
    }

    pub(super) fn snapshot(&self, key: &[u8]) -> SetSnapshot {
        let guard = reclaim::pin();
        self.snapshot_of(key, self.state(key, &guard), &guard)
    }

    pub(super) fn snapshot_of<'g>(&self, key: &'g [u8], mut state: Option<State<'g>>, guard: &'g Guard) -> SetSnapshot {
        while let Some(current) = state {
            let set = current.snapshot();
            if current.view().is_intact() {
                return set;
            }
            state = self.state(key, guard);
        }
        SetSnapshot::missing()
    }

    /// Visits cells in `range`, across shards, until `visit` has counted `count` of them by returning true.
    /// It pins for a bounded stretch at a time.
    pub(super) fn walk_cells(
        &self,
        range: RangeInclusive<Position>,
        count: usize,
        mut visit: impl for<'g> FnMut(Key<'g>, &'g Cell, &'g Guard) -> bool,
    ) -> Walked {
        let mut total = Walked { examined: 0, next: Some(*range.start()) };
        while let Some(from) = total.next.filter(|_| total.examined < count) {
            let guard = reclaim::pin();
            let shard = self.keyspace(&guard).shard(from);
            let step = (count - total.examined).min(SCAN_STEP);
            let walked = shard.walk(from..=*range.end(), step, &guard, |place, cell| {
                total.examined += usize::from(visit(place, cell, &guard));
            });
            total.next = walked.next.or_else(|| shard.span.last().successor()).filter(|next| range.contains(next));
        }
        total
    }

    pub fn is_reserved(&self, key: &[u8]) -> bool {
        let guard = reclaim::pin();
        self.place(key, &guard).find(&guard).is_some_and(|cell| matches!(cell.head(&guard), Head::Reserved(_)))
    }
}
