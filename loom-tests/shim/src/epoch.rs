//! Reclamation: the real `crossbeam-epoch`, or a stand-in that takes no steps.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossbeam_epoch::{Collector, Guard, LocalHandle};

use crate::atomic::{check_frees, fence};
use crate::execution::{THREADS, is_racing, me};
use crate::lock::Sleepers;

#[derive(Clone, Copy, PartialEq)]
pub enum Reclaimer {
    /// Frees an object the moment that the last pin from before its retirement ends: no real epoch is earlier.
    Eager,
    /// As `Eager`, but retires only on unpinning, so that its fence cannot stand in for a missing one.
    Batching,
    /// Multiplies the executions, so it suits only two short threads.
    Crossbeam,
}

type Job = Box<dyn FnOnce()>;

struct Deferred {
    /// One bit for each thread whose pin has yet to end.
    pins: u8,
    run: Job,
}

#[derive(Default)]
struct Epoch {
    /// With its handle for each thread.
    crossbeam: Option<(Collector, RefCell<Vec<Rc<LocalHandle>>>)>,
    pin_depths: [Cell<usize>; THREADS],
    /// Each thread's, if it is batching.
    batches: Option<[RefCell<Vec<Job>>; THREADS]>,
    deferred: RefCell<Vec<Deferred>>,
    collecting: Cell<usize>,
    sleepers: Sleepers,
    freed_in_race: Rc<Cell<bool>>,
}

thread_local!(static EPOCH: RefCell<Option<Rc<Epoch>>> = const { RefCell::new(None) });

fn epoch() -> Rc<Epoch> {
    EPOCH.with_borrow(Clone::clone).expect("a model is running")
}

pub fn start(reclaimer: Reclaimer) {
    let crossbeam = (reclaimer == Reclaimer::Crossbeam).then(Default::default);
    let batches = (reclaimer == Reclaimer::Batching).then(Default::default);
    EPOCH.set(Some(Rc::new(Epoch { crossbeam, batches, ..Epoch::default() })));
}

/// Registers the threads and clears the garbage of the setup, both of which would only multiply the schedules.
pub fn prepare_race(threads: usize) {
    let epoch = epoch();
    (0..=threads).filter_map(|thread| epoch.handle(thread)).for_each(|handle| drop(handle.pin()));
    collect();
}

/// Frees all the rest, and tells whether the race itself freed anything.
pub fn finish() -> bool {
    EPOCH.take().is_some_and(|epoch| epoch.freed_in_race.get())
}

/// Moves the real epoch on far enough to free all that this thread has retired, unless another is pinned.
pub fn collect() {
    (0..2).for_each(|_| register_with_epoch().pin().flush());
}

/// The library sleeps only while it waits for a grace period.
pub fn sleep(_: Duration) {
    let epoch = epoch();
    if epoch.crossbeam.is_some() {
        loom::thread::yield_now();
    } else if epoch.pins() != 0 || epoch.collecting.get() > 0 {
        epoch.sleepers.sleep();
    }
}

impl Epoch {
    fn handle(&self, thread: usize) -> Option<Rc<LocalHandle>> {
        let (collector, handles) = self.crossbeam.as_ref()?;
        while handles.borrow().len() <= thread {
            let handle = Rc::new(collector.register());
            handles.borrow_mut().push(handle);
        }
        Some(Rc::clone(&handles.borrow()[thread]))
    }

    fn pins(&self) -> u8 {
        (0..THREADS).filter(|&thread| self.pin_depths[thread].get() > 0).map(|thread| 1 << thread).sum()
    }

    fn pin(&self, thread: usize) {
        if self.pin_depths[thread].replace(self.pin_depths[thread].get() + 1) == 0 {
            fence(SeqCst);
        }
    }

    fn defer(&self, run: Job) {
        fence(SeqCst);
        self.deferred.borrow_mut().push(Deferred { pins: self.pins(), run });
    }

    fn unpin(&self, thread: usize) {
        if self.pin_depths[thread].replace(self.pin_depths[thread].get() - 1) > 1 {
            return;
        }
        self.batches.iter().flat_map(|batches| batches[thread].take()).for_each(|run| self.defer(run));
        fence(SeqCst);
        let is_due = |deferred: &mut Deferred| {
            deferred.pins &= !(1 << thread);
            deferred.pins == 0
        };
        let due: Vec<_> = self.deferred.borrow_mut().extract_if(.., is_due).collect();
        if !due.is_empty() {
            self.collecting.update(|threads| threads + 1);
            due.into_iter().for_each(|deferred| (deferred.run)());
            self.collecting.update(|threads| threads - 1);
            fence(SeqCst);
            self.sleepers.wake_all();
        }
    }
}

pub struct EpochHandle;

pub fn register_with_epoch() -> EpochHandle {
    EpochHandle
}

impl EpochHandle {
    pub fn pin(&self) -> EpochGuard {
        check_frees();
        let (epoch, thread) = (epoch(), me());
        let crossbeam = epoch.handle(thread).map(|handle| handle.pin());
        if crossbeam.is_none() {
            epoch.pin(thread);
        }
        EpochGuard { epoch, thread, crossbeam }
    }
}

pub struct EpochGuard {
    epoch: Rc<Epoch>,
    thread: usize,
    crossbeam: Option<Guard>,
}

impl EpochGuard {
    pub fn defer(&self, function: impl FnOnce() + Send + 'static) {
        check_frees();
        let freed_in_race = Rc::clone(&self.epoch.freed_in_race);
        let run = move || {
            freed_in_race.update(|freed| freed || is_racing());
            function();
            check_frees();
        };
        match (&self.crossbeam, &self.epoch.batches) {
            // SAFETY: `function` could be sent, and loom's threads all run on one real thread.
            (Some(guard), _) => unsafe { guard.defer_unchecked(run) },
            (None, Some(batches)) => batches[self.thread].borrow_mut().push(Box::new(run)),
            (None, None) => self.epoch.defer(Box::new(run)),
        }
    }

    pub fn flush(&self) {
        check_frees();
        self.crossbeam.iter().for_each(Guard::flush);
    }
}

impl Drop for EpochGuard {
    fn drop(&mut self) {
        check_frees();
        if self.crossbeam.is_none() {
            self.epoch.unpin(self.thread);
        }
    }
}
