//! A bucket: the records of one span of positions, in one allocation.
//!
//! ```text
//! header and tags: u8 | ends: u16 | values: AtomicU64 | keys, end to end
//! ```
//!
//! Each slot is filled only once, and one word of the header says which slots
//! count. A record is added by filling the next spare slot and setting its bit,
//! and removed by clearing that. So one load gives a reader the bucket's
//! [`Records`] at one instant, and their keys never change under it.
//!
//! A new bucket is in the order of positions, as far as tags tell. Only speed
//! depends on that: a scan can then copy neighbours together. Keys of one
//! length, as identifiers usually are, need no ends.
#![allow(unsafe_code)]

mod builder;
mod key;
mod records;
mod run;
mod size;
mod slots;
mod spot;
mod tags;

use std::marker::PhantomData;
use std::ptr::NonNull;

pub use builder::Builder;
pub use key::{Key, LongKey, Record, Shape};
pub use records::Records;
pub use run::Run;
pub use size::Size;
pub use slots::Slots;
pub use spot::Spot;

use slots::MOST_SLOTS;
use tags::Tags;

use crate::position::{Position, Span};
use crate::reclaim::blocks;
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicU32, AtomicU64, PlainWord, prefetch_bytes};

/// Set in the `end` of a record whose key bytes are a [`LongKey`].
const LONG: u16 = 1 << 15;

pub const HEADER_BYTES: usize = size_of::<Header>();
/// The most that a search reads before it knows where a key is.
pub const SEARCHED_BYTES: usize = HEADER_BYTES + size_of::<u16>() * MOST_SLOTS;

/// The layout comes within the first 16 bytes, and so in the first cache line.
#[repr(C)]
struct Header {
    /// The [`Slots`] that count. Its Release stores and Acquire loads publish their tags, ends, values and keys.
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
    /// A search reads all of these, even one that a writer is filling, and ignores those that are not live.
    tags: [PlainWord; MOST_SLOTS / 8],
}

/// Where a bucket's values and keys start, and where it ends.
#[derive(Clone, Copy)]
struct Layout {
    values: u16,
    keys: u16,
    end: u16,
}

impl Layout {
    #[inline]
    fn new(shape: Shape, capacity: Size) -> Self {
        assert!(
            capacity.len() <= MOST_SLOTS && capacity.key_bytes() < LONG.into(),
            "dozens of keys share one position"
        );
        let ends = if shape == Shape::MIXED { capacity.len() } else { 0 };
        let values = (HEADER_BYTES + size_of::<u16>() * ends).next_multiple_of(align_of::<AtomicU64>());
        let keys = values + size_of::<AtomicU64>() * capacity.len();
        Layout { values: values as u16, keys: keys as u16, end: (keys + capacity.key_bytes()) as u16 }
    }

    #[inline]
    fn capacity(self) -> Size {
        Size::new(usize::from(self.keys - self.values) / size_of::<AtomicU64>(), (self.end - self.keys).into())
    }
}

/// A bucket that stays allocated for `'a`.
#[derive(Clone, Copy, PartialEq)]
pub struct Bucket<'a>(NonNull<Header>, PhantomData<&'a Header>);

impl<'a> Bucket<'a> {
    /// # Safety
    /// `address` came from [`Builder::finish`], and it and its long keys outlive `'a`.
    #[inline]
    pub unsafe fn from_raw(address: *mut ()) -> Self {
        // SAFETY: the builder's allocation is not null.
        Bucket(unsafe { NonNull::new_unchecked(address.cast()) }, PhantomData)
    }

    /// Frees the bucket, but not its long keys.
    ///
    /// # Safety
    /// Nobody uses the bucket afterwards.
    pub unsafe fn free(self) {
        // SAFETY: the builder allocated this size.
        unsafe { blocks::free(self.0.cast(), self.size()) }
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
    fn keys(self) -> *mut u8 {
        self.0.as_ptr().wrapping_byte_add(self.header().layout.keys.into()).cast()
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

    /// Writes a key and value after the `filled` part, and returns what is filled then.
    ///
    /// # Safety
    /// Exactly `filled` has been filled, and nobody else is filling the bucket.
    #[inline]
    unsafe fn fill(self, filled: Size, key: Key<'_>, value: u64) -> Size {
        let (slot, header) = (filled.len(), self.header());
        let after = filled.with(key);
        assert!(after.is_within(self.capacity()) && header.shape.with(key) == header.shape);
        // SAFETY: the assertion keeps the writes within the columns, and readers look only at filled slots.
        unsafe {
            self.values().add(slot).write(AtomicU64::new(value));
            let stored = self.keys().add(filled.key_bytes());
            let flag = match key {
                Key::Inline(bytes) => {
                    stored.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                    0
                }
                Key::Long(long) => {
                    stored.cast::<LongKey>().write_unaligned(long);
                    LONG
                }
            };
            if header.shape == Shape::MIXED {
                self.ends().add(slot).write(after.key_bytes() as u16 | flag);
            }
        }
        after
    }
}
