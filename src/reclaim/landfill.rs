//! Garbage that is safe to free, but too large to free in passing. It is the janitor's to free.

use super::garbage::Batch;
use crate::sync::Ordering::Relaxed;
use crate::sync::statistic::AtomicUsize;
use crate::sync::{Bell, Inbox, global};

global! {
    static BATCHES: Inbox<Batch> = Inbox::new();
    static BYTES: AtomicUsize = AtomicUsize::new(0);
    /// Tells the janitor that it has work, which can wait for its next round.
    pub static CHORES: Bell = Bell::new();
    /// Cuts the janitor's rest between two rounds short.
    pub static URGENT: Bell = Bell::new();
}

pub fn hurry_janitor() {
    CHORES.ring();
    URGENT.ring();
}

pub fn dump(batch: Batch) {
    BYTES.fetch_add(batch.bytes, Relaxed);
    BATCHES.push(batch);
    hurry_janitor();
}

pub fn bytes() -> usize {
    BYTES.load(Relaxed)
}

pub fn empty() {
    let batches = BATCHES.take_all();
    BYTES.fetch_sub(batches.iter().map(|batch| batch.bytes).sum(), Relaxed);
}
