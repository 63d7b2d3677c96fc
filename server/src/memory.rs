//! The allocator, which counts the bytes in use for `--maxmemory` and INFO.
//!
//! The resident size would not do: it need not fall after a removal, so a full server would stay
//! full.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use mimalloc::MiMalloc;

pub(crate) const STRIPES: usize = 16;

/// Threads count on separate cache lines. Each stripe wraps; only their sum has a meaning.
static USED: [CachePadded<AtomicUsize>; STRIPES] = [const { CachePadded::new(AtomicUsize::new(0)) }; STRIPES];
static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    // Constant and without a destructor, so that reaching it never allocates or fails.
    static STRIPE: Cell<usize> = const { Cell::new(STRIPES) };
}

/// Which of [`STRIPES`] counters this thread uses.
#[inline]
pub(crate) fn stripe() -> usize {
    if STRIPE.get() >= STRIPES {
        STRIPE.set(THREADS.fetch_add(1, Relaxed) % STRIPES);
    }
    STRIPE.get() % STRIPES
}

#[inline]
fn count(wrapping_change: usize) {
    USED[stripe()].fetch_add(wrapping_change, Relaxed);
}

/// The bytes that the process has allocated and not freed.
pub(crate) fn used() -> usize {
    let sum = USED.iter().fold(0_usize, |sum, stripe| sum.wrapping_add(stripe.load(Relaxed)));
    // The stripes are read one by one, so a release can be seen without its allocation.
    sum.cast_signed().max(0).cast_unsigned()
}

/// Limits the pages that a thread takes back when it frees a block in them. Only a page's owner can release it, and an
/// idle event loop would keep all those that the janitor has emptied since.
pub(crate) fn limit_owned_pages() {
    /// `mi_option_page_max_reclaim` in `mimalloc.h`, which the bindings lack.
    const PAGE_MAX_RECLAIM: libmimalloc_sys::mi_option_t = 41;
    // SAFETY: no other thread has been started yet.
    unsafe { libmimalloc_sys::mi_option_set(PAGE_MAX_RECLAIM, 8) }
}

/// Gives free pages back. By itself mimalloc does that only in the course of later allocations,
/// which an idle server does not make.
pub(crate) fn return_to_system() {
    // SAFETY: it has no preconditions, and touches no block that is in use.
    unsafe { libmimalloc_sys::mi_collect(true) }
}

/// The global allocator of the server's binary.
pub struct CountingAllocator;

// SAFETY: every call goes to `MiMalloc` unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for CountingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        let block = unsafe { MiMalloc.alloc(layout) };
        if !block.is_null() {
            count(layout.size());
        }
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(layout.size().wrapping_neg());
        // SAFETY: the caller's contract is the same, and `MiMalloc` made the block.
        unsafe { MiMalloc.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is the same, and `MiMalloc` made the block.
        let block = unsafe { MiMalloc.realloc(block, layout, new_size) };
        if !block.is_null() {
            count(new_size.wrapping_sub(layout.size()));
        }
        block
    }
}
