//! Allocation of the small blocks that every write makes and retires.
//!
//! Garbage is freed hundreds of blocks at a time, often by another thread than
//! allocated it. That is the worst case for an allocator's per-thread caches,
//! so each thread keeps the blocks that it frees for its own next writes. All
//! memory still comes from, and returns to, the global allocator.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use super::huge_pages;
use crate::tuning::{REUSES_MEMORY, SPARE_BLOCK_BYTES};

/// Of every block.
pub const ALIGN: usize = 16;
/// Sizes are rounded up to 8 past a multiple of 16, which common allocators do anyway.
const SLACK: usize = 8;
const CLASSES: usize = 176;

struct Spares {
    /// For each size class, a list that is linked through the blocks' first words.
    lists: [Cell<*mut u8>; CLASSES],
    /// Bytes that may still be kept. Zero unless the thread is sure to release them when it ends.
    room: Cell<usize>,
}

// With no destructor and no atomics, this needs nothing from `sync`.
std::thread_local! {
    static SPARES: Spares = const { Spares { lists: [const { Cell::new(ptr::null_mut()) }; CLASSES], room: Cell::new(0) } };
}

#[inline]
fn class_of(size: usize) -> usize {
    (size + ALIGN - 1 - SLACK) / ALIGN
}

#[inline]
fn size_of_class(class: usize) -> usize {
    class * ALIGN + SLACK
}

fn layout(class: usize) -> Layout {
    Layout::from_size_align(size_of_class(class), ALIGN).expect("a block is small")
}

/// At least `size` uninitialised bytes.
#[inline]
pub fn allocate(size: usize) -> NonNull<u8> {
    let class = class_of(size);
    let spare = SPARES.with(|spares| {
        let list = spares.lists.get(class)?;
        let block = NonNull::new(list.get())?;
        // SAFETY: `free` linked the block.
        list.set(unsafe { block.cast().read() });
        spares.room.set(spares.room.get() + size_of_class(class));
        Some(block)
    });
    spare.unwrap_or_else(|| allocate_new(class))
}

#[inline(never)]
fn allocate_new(class: usize) -> NonNull<u8> {
    // SAFETY: no class is empty.
    let block = NonNull::new(unsafe { alloc::alloc(layout(class)) });
    let block = block.unwrap_or_else(|| alloc::handle_alloc_error(layout(class)));
    huge_pages::note_allocated(block.as_ptr(), size_of_class(class));
    block
}

/// # Safety
/// `block` came from `allocate_new(class)`, and nobody uses it afterwards.
unsafe fn deallocate(block: NonNull<u8>, class: usize) {
    huge_pages::note_freed(block.as_ptr(), size_of_class(class));
    // SAFETY: the caller's promise.
    unsafe { alloc::dealloc(block.as_ptr(), layout(class)) }
}

/// # Safety
/// `block` came from `allocate(size)`, and nobody uses it afterwards.
#[inline]
pub unsafe fn free(block: NonNull<u8>, size: usize) {
    let class = class_of(size);
    // SAFETY: the block is ours, has room for a link, and has this layout.
    SPARES.with(|spares| unsafe {
        match (spares.lists.get(class), spares.room.get().checked_sub(size_of_class(class))) {
            (Some(list), Some(room)) => {
                block.cast().write(list.replace(block.as_ptr()));
                spares.room.set(room);
            }
            _ => deallocate(block, class),
        }
    });
}

/// Returns this thread's spare blocks to the allocator, and says whether it may keep new ones.
pub fn release_spares(keep_new: bool) {
    SPARES.with(|spares| {
        for (class, list) in spares.lists.iter().enumerate() {
            while let Some(block) = NonNull::new(list.get()) {
                // SAFETY: `free` linked the block, which has its class's layout.
                unsafe {
                    list.set(block.cast().read());
                    deallocate(block, class);
                }
            }
        }
        spares.room.set(if keep_new && REUSES_MEMORY { SPARE_BLOCK_BYTES } else { 0 });
    });
}

/// Releases the spares if they lack room for `bytes` more. They are then probably of sizes that nobody wants.
pub fn make_room_for(bytes: usize) {
    if SPARES.with(|spares| spares.room.get() < bytes) {
        release_spares(true);
    }
}

/// A `Box` in a block.
pub struct Block<T>(NonNull<T>);

impl<T> Block<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        Block::new_with(|| value)
    }

    /// Allocating first lets the value be built where it will stay.
    #[inline(always)]
    pub fn new_with(make: impl FnOnce() -> T) -> Self {
        const { assert!(align_of::<T>() <= ALIGN) };
        let block = allocate(size_of::<T>()).cast();
        // SAFETY: the block is large and aligned enough.
        unsafe { block.write(make()) };
        Block(block)
    }

    #[inline]
    pub fn into_raw(self) -> *mut T {
        ManuallyDrop::new(self).0.as_ptr()
    }

    /// # Safety
    /// `raw` came from [`Block::into_raw`], and nobody else uses it afterwards.
    #[inline]
    pub unsafe fn from_raw(raw: *mut T) -> Self {
        // SAFETY: the caller's promise.
        Block(unsafe { NonNull::new_unchecked(raw) })
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Deref for Block<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the block holds a `T` that we own.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Block<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Block<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the block holds a `T` that we own.
        unsafe {
            self.0.drop_in_place();
            free(self.0.cast(), size_of::<T>());
        }
    }
}
