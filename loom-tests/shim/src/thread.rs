//! Parking, and a janitor thread that runs only where a model asks for it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use crate::lock::Monitor;

crate::local_to_model_thread! {
    static CURRENT: Thread = Thread::new();
    static HAS_RESTED: Cell<bool> = Cell::new(false);
}
thread_local!(static JANITOR: Cell<Option<Box<dyn FnOnce()>>> = const { Cell::new(None) });

/// Holds whether it has been unparked.
#[derive(Clone)]
pub struct Thread(Arc<Monitor<bool>>);

impl Thread {
    fn new() -> Self {
        Thread(Arc::new(Monitor::new(false)))
    }

    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn unpark(&self) {
        self.0.release(|_| true);
    }
}

pub fn current() -> Thread {
    CURRENT.with(Thread::clone)
}

/// Never wakes spuriously, so a lost wake-up is a deadlock.
pub fn park() {
    current().0.change_when(|unparked| unparked.then_some(false));
}

/// Only the janitor calls this in a model. Its first rest ends at once, and its second ends the round.
pub fn park_timeout(_: Duration) {
    if HAS_RESTED.replace(true) {
        panic::resume_unwind(Box::new(()));
    }
}

/// Runs one round of the store's janitor on this thread. A store has one round to give.
pub fn run_janitor() {
    let janitor = JANITOR.take().expect("the janitor has run already");
    panic::catch_unwind(AssertUnwindSafe(janitor)).expect_err("the janitor stops only with its store");
}

#[derive(Default)]
pub struct Builder;

impl Builder {
    pub fn new() -> Self {
        Builder
    }

    pub fn name(self, _: String) -> Self {
        self
    }

    pub fn spawn(self, janitor: impl FnOnce() + 'static) -> std::io::Result<JoinHandle<()>> {
        JANITOR.set(Some(Box::new(janitor)));
        Ok(JoinHandle(Thread::new(), ()))
    }
}

pub struct JoinHandle<T>(Thread, T);

impl<T> JoinHandle<T> {
    pub fn thread(&self) -> &Thread {
        &self.0
    }

    pub fn join(self) -> std::thread::Result<T> {
        JANITOR.take();
        Ok(self.1)
    }
}
