//! An allocator that poisons what a race frees and keeps it out of use, and that counts blocks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Range;

use crate::execution::is_racing;

pub const POISON: u8 = 0xdd;
const MOST_FREES: usize = 2048;

thread_local! {
    // None of these allocates or has a destructor, so the allocator can always use them.
    static FREED: [Cell<(*mut u8, Layout)>; MOST_FREES] =
        const { [const { Cell::new((std::ptr::null_mut(), Layout::new::<u8>())) }; MOST_FREES] };
    static FREED_COUNT: Cell<usize> = const { Cell::new(0) };
    static REPORTED_COUNT: Cell<usize> = const { Cell::new(0) };
    static LIVE_BLOCKS: Cell<isize> = const { Cell::new(0) };
}

struct Poisoning;

#[global_allocator]
static ALLOCATOR: Poisoning = Poisoning;

// SAFETY: every block comes from the system's allocator, and goes back to it at most once.
unsafe impl GlobalAlloc for Poisoning {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BLOCKS.set(LIVE_BLOCKS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BLOCKS.set(LIVE_BLOCKS.get() - 1);
        if !is_racing() {
            // SAFETY: the caller's promise.
            return unsafe { System.dealloc(block, layout) };
        }
        // SAFETY: the block is still allocated.
        unsafe { block.write_bytes(POISON, layout.size()) };
        FREED.with(|freed| freed[FREED_COUNT.replace(FREED_COUNT.get() + 1)].set((block, layout)));
    }
}

/// The addresses of a block that the race has freed, each block once.
pub fn next_freed() -> Option<Range<usize>> {
    let index = REPORTED_COUNT.get();
    (index < FREED_COUNT.get()).then(|| {
        REPORTED_COUNT.set(index + 1);
        let (block, layout) = FREED.with(|freed| freed[index].get());
        block.addr()..block.addr() + layout.size()
    })
}

pub fn live_blocks() -> isize {
    LIVE_BLOCKS.get()
}

/// Really frees what the race has freed.
pub fn finish() {
    REPORTED_COUNT.set(0);
    FREED.with(|freed| {
        for (block, layout) in freed[..FREED_COUNT.replace(0)].iter().map(Cell::get) {
            // SAFETY: `dealloc` kept the block, and it is released only here.
            unsafe {
                let bytes = std::slice::from_raw_parts(block, layout.size());
                assert!(bytes.iter().all(|&byte| byte == POISON), "freed memory was written to, or freed twice");
                System.dealloc(block, layout);
            }
        }
    });
}
