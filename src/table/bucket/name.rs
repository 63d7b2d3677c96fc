//! Names as a bucket stores them.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;

use crate::Member;
use crate::member::SharedBytes;
use crate::position::Position;
use crate::tuning::BUCKET_INLINE_LEN;

/// A name that lives outside its bucket. The table holds one reference to it
/// in all, so copying a bucket touches no reference count.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LongName {
    bytes: *const c_void,
    pub(super) position: Position,
}

impl LongName {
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

    /// # Safety
    /// The table still has its reference.
    pub(super) unsafe fn share(self) -> Member {
        // SAFETY: the caller's promise, and the reference is only borrowed.
        Member::of_shared(SharedBytes::clone(&ManuallyDrop::new(unsafe { SharedBytes::from_raw(self.bytes) })))
    }

    /// Gives up the table's reference.
    ///
    /// # Safety
    /// Called once, when no bucket that holds the name can be read any more.
    pub unsafe fn release(self) {
        // SAFETY: `Record::new` leaked this reference.
        drop(unsafe { SharedBytes::from_raw(self.bytes) });
    }
}

#[derive(Clone, Copy)]
pub enum Name<'a> {
    Inline(&'a [u8]),
    Long(LongName),
}

impl Name<'_> {
    #[inline]
    pub fn stored_len(self) -> usize {
        match self {
            Name::Inline(bytes) => bytes.len(),
            Name::Long(_) => size_of::<LongName>(),
        }
    }
}

/// The length that all names of a bucket share, if they are known to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape(u8);

impl Shape {
    pub(super) const MIXED: Shape = Shape(u8::MAX);
    /// Of a bucket with no names.
    pub const ANY: Shape = Shape(u8::MAX - 1);

    /// The shape once `name` has joined.
    #[inline]
    pub fn with(self, name: Name<'_>) -> Shape {
        match name {
            Name::Inline(bytes) if self == Shape::ANY || bytes.len() == usize::from(self.0) => Shape(bytes.len() as u8),
            _ => Shape::MIXED,
        }
    }

    #[inline]
    pub(super) fn name_len(self) -> Option<usize> {
        (self != Shape::MIXED).then_some(self.0.into())
    }
}

/// A record on its way into a bucket.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub position: Position,
    pub name: Name<'a>,
    pub value: u64,
}

impl<'a> Record<'a> {
    /// A record for a name that is new to the table. If it is long, this takes the table's reference.
    #[inline]
    pub fn new(position: Position, name: &'a Member, value: u64) -> Self {
        let shared = (name.len() > BUCKET_INLINE_LEN).then(|| name.share()).flatten();
        let name =
            shared.map_or(Name::Inline(name), |bytes| Name::Long(LongName { bytes: bytes.into_raw(), position }));
        Record { position, name, value }
    }
}
