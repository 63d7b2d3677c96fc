//! Keys as a bucket stores them.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;

use crate::Member;
use crate::member::SharedBytes;
use crate::position::Position;
use crate::tuning::BUCKET_INLINE_LEN;

/// A key that lives outside its bucket. The table holds one reference to it
/// in all, so copying a bucket touches no reference count.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LongKey {
    bytes: *const c_void,
    pub(super) position: Position,
}

impl LongKey {
    /// # Safety
    /// The table's reference outlives `'a`.
    #[inline]
    pub(super) unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise, and the reference is only borrowed.
        unsafe {
            let shared = ManuallyDrop::new(SharedBytes::from_raw(self.bytes));
            &*ptr::from_ref(&shared.slice)
        }
    }

    /// Gives up the table's reference.
    ///
    /// # Safety
    /// Called once, when no bucket that names the key can be read any more.
    pub unsafe fn release(self) {
        // SAFETY: `Record::new` leaked this reference.
        drop(unsafe { SharedBytes::from_raw(self.bytes) });
    }
}

#[derive(Clone, Copy)]
pub enum Key<'a> {
    Inline(&'a [u8]),
    Long(LongKey),
}

impl Key<'_> {
    #[inline]
    pub fn stored_len(self) -> usize {
        match self {
            Key::Inline(bytes) => bytes.len(),
            Key::Long(_) => size_of::<LongKey>(),
        }
    }
}

/// The length that all keys of a bucket share, if they are known to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape(u8);

impl Shape {
    pub(super) const MIXED: Shape = Shape(u8::MAX);
    /// Of a bucket with no keys.
    pub const ANY: Shape = Shape(u8::MAX - 1);

    /// The shape once `key` has joined.
    #[inline]
    pub fn with(self, key: Key<'_>) -> Shape {
        match key {
            Key::Inline(bytes) if self == Shape::ANY || bytes.len() == self.0.into() => Shape(bytes.len() as u8),
            _ => Shape::MIXED,
        }
    }

    #[inline]
    pub(super) fn key_len(self) -> Option<usize> {
        (self != Shape::MIXED).then_some(self.0.into())
    }
}

/// A record on its way into a bucket.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub position: Position,
    pub key: Key<'a>,
    pub value: u64,
}

impl<'a> Record<'a> {
    /// A record for a key that is new to the table. If it is long, this takes the table's reference.
    #[inline]
    pub fn new(position: Position, key: &'a Member, value: u64) -> Self {
        let shared = (key.len() > BUCKET_INLINE_LEN).then(|| key.share()).flatten();
        let key = shared.map_or(Key::Inline(key), |bytes| Key::Long(LongKey { bytes: bytes.into_raw(), position }));
        Record { position, key, value }
    }
}
