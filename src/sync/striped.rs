//! A reader-writer lock whose readers on different threads touch different cache lines.
//!
//! A reader locks its thread's stripe, and a writer locks them all, in order.
//! Holds last microseconds, which is less than sleeping costs, so both spin first.
#![allow(unsafe_code)]

use std::hint::spin_loop;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::RawRwLock as Stripe;
use parking_lot::lock_api::{GuardNoSend, RawRwLock, RawRwLockDowngrade, RawRwLockFair, RawRwLockTimed};

const STRIPES: usize = 4;
/// About as long as a writer holds the lock.
const SPINS_BEFORE_SLEEP: usize = 400;
/// About as long as a reader holds it.
const SPINS_FOR_READERS: usize = 32;

pub(crate) struct RawStriped([CachePadded<Stripe>; STRIPES]);

#[inline]
fn own_index() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static INDEX: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);
    INDEX.with(|&index| index % STRIPES)
}

#[inline]
fn spin_until(spins: usize, done: impl Fn() -> bool) -> bool {
    done()
        || (0..spins).any(|_| {
            spin_loop();
            done()
        })
}

fn try_exclusive(stripe: &Stripe, spins: usize) -> bool {
    spin_until(spins, || !stripe.is_locked() && stripe.try_lock_exclusive())
}

impl RawStriped {
    #[inline]
    fn own(&self) -> &Stripe {
        &self.0[own_index()]
    }

    fn lock_all_or_none(&self, lock: impl Fn(&Stripe) -> bool) -> bool {
        let locked = self.0.iter().take_while(|stripe| lock(stripe)).count();
        if locked < STRIPES {
            // SAFETY: we have just locked these.
            self.0[..locked].iter().for_each(|stripe| unsafe { stripe.unlock_exclusive() });
        }
        locked == STRIPES
    }
}

// SAFETY: a writer holds every stripe, so it excludes every reader and writer. A guard stays on
// its thread, so a reader unlocks the stripe that it locked.
unsafe impl RawRwLock for RawStriped {
    const INIT: Self = RawStriped([const { CachePadded::new(Stripe::INIT) }; STRIPES]);
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock_shared(&self) {
        let stripe = self.own();
        if !spin_until(SPINS_BEFORE_SLEEP, || stripe.try_lock_shared()) {
            stripe.lock_shared();
        }
    }

    fn try_lock_shared(&self) -> bool {
        self.own().try_lock_shared()
    }

    #[inline]
    unsafe fn unlock_shared(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.own().unlock_shared() }
    }

    fn lock_exclusive(&self) {
        for stripe in &self.0 {
            if !try_exclusive(stripe, SPINS_BEFORE_SLEEP) {
                stripe.lock_exclusive();
            }
        }
    }

    /// Gives readers a moment to finish, or a steady stream of them would make it fail every time.
    fn try_lock_exclusive(&self) -> bool {
        if self.0[0].is_locked_exclusive() {
            return false;
        }
        self.lock_all_or_none(|stripe| try_exclusive(stripe, SPINS_FOR_READERS))
    }

    unsafe fn unlock_exclusive(&self) {
        // SAFETY: the caller's promise.
        self.0.iter().rev().for_each(|stripe| unsafe { stripe.unlock_exclusive() });
    }
}

// SAFETY: each stripe is unlocked as in `RawRwLock`.
unsafe impl RawRwLockFair for RawStriped {
    unsafe fn unlock_shared_fair(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.own().unlock_shared_fair() }
    }

    unsafe fn unlock_exclusive_fair(&self) {
        // SAFETY: the caller's promise.
        self.0.iter().rev().for_each(|stripe| unsafe { stripe.unlock_exclusive_fair() });
    }
}

// SAFETY: the thread's own stripe is held throughout, so no writer comes between.
unsafe impl RawRwLockDowngrade for RawStriped {
    unsafe fn downgrade(&self) {
        let own = own_index();
        for (index, stripe) in self.0.iter().enumerate().rev() {
            // SAFETY: the caller holds every stripe.
            unsafe { if index == own { stripe.downgrade() } else { stripe.unlock_exclusive() } }
        }
    }
}

// SAFETY: these lock what their counterparts in `RawRwLock` do, or nothing.
unsafe impl RawRwLockTimed for RawStriped {
    type Duration = Duration;
    type Instant = Instant;

    fn try_lock_shared_for(&self, timeout: Duration) -> bool {
        self.own().try_lock_shared_for(timeout)
    }

    fn try_lock_shared_until(&self, deadline: Instant) -> bool {
        self.own().try_lock_shared_until(deadline)
    }

    fn try_lock_exclusive_for(&self, timeout: Duration) -> bool {
        self.lock_all_or_none(|stripe| {
            try_exclusive(stripe, SPINS_BEFORE_SLEEP) || stripe.try_lock_exclusive_for(timeout)
        })
    }

    fn try_lock_exclusive_until(&self, deadline: Instant) -> bool {
        self.try_lock_exclusive_for(deadline.saturating_duration_since(Instant::now()))
    }
}
