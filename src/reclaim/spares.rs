//! Freed blocks, kept for the next writes.
//!
//! Garbage is freed hundreds of blocks at a time, often by another thread than
//! allocated it, which is the worst case for an allocator's per-thread caches.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::{self, NonNull};

use crate::tuning::SPARE_BLOCK_BYTES;

/// Of every block.
pub const ALIGN: usize = 16;
/// Sizes are rounded up to 8 past a multiple of 16, which common allocators do anyway.
const SLACK: usize = 8;
const KEPT_CLASSES: usize = 176;

/// The sizes that share one layout.
#[derive(Clone, Copy)]
pub struct Class(usize);

impl Class {
    #[inline]
    pub fn of(size: usize) -> Self {
        Class((size + ALIGN - 1 - SLACK) / ALIGN)
    }

    #[inline]
    fn size(self) -> usize {
        self.0 * ALIGN + SLACK
    }

    #[inline]
    pub fn layout(self) -> Layout {
        Layout::from_size_align(self.size(), ALIGN).expect("a block fits in memory")
    }
}

pub struct Spares {
    /// Bytes that may still be kept.
    room: Cell<usize>,
    /// For each class, a list that is linked through the blocks' first words.
    lists: [Cell<*mut u8>; KEPT_CLASSES],
}

impl Spares {
    pub fn new() -> Self {
        Spares { room: Cell::new(SPARE_BLOCK_BYTES), lists: [const { Cell::new(ptr::null_mut()) }; KEPT_CLASSES] }
    }

    #[inline]
    pub fn take(&self, class: Class) -> Option<NonNull<u8>> {
        let list = self.lists.get(class.0)?;
        let block = NonNull::new(list.get())?;
        // SAFETY: `keep` linked the block.
        list.set(unsafe { block.cast().read() });
        self.room.set(self.room.get() + class.size());
        Some(block)
    }

    /// `None` if there is no room for the block.
    ///
    /// # Safety
    /// `block` has the class's layout, and nobody uses it once it is kept.
    #[inline]
    pub unsafe fn keep(&self, block: NonNull<u8>, class: Class) -> Option<()> {
        let list = self.lists.get(class.0)?;
        self.room.set(self.room.get().checked_sub(class.size())?);
        // SAFETY: the block is ours, and has room for a link.
        unsafe { block.cast().write(list.replace(block.as_ptr())) };
        Some(())
    }

    /// Spares that leave no room for `bytes` more are probably of sizes that nobody wants.
    pub fn make_room_for(&self, bytes: usize) {
        if self.room.get() < bytes.min(SPARE_BLOCK_BYTES) {
            self.release();
        }
    }

    pub fn release(&self) {
        for class in (0..KEPT_CLASSES).map(Class) {
            while let Some(block) = self.take(class) {
                // SAFETY: the block is ours, and has its class's layout.
                unsafe { alloc::dealloc(block.as_ptr(), class.layout()) };
            }
        }
    }
}
