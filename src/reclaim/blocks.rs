//! Allocation of the small blocks that every write makes and retires.
//!
//! A pinned thread reuses the [spares](super::spares) of its seat. All memory
//! still comes from, and returns to, the global allocator.
#![allow(unsafe_code)]

use std::alloc;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::epoch::{borrow_spares, with_spares};
use super::garbage::Garbage;
pub use super::spares::ALIGN;
use super::spares::Class;

/// At least `size` uninitialised bytes.
#[inline]
pub fn allocate(size: usize) -> NonNull<u8> {
    let class = Class::of(size);
    // SAFETY: no class is empty.
    let block =
        borrow_spares(|spares| spares.take(class)).or_else(|| NonNull::new(unsafe { alloc::alloc(class.layout()) }));
    block.unwrap_or_else(|| alloc::handle_alloc_error(class.layout()))
}

/// # Safety
/// `block` came from `allocate(size)`, and nobody uses it afterwards.
#[inline]
pub unsafe fn free(block: NonNull<u8>, size: usize) {
    let class = Class::of(size);
    // SAFETY: the caller's promise.
    unsafe {
        with_spares(|spares| spares.keep(block, class))
            .unwrap_or_else(|| alloc::dealloc(block.as_ptr(), class.layout()))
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

    /// # Safety
    /// `raw` came from [`Block::into_raw`], and is otherwise as for [`Garbage::new`].
    #[inline]
    pub unsafe fn garbage(raw: *mut T) -> Garbage {
        unsafe fn free<T>(raw: *mut ()) {
            // SAFETY: the contract of `garbage`.
            drop(unsafe { Block::from_raw(raw.cast::<T>()) });
        }
        // SAFETY: the caller's promise.
        unsafe { Garbage::new(raw.cast(), free::<T>) }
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
