//! What a writer does after its commit, so that nothing is put off without a bound.

use super::commit::{Due, Dues};
use super::shared::Engine;
use super::{expiry, janitor};
use crate::reclaim;

/// Call it unpinned, and with no key reserved: it runs wakers, and may pause.
#[inline(always)]
pub fn pay(engine: &Engine, dues: &mut Dues) {
    if !dues.is_empty() {
        pay_each(engine, dues);
    }
    reclaim::pay();
}

#[inline(never)]
fn pay_each(engine: &Engine, dues: &mut Dues) {
    for due in dues.drain(..) {
        match due {
            Due::Wake(waiter) => waiter.wake(),
            Due::Turn(turn) => _ = turn.take(),
            Due::Report(position) => janitor::report(engine, position),
            Due::Deadline(deadline, position) => expiry::schedule(engine, deadline, position),
            Due::Log(receipt) => {
                _ = engine.keyspace.journal.log().inspect(|log| log.attend(receipt.offset, receipt.began_segment))
            }
        }
    }
}
