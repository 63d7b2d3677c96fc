//! What readers see of a transaction that has reserved their key.
//!
//! Each reserved key's head points to a [`Claim`] with the state before and,
//! later, the state after. One shared word says which of them counts, so all
//! keys change at one instant and no reader waits.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};

use smallvec::SmallVec;

use crate::clock::{Clock, Millis};
use crate::log::Pinned;
use crate::reclaim::Block;
use crate::set::{NewState, State};
use crate::sync::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sync::{AtomicBool, AtomicPtr, AtomicU64};

/// Set in `Status::time` once the transaction has read its clock.
const TIME_FIXED: u64 = 1 << 63;

struct Status {
    committed: AtomicBool,
    /// The transaction's time. Until that is fixed: the latest deadline that a reader has reported as passed.
    time: AtomicU64,
    claims: SmallVec<[Claim; 2]>,
}

pub struct Claim {
    status: *const Status,
    // Relaxed: reserving the cell publishes `before`, and committing publishes `after`.
    before: AtomicPtr<()>,
    /// Null if the transaction leaves the key as it was.
    after: AtomicPtr<()>,
}

impl Claim {
    fn status(&self) -> &Status {
        // SAFETY: a claim is part of its status.
        unsafe { &*self.status }
    }

    #[inline]
    pub fn set_before(&self, state: State<'_>) {
        self.before.store(state.as_raw(), Relaxed);
    }

    #[inline]
    pub fn set_after(&self, state: &NewState<'_>) {
        self.after.store(state.as_raw(), Relaxed);
    }

    /// The state that the key has now.
    pub fn state<'g>(&'g self, pinned: &'g Pinned<'g>) -> State<'g> {
        // Acquire pairs with `Claims::commit`.
        let after = if self.status().committed.load(Acquire) { self.after.load(Relaxed) } else { ptr::null_mut() };
        let raw = if after.is_null() { self.before.load(Relaxed) } else { after };
        // SAFETY: `before` is retired only after the commit, which we did not see or which kept it;
        // `after` only after the reservation, which we saw under this pin.
        unsafe { State::load(raw, pinned) }
    }

    /// Whether a reader may report the key as expired.
    ///
    /// It cannot commit the key's death, and the transaction might still lift
    /// the deadline. So it goes by the transaction's time, and if that is not
    /// fixed yet, makes sure that it will be late enough.
    pub fn has_expired(&self, deadline: Millis, clock: &Clock) -> bool {
        let raise = |time: u64| (time & TIME_FIXED == 0).then_some(time.max(deadline.0));
        // Relaxed: only this one word's order of changes matters.
        clock.has_reached(deadline)
            && match self.status().time.fetch_update(Relaxed, Relaxed, raise) {
                Ok(_) => true,
                Err(fixed) => deadline.0 <= fixed & !TIME_FIXED,
            }
    }
}

/// A transaction's handle on its claims.
pub struct Claims(NonNull<Status>);

impl Claims {
    #[inline]
    pub fn new(count: usize) -> Self {
        let status = || Status { committed: AtomicBool::new(false), time: AtomicU64::new(0), claims: SmallVec::new() };
        let status = Block::new_with(status).into_raw();
        let null = || AtomicPtr::new(ptr::null_mut());
        // SAFETY: just allocated, and not yet shared.
        unsafe {
            (*status).claims.reserve_exact(count);
            (0..count).for_each(|_| (*status).claims.push(Claim { status, before: null(), after: null() }));
            Claims(NonNull::new_unchecked(status))
        }
    }

    fn status(&self) -> &Status {
        // SAFETY: allocated until `retire`.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn get(&self, index: usize) -> &Claim {
        &self.status().claims[index]
    }

    /// The transaction's time, read from the clock on first use. All its keys are reserved by then.
    pub fn now(&self, clock: &Clock) -> Millis {
        let fix = |time: u64| (time & TIME_FIXED == 0).then(|| time.max(clock.now().0) | TIME_FIXED);
        let _ = self.status().time.fetch_update(Relaxed, Relaxed, fix);
        Millis(self.status().time.load(Relaxed) & !TIME_FIXED)
    }

    /// The moment the transaction takes effect.
    #[inline]
    pub fn commit(&self) {
        self.status().committed.store(true, SeqCst);
    }

    /// # Safety
    /// No cell points to a claim any more, and `self` is not used again.
    pub unsafe fn retire(&self, pinned: &Pinned<'_>) {
        let bytes = size_of::<Status>() + size_of_val(&self.status().claims[..]);
        // SAFETY: the caller's promise.
        pinned.retire(unsafe { Block::garbage(self.0.as_ptr()) }, bytes);
    }
}
