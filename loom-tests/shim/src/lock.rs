//! Locks with `parking_lot`'s interface, in which loom sees every step and every wait.

use std::cell::{Cell, OnceCell, RefCell};
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::atomic::check_frees;
use crate::execution::is_racing;

pub type Mutex<T> = lock_api::Mutex<RawMutex, T>;
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;
pub type RwLock<T> = lock_api::RwLock<RawRwLock, T>;
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;

/// Threads that wait for a change. Loom reports a deadlock if it never comes.
#[derive(Default)]
pub struct Sleepers(RefCell<Vec<loom::thread::Thread>>);

impl Sleepers {
    pub const fn new() -> Self {
        Sleepers(RefCell::new(Vec::new()))
    }

    pub fn sleep(&self) {
        check_frees();
        self.0.borrow_mut().push(loom::thread::current());
        loom::thread::park();
    }

    pub fn wake_all(&self) {
        self.0.take().iter().for_each(loom::thread::Thread::unpark);
    }
}

/// A value whose every use is one step, which acquires and releases.
pub struct Monitor<T> {
    value: Cell<T>,
    /// Made on first use, because locks are built in constants.
    step: OnceCell<loom::sync::Mutex<()>>,
    sleepers: Sleepers,
}

// SAFETY: loom's threads all run on one real thread.
unsafe impl<T> Send for Monitor<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Monitor<T> {}

impl<T> Monitor<T> {
    pub const fn new(value: T) -> Self {
        Monitor { value: Cell::new(value), step: OnceCell::new(), sleepers: Sleepers::new() }
    }

    fn enter(&self) -> &Cell<T> {
        if is_racing() {
            check_frees();
            drop(self.step.get_or_init(Default::default).lock());
        }
        &self.value
    }
}

impl<T: Copy> Monitor<T> {
    /// Makes the change if there is one.
    pub fn try_change(&self, change: impl Fn(T) -> Option<T>) -> bool {
        change(self.enter().get()).map(|new| self.value.set(new)).is_some()
    }

    /// Waits until there is a change to make.
    pub fn change_when(&self, change: impl Fn(T) -> Option<T>) {
        while !self.try_change(&change) {
            self.sleepers.sleep();
        }
    }

    /// Makes a change that others may be waiting for.
    pub fn release(&self, change: impl Fn(T) -> T) {
        self.try_change(|old| Some(change(old)));
        self.sleepers.wake_all();
    }
}

/// The number of readers, or `WRITER`.
pub struct RawRwLock(Monitor<isize>);

const WRITER: isize = -1;

fn add_reader(holders: isize) -> Option<isize> {
    (holders != WRITER).then_some(holders + 1)
}

fn add_writer(holders: isize) -> Option<isize> {
    (holders == 0).then_some(WRITER)
}

// SAFETY: `add_reader` and `add_writer` admit either readers or one writer.
unsafe impl lock_api::RawRwLock for RawRwLock {
    const INIT: Self = RawRwLock(Monitor::new(0));
    type GuardMarker = lock_api::GuardNoSend;

    fn lock_shared(&self) {
        self.0.change_when(add_reader);
    }

    fn try_lock_shared(&self) -> bool {
        self.0.try_change(add_reader)
    }

    unsafe fn unlock_shared(&self) {
        self.0.release(|readers| readers - 1);
    }

    fn lock_exclusive(&self) {
        self.0.change_when(add_writer);
    }

    fn try_lock_exclusive(&self) -> bool {
        self.0.try_change(add_writer)
    }

    unsafe fn unlock_exclusive(&self) {
        self.0.release(|_| 0);
    }
}

// SAFETY: loom tries every successor, the fair one included.
unsafe impl lock_api::RawRwLockFair for RawRwLock {
    unsafe fn unlock_shared_fair(&self) {
        // SAFETY: the caller's promise.
        unsafe { lock_api::RawRwLock::unlock_shared(self) }
    }

    unsafe fn unlock_exclusive_fair(&self) {
        // SAFETY: the caller's promise.
        unsafe { lock_api::RawRwLock::unlock_exclusive(self) }
    }
}

// SAFETY: no writer can come between.
unsafe impl lock_api::RawRwLockDowngrade for RawRwLock {
    unsafe fn downgrade(&self) {
        self.0.release(|_| 1);
    }
}

// SAFETY: these are plain attempts, whose time runs out at once.
unsafe impl lock_api::RawRwLockTimed for RawRwLock {
    type Duration = Duration;
    type Instant = Instant;

    fn try_lock_shared_for(&self, _: Duration) -> bool {
        self.0.try_change(add_reader)
    }

    fn try_lock_shared_until(&self, _: Instant) -> bool {
        self.0.try_change(add_reader)
    }

    fn try_lock_exclusive_for(&self, _: Duration) -> bool {
        self.0.try_change(add_writer)
    }

    fn try_lock_exclusive_until(&self, _: Instant) -> bool {
        self.0.try_change(add_writer)
    }
}

pub struct RawMutex(Monitor<isize>);

// SAFETY: `add_writer` admits one holder.
unsafe impl lock_api::RawMutex for RawMutex {
    const INIT: Self = RawMutex(Monitor::new(0));
    type GuardMarker = lock_api::GuardNoSend;

    fn lock(&self) {
        self.0.change_when(add_writer);
    }

    fn try_lock(&self) -> bool {
        self.0.try_change(add_writer)
    }

    unsafe fn unlock(&self) {
        self.0.release(|_| 0);
    }
}

// SAFETY: both take the lock. Their time never runs out, or a caller that tries again would spin without end.
unsafe impl lock_api::RawMutexTimed for RawMutex {
    type Duration = Duration;
    type Instant = Instant;

    fn try_lock_for(&self, _: Duration) -> bool {
        self.0.change_when(add_writer);
        true
    }

    fn try_lock_until(&self, _: Instant) -> bool {
        self.try_lock_for(Duration::MAX)
    }
}

/// Holds whether it has been rung.
pub struct Bell(Monitor<bool>);

impl Bell {
    #[expect(clippy::new_without_default, reason = "the library does not use it")]
    pub const fn new() -> Self {
        Bell(Monitor::new(false))
    }

    pub fn ring(&self) {
        self.0.release(|_| true);
    }

    /// Silences the bell, and tells whether it had been rung.
    pub fn answer(&self) -> bool {
        self.0.try_change(|is_rung| is_rung.then_some(false))
    }

    /// A timeout runs out at once.
    pub fn wait(&self, timeout: Option<Duration>) {
        match timeout {
            Some(_) => _ = self.answer(),
            None => self.0.change_when(|is_rung| is_rung.then_some(false)),
        }
    }
}

pub struct AtomicWaker(Monitor<Option<Waker>>);

impl AtomicWaker {
    #[expect(clippy::new_without_default, reason = "the library does not use it")]
    pub fn new() -> Self {
        AtomicWaker(Monitor::new(None))
    }

    pub fn register(&self, waker: &Waker) {
        self.0.enter().set(Some(waker.clone()));
    }

    pub fn take(&self) -> Option<Waker> {
        self.0.enter().take()
    }

    pub fn wake(&self) {
        self.take().into_iter().for_each(Waker::wake);
    }
}
