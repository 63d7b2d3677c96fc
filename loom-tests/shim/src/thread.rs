//! Parking, and background threads that never run. A model calls their work itself, where it wants it.

use std::sync::Arc;
use std::time::Duration;

use crate::lock::Monitor;

crate::local_to_model_thread! {
    static CURRENT: Thread = Thread::new();
}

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

pub fn park_timeout(_: Duration) {
    unreachable!("no model may depend on real time");
}

pub fn sleep(_: Duration) {
    loom::thread::yield_now();
}

pub fn scope<R>(body: impl FnOnce(()) -> R) -> R {
    body(())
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

    pub fn spawn(self, _: impl FnOnce() + 'static) -> std::io::Result<JoinHandle<()>> {
        Ok(JoinHandle(Thread::new(), ()))
    }

    /// Fails, so that the library does the work on the calling thread.
    pub fn spawn_scoped<T>(self, (): (), _: impl FnOnce() -> T) -> std::io::Result<JoinHandle<T>> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

pub struct JoinHandle<T>(Thread, T);

impl<T> JoinHandle<T> {
    pub fn thread(&self) -> &Thread {
        &self.0
    }

    pub fn join(self) -> std::thread::Result<T> {
        Ok(self.1)
    }
}
