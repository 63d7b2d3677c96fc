//! A stand-in for the library's epoch, which takes no steps.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

use crate::atomic::{check_frees, fence};
use crate::execution::{THREADS, me};
use crate::lock::Sleepers;

#[derive(Clone, Copy, PartialEq)]
pub enum Reclaimer {
    /// Frees an object the moment that the last pin from before its retirement ends: no real epoch is earlier.
    Eager,
    /// As `Eager`, but retires only on unpinning, so that its fence cannot stand in for a missing one.
    Batching,
    /// The library's own epoch. It multiplies the executions, so it suits only short threads.
    Real,
}

type Job = Box<dyn FnOnce()>;

struct Deferred {
    /// One bit for each thread whose pin has yet to end.
    pins: u8,
    run: Job,
}

#[derive(Default)]
struct Epoch {
    is_unused: bool,
    pin_depths: [Cell<usize>; THREADS],
    /// Each thread's, if it is batching.
    batches: Option<[RefCell<Vec<Job>>; THREADS]>,
    deferred: RefCell<Vec<Deferred>>,
    sleepers: Sleepers,
}

thread_local!(static EPOCH: RefCell<Option<Rc<Epoch>>> = const { RefCell::new(None) });

fn epoch() -> Rc<Epoch> {
    EPOCH.with_borrow(Clone::clone).expect("a model is running")
}

pub fn start(reclaimer: Reclaimer) {
    let batches = (reclaimer == Reclaimer::Batching).then(Default::default);
    EPOCH.set(Some(Rc::new(Epoch { is_unused: reclaimer == Reclaimer::Real, batches, ..Epoch::default() })));
}

pub fn finish() {
    EPOCH.take();
}

pub fn is_chosen() -> bool {
    !epoch().is_unused
}

/// Waits until every pin that exists now has ended.
pub fn wait_for_pins() {
    let (epoch, has_ended) = (epoch(), Rc::new(Cell::new(false)));
    let ended = Rc::clone(&has_ended);
    let guard = pin();
    epoch.defer(Box::new(move || ended.set(true)));
    drop(guard);
    while !has_ended.get() {
        epoch.sleepers.sleep();
    }
    fence(SeqCst);
}

impl Epoch {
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
            due.into_iter().for_each(|deferred| (deferred.run)());
            fence(SeqCst);
            self.sleepers.wake_all();
        }
    }
}

/// `None` if the model runs on the real epoch.
pub fn pin() -> Option<Guard> {
    check_frees();
    let (epoch, thread) = (Some(epoch()).filter(|epoch| !epoch.is_unused)?, me());
    epoch.pin(thread);
    Some(Guard { epoch, thread })
}

pub struct Guard {
    epoch: Rc<Epoch>,
    thread: usize,
}

impl Guard {
    pub fn defer(&self, function: impl FnOnce() + Send + 'static) {
        check_frees();
        let run = Box::new(move || {
            function();
            check_frees();
        });
        match &self.epoch.batches {
            Some(batches) => batches[self.thread].borrow_mut().push(run),
            None => self.epoch.defer(run),
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        check_frees();
        self.epoch.unpin(self.thread);
    }
}
