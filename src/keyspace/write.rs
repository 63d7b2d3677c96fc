//! Writes to one key outside transactions: read the head, build its successor, CAS.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use super::blocking::Waiter;
use super::cell::{Head, Hold};
use crate::Result;
use crate::reclaim::{self, Guard};
use crate::set::{Meta, NewState, Pace, State, View, Write};
use crate::sync::Ordering::SeqCst;
use crate::sync::{RawLock, RawLockTimed, fence, spin_loop};
use crate::tuning::MOST_BACKOFF;

/// A writer frozen during its turn keeps the turnstile although the key is free, so nobody queues there for good.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(10);

enum Attempt<R> {
    Done {
        result: Result<R>,
        wake: Option<Arc<Waiter>>,
        pace: Pace,
        live_bytes: usize,
    },
    /// The key changed before anything was built.
    Lost,
    /// The commit was built, and lost its race.
    Wasted,
    Reserved(Hold),
    NeedsTransaction,
}

/// A writer's place at the front of a cell's turnstile. Keeping it for the
/// next attempt stops back-to-back transactions from starving the writer.
struct Turn<'a> {
    engine: &'a Engine,
    key: &'a [u8],
    hold: Option<Hold>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(hold) = self.hold.take() {
            // SAFETY: a turn is made only after locking.
            unsafe { hold.cell().turnstile.unlock() };
            self.engine.let_go(self.key, hold, &reclaim::pin());
        }
    }
}

impl Engine {
    /// Runs `command` and commits what it asks for, at most `attempts` times.
    /// `None` means that nothing was changed, and that the write needs a transaction.
    #[inline]
    pub(super) fn try_write<R>(
        &self,
        key: &[u8],
        mut attempts: usize,
        mut command: impl for<'a> FnMut(&View<'a>, &mut Write<'a>) -> Result<R>,
    ) -> Option<Result<R>> {
        let (mut _turn, mut halvings) = (None, 3u32);
        while attempts > 0 {
            let attempt = self.attempt(key, &mut command, &reclaim::pin());
            _turn = None;
            match attempt {
                Attempt::Done { result, wake, pace, live_bytes } => {
                    wake.inspect(|waiter| waiter.wake());
                    pace.keep();
                    reclaim::relieve(live_bytes);
                    return Some(result);
                }
                Attempt::Lost => attempts -= 1,
                Attempt::Wasted => {
                    attempts -= 1;
                    // Letting the winner run on with the cache lines in hand beats taking turns.
                    (0..MOST_BACKOFF >> halvings).for_each(|_| spin_loop());
                    halvings = halvings.saturating_sub(1);
                }
                Attempt::Reserved(hold) if hold.cell().turnstile.try_lock_for(LOOK_AGAIN_AFTER) => {
                    _turn = Some(Turn { engine: self, key, hold: Some(hold) });
                }
                Attempt::Reserved(hold) => self.let_go(key, hold, &reclaim::pin()),
                Attempt::NeedsTransaction => break,
            }
        }
        None
    }

    #[inline]
    fn attempt<R>(
        &self,
        key: &[u8],
        command: &mut impl for<'a> FnMut(&View<'a>, &mut Write<'a>) -> Result<R>,
        guard: &Guard,
    ) -> Attempt<R> {
        let place = self.place(key, guard);
        let current = match place.find(guard).map(|cell| (cell, cell.head(guard))) {
            None => None,
            Some((cell, Head::State(state))) if self.clock.has_reached(state.meta().deadline) => {
                self.expire(place, cell, state, guard);
                return Attempt::Lost;
            }
            Some((cell, Head::State(state))) => Some((cell, state)),
            Some((cell, Head::Reserved(_))) => return Attempt::Reserved(place.hold(cell)),
            Some((cell, Head::Dead)) => {
                place.unlink(cell, guard);
                return Attempt::Lost;
            }
            Some((_, Head::Flushed)) => return Attempt::Lost,
        };

        let old = current.map(|(_, state)| state);
        let view = old.map_or_else(View::missing, State::view);
        let mut write = Write::default();
        let result = command(&view, &mut write);
        if result.is_err() || write.is_empty() {
            return if view.is_intact() {
                Attempt::Done { result, wake: None, pace: Pace::default(), live_bytes: 0 }
            } else {
                Attempt::Lost
            };
        }
        if view.is_outdated() {
            return Attempt::Lost;
        }
        if self.capture.is_active() {
            return Attempt::NeedsTransaction;
        }

        let new = NewState::after(&view, old.map_or(Meta::INITIAL, State::meta), &mut write, self.set_builder());
        let published = match current {
            Some((cell, old)) => self.transition(place, cell, old, new, guard).map(|new| (cell, new)),
            None => place.create(new, guard),
        };
        let Some((cell, new)) = published else { return Attempt::Wasted };
        let pace = new.follow();
        if !view.exists() {
            // Pairs with `Cell::edit_queue`. A waiter sleeps only after seeing the key empty.
            fence(SeqCst);
        }
        let wake = cell.first_waiter(guard).filter(|_| !new.is_empty()).cloned();
        Attempt::Done { result, wake, pace, live_bytes: place.shard.estimate_store_bytes(new.len()) }
    }
}
