//! Moves a primary's changes from the store's feed to the backlog.

use std::thread::sleep;
use std::time::Duration;

use zstore::{FeedMark, Lagged, Subscription};

use super::encode::Encoder;
use super::state::Replication;

const FOR_A_STALLED_WRITER: Duration = Duration::from_micros(50);

/// Appends every change that has returned by now.
pub(super) fn drain(replication: &Replication, source: &mut Option<Subscription>) {
    let Some(subscription) = source else { return };
    if copy(replication, subscription, subscription.mark(), false).is_err() {
        give_up(replication, source);
    }
}

/// Goes on with `next`, so that the backlog ends exactly where that begins.
pub(super) fn switch(replication: &Replication, source: &mut Option<Subscription>, next: Subscription) {
    if source.as_mut().is_some_and(|subscription| copy(replication, subscription, next.place(), true).is_err()) {
        give_up(replication, source);
    }
    *source = Some(next);
    replication.backlog.lock().is_live = true;
}

pub(super) fn give_up(replication: &Replication, source: &mut Option<Subscription>) {
    tracing::warn!("the changes have outrun the stream, so every replica needs a full sync");
    *source = None;
    replication.backlog.lock().abandon();
}

/// Looking for the changes before `mark` may turn up one after it, which is left out if `is_exact`.
fn copy(replication: &Replication, from: &mut Subscription, mark: FeedMark, is_exact: bool) -> Result<(), Lagged> {
    let mut encoder = Encoder::default();
    while !from.is_past(mark) {
        match from.try_next()? {
            Some(_) if is_exact && from.place() > mark => {}
            Some(events) => encoder.add(&events),
            None if from.is_past(mark) => {}
            None => sleep(FOR_A_STALLED_WRITER),
        }
        if encoder.is_full() {
            encoder.flush(|bytes| replication.append(bytes));
        }
    }
    encoder.flush(|bytes| replication.append(bytes));
    Ok(())
}
