//! What a thread is in the middle of: transactions' closures, and work that must not wait.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::time::Duration;

use smallvec::SmallVec;

use super::shared::Engine;
use crate::sync::{Mutex, MutexGuard, thread_local};

/// Longer than a short transaction holds its keys.
const A_MOMENT: Duration = Duration::from_micros(250);
/// A writer frozen during its turn keeps the turnstile although the key is free, so nobody queues there for good.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(10);

// Neither has a destructor, so another thread-local's destructor can still use a store.
thread_local! {
    /// The addresses of the engines whose transaction closures this thread is in.
    static INSIDE: RefCell<ManuallyDrop<SmallVec<[usize; 2]>>> =
        const { RefCell::new(ManuallyDrop::new(SmallVec::new_const())) };
    static MAY_WAIT: Cell<bool> = const { Cell::new(true) };
}

/// Panics inside one of the engine's own transactions, where a write would wait for itself.
#[inline]
#[track_caller]
pub fn check_outside(engine: &Engine) {
    let is_inside = INSIDE.with(|inside| inside.borrow().iter().any(|&other| other == ptr::from_ref(engine).addr()));
    assert!(!is_inside, "a store was called from inside its own transaction: use the closure's argument");
}

/// Runs a transaction's closure, during which [`check_outside`] refuses `engine`.
#[inline]
pub fn shielding<R>(engine: &Engine, closure: impl FnOnce() -> R) -> R {
    struct Leave;
    impl Drop for Leave {
        #[inline]
        fn drop(&mut self) {
            INSIDE.with(|inside| {
                let mut inside = inside.borrow_mut();
                inside.pop();
                inside.shrink_to_fit();
            });
        }
    }
    INSIDE.with(|inside| inside.borrow_mut().push(ptr::from_ref(engine).addr()));
    let _leave = Leave;
    closure()
}

/// The error of [`Store::without_waiting`](crate::Store::without_waiting).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the write would have to wait for a key that is reserved")]
pub struct WouldWait;

pub fn without_waiting<R>(work: impl FnOnce() -> R) -> Result<R, WouldWait> {
    let before = MAY_WAIT.replace(false);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    MAY_WAIT.set(before);
    outcome.map_err(|panic| *panic.downcast().unwrap_or_else(|other| panic::resume_unwind(other)))
}

/// Locks a cell's turnstile for a transaction. Call it unpinned.
pub fn wait_at(turnstile: &Mutex<()>) -> MutexGuard<'_, ()> {
    if MAY_WAIT.get() { turnstile.lock() } else { turnstile.try_lock_for(A_MOMENT).unwrap_or_else(|| give_up()) }
}

/// Locks a cell's turnstile for a direct write. If that takes too long, the writer calls [`keep_waiting`].
pub fn wait_briefly_at(turnstile: &Mutex<()>) -> Option<MutexGuard<'_, ()>> {
    turnstile.try_lock_for(if MAY_WAIT.get() { LOOK_AGAIN_AFTER } else { A_MOMENT })
}

pub fn keep_waiting() {
    if !MAY_WAIT.get() {
        give_up();
    }
}

fn give_up() -> ! {
    panic::resume_unwind(Box::new(WouldWait))
}
