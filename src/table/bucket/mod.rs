//! A bucket: the records of one span of positions, in one allocation.
//!
//! ```text
//! header and tags: u8 | ends: u16 | values: AtomicU64 | names, end to end
//! ```
//!
//! Each slot is filled only once, and one word of the header says which slots
//! count. A record is added by filling the next spare slot and setting its bit,
//! and removed by clearing that. So one load gives a reader the bucket's
//! [`Records`] at one instant, and their names never change under it.
//!
//! A new bucket is in the order of positions, as far as tags tell. Only speed
//! depends on that: a scan can then copy neighbours together. Names of one
//! length, as identifiers usually are, need no ends.
#![allow(unsafe_code)]

mod builder;
mod crowd;
mod lookup;
mod name;
mod records;
mod run;
mod size;
mod slots;
mod tags;

use std::marker::PhantomData;
use std::ptr::NonNull;

pub use builder::Builder;
pub use lookup::Lookup;
pub use name::{LongName, Name, Record, Shape};
pub use records::Records;
pub use run::Run;
pub use size::Size;
pub use slots::Slots;

use slots::MOST_SLOTS;
use tags::Tags;

use crate::position::{Position, Span};
use crate::reclaim::blocks;
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicU32, AtomicU64, PlainWord, prefetch_bytes};

/// Set in the `end` of a record whose name bytes are a [`LongName`].
const LONG: u16 = 1 << 15;

pub const HEADER_BYTES: usize = size_of::<Header>();
/// The most that a search reads before it knows where a name is.
pub const SEARCHED_BYTES: usize = HEADER_BYTES + size_of::<u16>() * MOST_SLOTS;

/// The layout comes within the first 16 bytes, and so in the first cache line.
#[repr(C)]
struct Header {
    /// The [`Slots`] that count. Its Release stores and Acquire loads publish their tags, ends, values and names.
    live: AtomicU64,
    layout: Layout,
    depth: u8,
    shape: Shape,
    first: Position,
    /// A [`Size`]: how much has ever been filled. Relaxed: only writers need it, and their commits order them.
    filled: AtomicU32,
    /// The slots that the builder filled, which are in the order of their tags.
    sorted: u8,
    has_long: bool,
    /// See [`crowd`].
    is_crowd: bool,
    /// A search reads all of these, even one that a writer is filling, and ignores those that are not live.
    tags: [PlainWord; MOST_SLOTS / 8],
}

/// Where a bucket's values and names start, and where it ends.
#[derive(Clone, Copy)]
struct Layout {
    values: u16,
    names: u16,
    end: u16,
}

impl Layout {
    #[inline]
    fn new(shape: Shape, capacity: Size) -> Self {
        assert!(capacity.len() <= MOST_SLOTS && capacity.name_bytes() < LONG.into());
        let ends = if shape == Shape::MIXED { capacity.len() } else { 0 };
        let values = (HEADER_BYTES + size_of::<u16>() * ends).next_multiple_of(align_of::<AtomicU64>());
        let names = values + size_of::<AtomicU64>() * capacity.len();
        Layout { values: values as u16, names: names as u16, end: (names + capacity.name_bytes()) as u16 }
    }

    #[inline]
    fn capacity(self) -> Size {
        Size::new(usize::from(self.names - self.values) / size_of::<AtomicU64>(), (self.end - self.names).into())
    }
}

/// A bucket that stays allocated for `'a`.
#[derive(Clone, Copy, PartialEq)]
pub struct Bucket<'a>(NonNull<Header>, PhantomData<&'a Header>);

impl<'a> Bucket<'a> {
    /// # Safety
    /// `address` came from [`Builder::finish`], and it and its long names outlive `'a`.
    #[inline]
    pub unsafe fn from_raw(address: *mut ()) -> Self {
        // SAFETY: the builder's allocation is not null.
        Bucket(unsafe { NonNull::new_unchecked(address.cast()) }, PhantomData)
    }

    /// Frees the bucket and its parts, but not its long names.
    ///
    /// # Safety
    /// Nobody uses the bucket afterwards.
    pub unsafe fn free(self) {
        // SAFETY: the caller's promise, and the builder allocated this size.
        unsafe {
            self.free_parts();
            blocks::free(self.0.cast(), self.size());
        }
    }

    #[inline]
    fn header(self) -> &'a Header {
        // SAFETY: allocated for `'a`, and only its atomics change after the builder.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn capacity(self) -> Size {
        self.header().layout.capacity()
    }

    #[inline]
    fn ends(self) -> *mut u16 {
        self.0.as_ptr().wrapping_add(1).cast()
    }

    #[inline]
    fn values(self) -> *mut AtomicU64 {
        self.0.as_ptr().wrapping_byte_add(self.header().layout.values.into()).cast()
    }

    #[inline]
    fn names(self) -> *mut u8 {
        self.0.as_ptr().wrapping_byte_add(self.header().layout.names.into()).cast()
    }

    #[inline]
    fn tags(self) -> Tags {
        self.first_tags()
    }

    #[inline(always)]
    fn first_tags<const COUNT: usize>(self) -> Tags<COUNT> {
        let mut tags = Tags([0; COUNT]);
        for (bytes, word) in tags.0.as_chunks_mut().0.iter_mut().zip(&self.header().tags) {
            *bytes = word.load(Relaxed).to_le_bytes();
        }
        tags
    }

    #[inline]
    pub fn shape(self) -> Shape {
        self.header().shape
    }

    #[inline]
    pub fn size(self) -> usize {
        self.header().layout.end.into()
    }

    #[inline]
    pub fn span(self) -> Span {
        Span { first: self.header().first, depth: self.header().depth }
    }

    #[inline]
    pub fn prefetch(self) {
        prefetch_bytes(self.0.as_ptr(), self.size());
    }

    /// Writes a name and value after the `filled` part, and returns what is filled then.
    ///
    /// # Safety
    /// Exactly `filled` has been filled, and nobody else is filling the bucket.
    #[inline]
    unsafe fn fill(self, filled: Size, name: Name<'_>, value: u64) -> Size {
        let (slot, header) = (filled.len(), self.header());
        let after = filled.with(name);
        assert!(after.is_within(self.capacity()) && header.shape.with(name) == header.shape);
        // SAFETY: the assertion keeps the writes within the columns, and readers look only at filled slots.
        unsafe {
            self.values().add(slot).write(AtomicU64::new(value));
            let stored = self.names().add(filled.name_bytes());
            let flag = match name {
                Name::Inline(bytes) => {
                    stored.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                    0
                }
                Name::Long(long) => {
                    stored.cast::<LongName>().write_unaligned(long);
                    LONG
                }
            };
            if header.shape == Shape::MIXED {
                self.ends().add(slot).write(after.name_bytes() as u16 | flag);
            }
        }
        after
    }
}
