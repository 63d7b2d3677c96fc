//! Deferred freeing: what a write unlinks is *retired*, and freed once every pin of that time has ended.

mod atomic_arc;
pub mod blocks;
mod debt;
mod epoch;
mod garbage;
mod landfill;
#[cfg(zstore_loom)]
mod modelled;
mod spares;

pub use atomic_arc::AtomicArc;
pub use blocks::Block;
pub use debt::{collect, garbage_bytes, pay, reclaim};
#[cfg(zstore_hooks)]
pub use epoch::is_pinned;
pub use garbage::Garbage;
pub use landfill::{CHORES, URGENT, hurry_janitor};
#[cfg(zstore_loom)]
pub use modelled::{Guard, pin, wait_for_pins};
#[cfg(not(zstore_loom))]
pub use {
    debt::wait_for_pins,
    epoch::{Guard, pin},
};

/// Drops a reference to a value of about `bytes`, without freeing anything large in passing.
#[inline]
pub fn release<T: Send + Sync + 'static>(reference: triomphe::Arc<T>, bytes: usize) {
    crate::sync::fence_for_count();
    if reference.is_unique() {
        pin().retire(Garbage::of(reference), bytes);
    }
}
