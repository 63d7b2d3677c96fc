//! A task or thread that waits for a write. Its calls run user code, so make them unpinned.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::task::{Wake, Waker};

use super::{AtomicWaker, thread};

pub struct Waiter(AtomicWaker);

impl Waiter {
    pub(crate) fn new() -> Self {
        Waiter(AtomicWaker::new())
    }

    pub(crate) fn register(&self, waker: &Waker) {
        self.0.register(waker);
    }

    pub(crate) fn wake(&self) {
        // One task's broken waker must not fail another's committed write.
        let _reported_by_the_panic_hook = panic::catch_unwind(AssertUnwindSafe(|| self.0.wake()));
    }

    /// Drops the waker now, because garbage may keep the waiter, and is freed while pinned.
    pub(crate) fn retire(&self) {
        drop(self.0.take());
    }
}

/// Calls `poll` until it gives a result or `deadline` has passed, and sleeps in between until its waker is woken.
pub(crate) fn block_on<R>(
    deadline: Option<std::time::Instant>,
    mut poll: impl FnMut(&Waker) -> Option<R>,
) -> Option<R> {
    struct Unpark(thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Arc::new(Unpark(thread::current())).into();
    loop {
        match (poll(&waker), deadline) {
            (Some(result), _) => return Some(result),
            (None, None) => thread::park(),
            (None, Some(deadline)) => thread::park_timeout(deadline.checked_duration_since(std::time::Instant::now())?),
        }
    }
}
