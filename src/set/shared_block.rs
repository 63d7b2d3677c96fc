//! The allocation behind a packed set: a reference count, its meta and its bytes, in one block.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::slice;

use super::meta::Meta;
use crate::log::Stamp;
use crate::reclaim::blocks;
use crate::sync::AtomicU32;
use crate::sync::Ordering::{AcqRel, Acquire, Relaxed};

#[repr(C)]
struct Header {
    /// These two come first, as in a commit.
    meta: Meta,
    stamp: Stamp,
    references: AtomicU32,
    len: u32,
}

/// Immutable while it is shared.
pub struct SharedBlock(NonNull<Header>);

// SAFETY: it owns plain bytes, and its count is atomic.
unsafe impl Send for SharedBlock {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedBlock {}

impl SharedBlock {
    /// A block of `len` bytes, which `fill` receives zeroed.
    #[inline]
    pub fn new(meta: Meta, len: usize, fill: impl FnOnce(&mut [u8])) -> Self {
        let header = Header {
            meta,
            stamp: Stamp::new(),
            references: AtomicU32::new(1),
            len: len.try_into().expect("a packed set is small"),
        };
        let block = SharedBlock(blocks::allocate(size_of::<Header>() + len).cast());
        // SAFETY: the block has room for the header and `len` bytes, and is not shared yet.
        fill(unsafe {
            block.0.write(header);
            let bytes = block.0.add(1).cast::<u8>();
            bytes.write_bytes(0, len);
            slice::from_raw_parts_mut(bytes.as_ptr(), len)
        });
        block
    }

    #[inline]
    pub fn as_raw(&self) -> *mut () {
        self.0.as_ptr().cast()
    }

    /// Borrows the reference that `raw` stands for. Dropping the inner value gives it up.
    ///
    /// # Safety
    /// `raw` came from [`SharedBlock::as_raw`], and the block is allocated while the result is used.
    #[inline]
    pub unsafe fn from_raw(raw: *mut ()) -> ManuallyDrop<Self> {
        // SAFETY: the caller's promise.
        ManuallyDrop::new(SharedBlock(unsafe { NonNull::new_unchecked(raw.cast()) }))
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: our reference keeps it allocated.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `new` initialised them.
        unsafe { slice::from_raw_parts(self.0.add(1).cast().as_ptr(), self.header().len as usize) }
    }

    #[inline]
    pub fn size(&self) -> usize {
        size_of::<Header>() + self.bytes().len()
    }

    /// For a block that no key has, and so no pinned reader can be cloning.
    #[inline]
    fn is_unique(&self) -> bool {
        // Acquire pairs with the release of the other references.
        self.header().references.load(Acquire) == 1
    }

    #[inline]
    pub fn with_meta(mut self, meta: Meta) -> Self {
        if !self.is_unique() {
            return SharedBlock::new(meta, self.bytes().len(), |bytes| bytes.copy_from_slice(self.bytes()));
        }
        // SAFETY: nobody else has the block.
        unsafe { self.0.as_mut() }.meta = meta;
        self
    }
}

impl Clone for SharedBlock {
    #[inline]
    fn clone(&self) -> Self {
        // As `Arc` does, when leaked references could make the count wrap.
        if self.header().references.fetch_add(1, Relaxed) > u32::MAX / 2 {
            std::process::abort();
        }
        SharedBlock(self.0)
    }
}

impl Drop for SharedBlock {
    #[inline]
    fn drop(&mut self) {
        // AcqRel orders every other reference's use before the free.
        if self.is_unique() || self.header().references.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: this was the last reference.
            unsafe { blocks::free(self.0.cast(), self.size()) }
        }
    }
}
