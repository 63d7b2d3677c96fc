//! Loom's atomics, with two checks added.
//!
//! Freeing memory counts as a plain write to the atomics in it, so loom reports
//! a free that is not ordered after their every use, even if it came later.
//!
//! To find the steps worth reordering, loom compares a write only with the last
//! access to its atomic. In "load, then compare-and-swap" that is the writer's
//! own load, so the race with an earlier reader would go unexplored. Each
//! reader therefore leaves a mark of its own, which every write touches.

use std::cell::{Cell, OnceCell, RefCell};
use std::marker::PhantomData;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use loom::sync::Notify;
use loom::sync::atomic::AtomicU64 as Word;

use crate::execution::{THREADS, is_racing, me, without_preemption};
use crate::heap;

struct Tracked {
    word: Word,
    /// Where the race last used it.
    address: Cell<Option<usize>>,
    /// Notifying is a step that conflicts with others on the same mark, yet orders no memory.
    marks: [OnceCell<Notify>; THREADS],
}

thread_local!(static ATOMICS: RefCell<Vec<Rc<Tracked>>> = const { RefCell::new(Vec::new()) });

pub fn finish() {
    ATOMICS.take();
}

/// Charges the latest frees to the running thread. Call it before any step at which another might run.
pub fn check_frees() {
    while let Some(block) = heap::next_freed() {
        ATOMICS.with_borrow(|atomics| {
            for atomic in atomics.iter().filter(|atomic| atomic.address.get().is_some_and(|at| block.contains(&at))) {
                // SAFETY: a loom atomic is only an index into loom's own tables.
                unsafe { ptr::read(&atomic.word) }.with_mut(|_| ());
            }
        });
    }
}

pub fn fence(order: Ordering) {
    if is_racing() {
        check_frees();
        loom::sync::atomic::fence(order);
    }
}

pub trait Value: Copy {
    /// False for what lives behind an `Arc`, whose count orders the free without loom seeing it.
    const CHECKS_FREE: bool = true;

    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

/// An index into `ATOMICS`, so that it has the size of the real thing.
pub struct Atomic<T>(usize, PhantomData<fn() -> T>);

pub type AtomicBool = Atomic<bool>;
pub type AtomicPtr<T> = Atomic<*mut T>;
pub type AtomicU32 = Atomic<u32>;
pub type AtomicU64 = Atomic<u64>;

macro_rules! modify {
    ($($name:ident),*) => {$(
        pub fn $name(&self, value: T, order: Ordering) -> T {
            T::from_word(self.step(|word| (word.$name(value.to_word(), order), true)))
        }
    )*};
}

impl<T: Value> Atomic<T> {
    pub fn new(value: T) -> Self {
        if is_racing() {
            // Moves the thread's clock on, or a fence just before this would seem to publish it.
            loom::cell::UnsafeCell::new(()).with(|_| ());
        }
        let tracked = Tracked { word: Word::new(value.to_word()), address: Cell::new(None), marks: Default::default() };
        ATOMICS.with_borrow_mut(|atomics| {
            atomics.push(Rc::new(tracked));
            Atomic(atomics.len() - 1, PhantomData)
        })
    }

    fn tracked(&self) -> Rc<Tracked> {
        // SAFETY: freed memory stays mapped until the execution ends. Volatile, because it may have been poisoned.
        let index = unsafe { ptr::read_volatile(&self.0) };
        ATOMICS.with_borrow(|atomics| atomics.get(index).cloned()).expect("an atomic was used after being freed")
    }

    /// `access` also tells whether it wrote.
    fn step<R>(&self, access: impl FnOnce(&Word) -> (R, bool)) -> R {
        check_frees();
        let tracked = self.tracked();
        let (result, wrote) = access(&tracked.word);
        if is_racing() {
            // Others may have run meanwhile.
            self.tracked();
            tracked.address.set(T::CHECKS_FREE.then_some(ptr::from_ref(self).addr()));
            let me = me();
            without_preemption(|| match wrote {
                false => tracked.marks[me].get_or_init(Notify::new).notify(),
                true => {
                    let others = tracked.marks.iter().enumerate().filter(|&(thread, _)| thread != me);
                    others.filter_map(|(_, mark)| mark.get()).for_each(Notify::notify);
                }
            });
        }
        result
    }

    pub fn load(&self, order: Ordering) -> T {
        T::from_word(self.step(|word| (word.load(order), false)))
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.step(|word| (word.store(value.to_word(), order), true));
    }

    modify!(swap, fetch_add, fetch_sub, fetch_max, fetch_min, fetch_or, fetch_and);

    pub fn compare_exchange(&self, old: T, new: T, success: Ordering, failure: Ordering) -> Result<T, T> {
        let result = self.step(|word| {
            let result = word.compare_exchange(old.to_word(), new.to_word(), success, failure);
            (result, result.is_ok())
        });
        result.map(T::from_word).map_err(T::from_word)
    }

    pub fn fetch_update(&self, set: Ordering, fetch: Ordering, mut update: impl FnMut(T) -> Option<T>) -> Result<T, T> {
        let mut old = self.load(fetch);
        while let Some(new) = update(old) {
            match self.compare_exchange(old, new, set, fetch) {
                Ok(old) => return Ok(old),
                Err(changed) => old = changed,
            }
        }
        Err(old)
    }
}

impl Value for bool {
    const CHECKS_FREE: bool = false;

    fn to_word(self) -> u64 {
        self.into()
    }

    fn from_word(word: u64) -> Self {
        word != 0
    }
}

impl Value for u32 {
    fn to_word(self) -> u64 {
        self.into()
    }

    fn from_word(word: u64) -> Self {
        word as u32
    }
}

impl Value for u64 {
    fn to_word(self) -> u64 {
        self
    }

    fn from_word(word: u64) -> Self {
        word
    }
}

impl<T> Value for *mut T {
    fn to_word(self) -> u64 {
        self.expose_provenance() as u64
    }

    fn from_word(word: u64) -> Self {
        ptr::with_exposed_provenance_mut(word as usize)
    }
}
