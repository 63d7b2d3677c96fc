//! A prepared change to a table, which any thread can install, any number of times.
//!
//! Every swap puts a fresh allocation in place of an old one, and the old one
//! is retired only when the plan is marked done. A slot therefore never holds
//! the same pointer twice while a helper is pinned, and a late helper's
//! exchanges all fail.
#![allow(unsafe_code)]

use std::{mem, ptr};

use smallvec::SmallVec;

use super::bucket::LongKey;
use super::directory::{Link, Slot};
use super::{KnownEdit, Patch, Table};
use crate::reclaim::{Block, Garbage, Guard};
use crate::sync::AtomicPtr;
use crate::sync::Ordering::{AcqRel, Acquire, Release};

pub(super) struct Swap {
    pub slots: *const [Slot],
    pub old: Link,
    pub new: Link,
}

#[derive(Clone, Copy)]
pub(super) enum Piece {
    Link(Link),
    LongKey(LongKey),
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
                    Piece::LongKey(key) => key.release(),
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

/// What a plan replaces, for a caller that retires it by itself.
pub struct Replaced(SmallVec<[Piece; 1]>, usize);

impl Replaced {
    /// The garbage and its size.
    ///
    /// # Safety
    /// The plan has been installed.
    pub unsafe fn into_garbage(self) -> (Garbage, usize) {
        // SAFETY: the table no longer leads to these pieces.
        (unsafe { Garbage::boxed(Box::into_raw(Box::new(Pieces(self.0)))) }, self.1)
    }
}

impl Plan {
    /// Spares whoever finishes the plan from retiring a great deal.
    pub fn take_replaced(&mut self) -> Replaced {
        Replaced(mem::take(&mut self.stale), mem::take(&mut self.stale_bytes))
    }

    /// # Safety
    /// The caller was pinned before the plan was marked done.
    unsafe fn install(&self) {
        for swap in &self.swaps {
            // SAFETY: the node can be retired only by a later plan, so after the caller pinned.
            for slot in unsafe { &*swap.slots } {
                // Release pairs with `Link::load`. A failure means that another helper did this
                // swap; Acquire then passes that on to whoever sees our mark.
                let _ = slot.compare_exchange(swap.old.0, swap.new.0, Release, Acquire);
            }
        }
    }

    unsafe fn free_installed(plan: *mut ()) {
        // SAFETY: `Installation::finish` retires each plan once.
        let mut plan = unsafe { Block::from_raw(plan.cast::<Plan>()) };
        plan.fresh.0 = mem::take(&mut plan.stale);
    }
}

/// How far a committed write has got into its table.
pub struct Installation(AtomicPtr<Plan>);

/// The writer means to apply a patch, and has made no plan.
const UNPLANNED: *mut Plan = ptr::without_provenance_mut(1);
const DONE: *mut Plan = ptr::null_mut();

// Acquire loads pair with the exchanges: who sees a plan sees its contents, and who sees `DONE` sees the table changed.
impl Installation {
    pub fn done() -> Self {
        Installation(AtomicPtr::new(DONE))
    }

    /// For a write that has this `patch`, or else the plan that `make_plan` makes.
    #[inline]
    pub fn prepare<'a>(patch: Option<Patch<'a>>, make_plan: impl FnOnce() -> Block<Plan>) -> (Self, Patch<'a>) {
        match patch {
            Some(patch) => (Installation(AtomicPtr::new(UNPLANNED)), patch),
            None => (Installation::of(make_plan()), Patch::default()),
        }
    }

    #[inline]
    pub fn of(plan: Block<Plan>) -> Self {
        Installation(AtomicPtr::new(plan.into_raw()))
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.0.load(Acquire) == DONE
    }

    /// Marks a patch done, unless the write has a plan: its own, or one that a helper has made meanwhile.
    #[inline]
    pub fn finish_in_place(&self) -> bool {
        self.0.compare_exchange(UNPLANNED, DONE, AcqRel, Acquire).is_ok()
    }

    /// The writer's own way to bring `edits` into `table`: by `patch`, unless the write has a plan by then.
    ///
    /// # Safety
    /// As for [`Patch::apply`], with `guard` as the pin.
    #[inline]
    pub unsafe fn complete(&self, patch: &Patch<'_>, table: &Table, edits: &[impl KnownEdit], guard: &Guard) {
        // SAFETY: the caller's promise.
        unsafe {
            patch.apply(edits);
            if !self.finish_in_place() {
                self.finish(table, edits, guard);
            }
        }
    }

    /// Brings `edits` into `table` by a plan.
    ///
    /// Nobody but its writer may apply a patch, because a late store could undo
    /// newer ones. A helper plans to replace the buckets instead, and the
    /// writer's stores then land in buckets that are gone.
    ///
    /// # Safety
    /// The write is committed, and was read from its log under `guard`.
    #[inline(never)]
    pub unsafe fn finish(&self, table: &Table, edits: &[impl KnownEdit], guard: &Guard) {
        let mut plan = self.0.load(Acquire);
        if plan == UNPLANNED {
            let ours = table.plan(edits).into_raw();
            plan = self.0.compare_exchange(UNPLANNED, ours, AcqRel, Acquire).map_or_else(
                |theirs| {
                    // SAFETY: ours was never published.
                    drop(unsafe { Block::from_raw(ours) });
                    theirs
                },
                |_| ours,
            );
        }
        if plan == DONE {
            return;
        }
        // SAFETY: we are pinned, and saw the plan before it was marked done. Only the thread that
        // marks it retires it, together with what it replaced.
        unsafe {
            (*plan).install();
            if self.0.compare_exchange(plan, DONE, AcqRel, Acquire).is_ok() {
                let bytes = size_of::<Plan>() + (*plan).stale_bytes;
                guard.retire(Garbage::new(plan.cast(), Plan::free_installed), bytes);
            }
        }
    }
}

impl Drop for Installation {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn discard(plan: Block<Plan>) {
            drop(plan);
        }
        let plan = self.0.load(Acquire);
        if plan != DONE && plan != UNPLANNED {
            // SAFETY: a committed write is finished by its writer, so this one was never published.
            discard(unsafe { Block::from_raw(plan) });
        }
    }
}
