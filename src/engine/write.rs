//! Writes to one key outside transactions: read the head, make a delta, try to commit it.

use super::commit::{Dues, Site};
use super::shared::Engine;
use super::{context, dues};
use crate::Result;
use crate::keyspace::{Head, Hold};
use crate::set::{Delta, State, View};
use crate::sync::spin_loop;
use crate::tuning::MOST_BACKOFF;

enum Attempt<R> {
    Done(Result<R>),
    /// The key changed before anything was built.
    Lost,
    /// The commit was built, and lost its race.
    Wasted,
    Reserved(Hold),
}

/// Runs `command` and commits what it asks for, at most `attempts` times.
/// `None` means that nothing was changed, and that the write needs a transaction.
#[inline]
pub fn try_write<R>(
    engine: &Engine,
    name: &[u8],
    mut attempts: usize,
    mut command: impl for<'a> FnMut(&View<'a>, &mut Delta<'a>) -> Result<R>,
) -> Option<Result<R>> {
    let (mut dues, mut reserved, mut halvings) = (Dues::new(), None::<Hold>, 3u32);
    while attempts > 0 {
        // Keeping its place at the turnstile for an attempt stops back-to-back transactions from starving a writer.
        let turn = reserved.as_ref().map(|hold| context::wait_briefly_at(&hold.cell().turnstile));
        let waited_in_vain = matches!(turn, Some(None));
        let attempt = if waited_in_vain { Attempt::Lost } else { attempt(engine, name, &mut command, &mut dues) };
        drop(turn);
        if let Some(hold) = reserved.take() {
            engine.keyspace.let_go(name, hold, &engine.keyspace.pin());
        }
        match attempt {
            Attempt::Done(result) => {
                dues::pay(engine, &mut dues);
                return Some(result);
            }
            Attempt::Lost if waited_in_vain => context::keep_waiting(),
            Attempt::Lost => attempts -= 1,
            Attempt::Wasted => {
                attempts -= 1;
                // Its record may have held up the log's followers.
                dues::pay(engine, &mut dues);
                // Letting the winner run on with the cache lines in hand beats taking turns.
                (0..MOST_BACKOFF >> halvings).for_each(|_| spin_loop());
                halvings = halvings.saturating_sub(1);
            }
            Attempt::Reserved(hold) => reserved = Some(hold),
        }
    }
    None
}

#[inline]
fn attempt<R>(
    engine: &Engine,
    name: &[u8],
    command: &mut impl for<'a> FnMut(&View<'a>, &mut Delta<'a>) -> Result<R>,
    dues: &mut Dues,
) -> Attempt<R> {
    let pinned = &engine.keyspace.pin();
    let site = Site::new(engine, name, pinned);
    let current = match site.key.find(pinned).map(|cell| (cell, cell.head(pinned))) {
        None => None,
        Some((cell, Head::State(state))) if engine.clock.has_reached(state.meta().deadline) => {
            site.expire(cell, state);
            return Attempt::Lost;
        }
        Some((cell, Head::State(state))) => Some((cell, state)),
        Some((cell, Head::Reserved(_))) => return Attempt::Reserved(site.key.hold_as_it_is(cell)),
        Some((cell, Head::Dead)) => {
            site.key.unlink(cell, pinned);
            return Attempt::Lost;
        }
        Some((_, Head::Flushed)) => return Attempt::Lost,
    };

    let view = current.map(|(_, state)| state).map_or_else(View::missing, State::view);
    let mut delta = Delta::on(&view);
    let result = command(&view, &mut delta);
    if result.is_err() || !delta.is_write() {
        return if view.is_intact() { Attempt::Done(result) } else { Attempt::Lost };
    }
    if view.is_outdated() {
        return Attempt::Lost;
    }
    if site.commit(current, &mut delta, dues) { Attempt::Done(result) } else { Attempt::Wasted }
}
