//! The limit on garbage, and who frees it beyond the few batches that each writer frees in passing.
//!
//! Call all of these unpinned.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::epoch::{self, DEBT, GRACE};
use super::landfill;
use crate::sync::Ordering::Relaxed;
use crate::sync::statistic::AtomicU64;
use crate::sync::{global, thread};
use crate::tuning::{EPOCH_PATIENCE, GARBAGE_LIMIT, LANDFILL_LIMIT, SEAT_GARBAGE_LIMIT};

global! {
    /// The last epoch that a pinned thread held back for longer than writers wait.
    static STUCK_AT: AtomicU64 = AtomicU64::new(0);
}

/// The garbage of all stores, but for the last few KiB of each thread.
pub fn garbage_bytes() -> usize {
    epoch::sealed_bytes() + landfill::bytes()
}

/// Holds a writer back, and sets it to freeing, if it has added to garbage that is over the limit.
#[inline]
pub fn pay() {
    if DEBT.get().seat_bytes > 0 {
        pay_what_is_due();
    }
}

#[cold]
fn pay_what_is_due() {
    let debt = DEBT.with(Cell::take);
    let is_within_limits = || debt.seat_bytes <= SEAT_GARBAGE_LIMIT && epoch::sealed_bytes() <= GARBAGE_LIMIT;
    if !is_within_limits() {
        // With more threads than cores, most are descheduled while pinned. Sleeping lets them finish.
        wait_for_grace(Some(EPOCH_PATIENCE), || {
            epoch::sweep();
            is_within_limits()
        });
    }
    if debt.landfill_bytes > LANDFILL_LIMIT {
        landfill::empty();
    }
}

/// Moves the epoch on until all present pins have ended or `is_enough`, or a step takes longer than `patience`.
fn wait_for_grace(patience: Option<Duration>, mut is_enough: impl FnMut() -> bool) {
    const LONGEST_NAP: Duration = Duration::from_millis(2);
    let start = epoch::after_unlinking();
    let (mut seen, mut since) = (start, Instant::now());
    while seen < start + GRACE && patience.is_none_or(|_| STUCK_AT.load(Relaxed) != seen) {
        epoch::try_advance();
        let now = epoch::now();
        if now != seen {
            (seen, since) = (now, Instant::now());
            if is_enough() {
                return;
            }
        } else if patience.is_some_and(|patience| since.elapsed() >= patience) {
            STUCK_AT.store(seen, Relaxed);
        } else {
            thread::sleep(since.elapsed().min(LONGEST_NAP));
        }
    }
}

/// Waits until every pin that exists now has ended.
pub fn wait_for_pins() {
    wait_for_grace(None, || false);
}

/// Frees all that can be freed without waiting, and tells whether any garbage is left.
pub fn collect() -> bool {
    let is_left = epoch::sweep() && {
        (0..GRACE).for_each(|_| epoch::try_advance());
        epoch::sweep()
    };
    landfill::empty();
    is_left
}

/// Frees the memory that stores have retired, waiting for calls in progress to finish with it.
///
/// Stores do this by themselves as they run. Call it to measure memory, or to
/// check for leaks. Each thread that is inside a call may keep back a few hundred KiB.
pub fn reclaim() {
    epoch::sweep();
    wait_for_pins();
    collect();
    crate::members::release_spare();
}
