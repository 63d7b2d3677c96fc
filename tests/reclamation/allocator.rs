//! The system allocator, with its bytes counted.

// An allocator cannot be written without `unsafe`.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
static FREES: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: every request goes unchanged to `System`, and the counters never allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let live = LIVE.fetch_add(layout.size(), Relaxed) + layout.size();
        if live > PEAK.load(Relaxed) {
            PEAK.fetch_max(live, Relaxed);
        }
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's contract is the same as `System`'s.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        FREES.set(FREES.get() + 1);
        // SAFETY: `block` came from `System.alloc` with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

pub fn live_bytes() -> usize {
    LIVE.load(Relaxed)
}

/// The most bytes that were live at once while `work` ran.
pub fn peak_bytes_during(work: impl FnOnce()) -> usize {
    PEAK.store(live_bytes(), Relaxed);
    work();
    PEAK.load(Relaxed)
}

/// How many blocks this thread freed in `work`: a pause, measured without a clock.
pub fn frees_during(work: impl FnOnce()) -> usize {
    let before = FREES.get();
    work();
    FREES.get() - before
}

/// How many bytes this thread allocated in `work`: its copying, measured without a clock.
pub fn bytes_allocated_during(work: impl FnOnce()) -> usize {
    let before = ALLOCATED.get();
    work();
    ALLOCATED.get() - before
}
