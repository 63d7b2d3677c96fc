//! Bringing a committed write into its table: by its writer's patch, or by a plan.
#![allow(unsafe_code)]

use std::ptr;

use super::Table;
use super::edit::KnownEdit;
use super::patch::Patch;
use super::plan::Plan;
use crate::reclaim::{Block, Garbage, Guard};
use crate::sync::AtomicPtr;
use crate::sync::Ordering::{AcqRel, Acquire};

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
    fn of(plan: Block<Plan>) -> Self {
        Installation(AtomicPtr::new(plan.into_raw()))
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.0.load(Acquire) == DONE
    }

    /// Marks a patch done, unless the write has a plan: its own, or one that a helper has made meanwhile.
    #[inline]
    fn finish_in_place(&self) -> bool {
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
    /// The write is committed, and was read from its owner's head under `guard`.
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
