//! A prepared change to a table, which any thread can install, any number of times.
//!
//! Every swap puts a fresh allocation in place of an old one, and the old one
//! is retired only when the plan is marked done. A link therefore never holds
//! the same pointer twice while a helper is pinned, and a late helper's
//! exchanges all fail.
#![allow(unsafe_code)]

use std::mem;

use smallvec::SmallVec;

use super::bucket::LongName;
use super::directory::{AtomicLink, Link};
use crate::reclaim::Block;
use crate::sync::Ordering::{Acquire, Release};

pub(super) struct Swap {
    pub links: *const [AtomicLink],
    pub old: Link,
    pub new: Link,
}

#[derive(Clone, Copy)]
pub(super) enum Piece {
    Link(Link),
    LongName(LongName),
}

/// Allocations that are freed together.
#[derive(Default)]
pub(super) struct Pieces(pub SmallVec<[Piece; 1]>);

impl Drop for Pieces {
    fn drop(&mut self) {
        for piece in &self.0 {
            // SAFETY: a non-empty list is dropped only if its pieces were never published, or were retired.
            unsafe {
                match piece {
                    Piece::Link(link) => link.free(),
                    Piece::LongName(name) => name.release(),
                }
            }
        }
    }
}

/// Dropping a plan that was never published frees what it had built.
#[derive(Default)]
pub struct Plan {
    pub(super) swaps: SmallVec<[Swap; 1]>,
    /// What the plan built.
    pub(super) fresh: Pieces,
    /// What the table no longer uses once the plan is installed.
    pub(super) stale: SmallVec<[Piece; 1]>,
    pub(super) stale_bytes: usize,
}

impl Plan {
    /// # Safety
    /// The caller was pinned before the plan was marked done.
    pub(super) unsafe fn install(&self) {
        for swap in &self.swaps {
            // SAFETY: the node can be retired only by a later plan, so after the caller pinned.
            for link in unsafe { &*swap.links } {
                // Release pairs with `Link::load`. A failure means that another helper did this
                // swap; Acquire then passes that on to whoever sees our mark.
                let _ = link.compare_exchange(swap.old.0, swap.new.0, Release, Acquire);
            }
        }
    }

    pub(super) unsafe fn free_installed(plan: *mut ()) {
        // SAFETY: `Installation::finish` retires each plan once.
        let mut plan = unsafe { Block::from_raw(plan.cast::<Plan>()) };
        plan.fresh.0 = mem::take(&mut plan.stale);
    }
}
