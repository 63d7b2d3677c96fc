//! A bucket: the records of one span of positions, sorted by position, in one allocation.
//!
//! ```text
//! header | tags: u8 | ends: u16 | values: AtomicU64 | keys, end to end
//! ```
//!
//! A tag is the eight position bits that follow the span's prefix, so tags are
//! sorted too. Full positions are recomputed where tags tie. Which keys a
//! bucket holds never changes; only a value can be overwritten. Keys of one
//! length, as identifiers usually are, need no ends.
#![allow(unsafe_code)]

mod builder;
mod run;

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;

pub use builder::Builder;
pub use run::Run;

use crate::Member;
use crate::member::{SharedBytes, same_bytes};
use crate::position::{Position, Positions, Span};
use crate::reclaim::blocks;
use crate::sync::Ordering::Acquire;
use crate::sync::{AtomicU64, prefetch, prefetch_bytes};
use crate::tuning::BUCKET_INLINE_LEN;

/// Set in the `end` of a record whose key bytes are a [`LongKey`].
const LONG: u16 = 1 << 15;

#[repr(C)]
struct Header {
    first: Position,
    len: u16,
    key_bytes: u16,
    depth: u8,
    has_long: bool,
    shape: Shape,
}

/// The length that all keys of a bucket share, if they are known to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape(u8);

impl Shape {
    const MIXED: Shape = Shape(u8::MAX);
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
    fn key_len(self) -> Option<usize> {
        (self != Shape::MIXED).then_some(self.0.into())
    }

    #[inline]
    fn ends(self, len: usize) -> usize {
        if self == Shape::MIXED { len } else { 0 }
    }

    #[inline]
    fn values_offset(self, len: usize) -> usize {
        (ends_offset(len) + 2 * self.ends(len)).next_multiple_of(align_of::<AtomicU64>())
    }

    #[inline]
    fn keys_offset(self, len: usize) -> usize {
        self.values_offset(len) + size_of::<AtomicU64>() * len
    }
}

/// A key that lives outside its bucket. The table holds one reference to it
/// in all, so copying a bucket touches no reference count.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LongKey {
    bytes: *const c_void,
    position: Position,
}

impl LongKey {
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
        let key = match key.shared() {
            Some(bytes) if key.len() > BUCKET_INLINE_LEN => {
                Key::Long(LongKey { bytes: bytes.clone().into_raw(), position })
            }
            _ => Key::Inline(key),
        };
        Record { position, key, value }
    }
}

const fn ends_offset(len: usize) -> usize {
    (size_of::<Header>() + len).next_multiple_of(2)
}

/// A bucket that stays allocated for `'a`.
#[derive(Clone, Copy)]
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
        // SAFETY: allocated for `'a`, and never written after the builder.
        unsafe { self.0.as_ref() }
    }

    /// # Safety
    /// The builder wrote `len` items of type `T` at `offset`.
    #[inline]
    unsafe fn column<T>(self, offset: usize, len: usize) -> &'a [T] {
        // SAFETY: the caller's promise, and the bucket is allocated for `'a`.
        unsafe { slice::from_raw_parts(self.0.as_ptr().byte_add(offset).cast(), len) }
    }

    #[inline]
    fn tags(self) -> &'a [u8] {
        // SAFETY: as laid out by the builder.
        unsafe { self.column(size_of::<Header>(), self.len()) }
    }

    #[inline]
    fn ends(self) -> &'a [u16] {
        // SAFETY: as laid out by the builder.
        unsafe { self.column(ends_offset(self.len()), self.shape().ends(self.len())) }
    }

    #[inline]
    pub fn values(self) -> &'a [AtomicU64] {
        // SAFETY: as laid out by the builder.
        unsafe { self.column(self.shape().values_offset(self.len()), self.len()) }
    }

    #[inline]
    fn keys(self) -> &'a [u8] {
        // SAFETY: as laid out by the builder.
        unsafe { self.column(self.shape().keys_offset(self.len()), self.key_bytes()) }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.header().len.into()
    }

    #[inline]
    pub fn shape(self) -> Shape {
        self.header().shape
    }

    #[inline]
    pub fn key_bytes(self) -> usize {
        self.header().key_bytes.into()
    }

    #[inline]
    pub fn size(self) -> usize {
        self.shape().keys_offset(self.len()) + self.key_bytes()
    }

    #[inline]
    pub fn span(self) -> Span {
        Span { first: self.header().first, depth: self.header().depth }
    }

    #[inline]
    pub fn prefetch(self) {
        prefetch_bytes(self.0.as_ptr(), self.size());
    }

    /// Where the record at `index`, which may be one past the last, starts among the keys.
    #[inline]
    fn start(self, index: usize) -> usize {
        match self.shape().key_len() {
            Some(key_len) => index * key_len,
            None => self.ends()[..index].last().map_or(0, |end| usize::from(end & !LONG)),
        }
    }

    #[inline(always)]
    pub fn stored_key(self, index: usize) -> Key<'a> {
        if let Some(key_len) = self.shape().key_len() {
            return Key::Inline(&self.keys()[index * key_len..][..key_len]);
        }
        let end = self.ends()[index];
        let stored = &self.keys()[self.start(index)..usize::from(end & !LONG)];
        if end & LONG == 0 {
            Key::Inline(stored)
        } else {
            // SAFETY: the builder wrote a `LongKey` wherever it set `LONG`.
            Key::Long(unsafe { stored.as_ptr().cast::<LongKey>().read_unaligned() })
        }
    }

    #[inline]
    pub fn key(self, index: usize) -> &'a [u8] {
        match self.stored_key(index) {
            Key::Inline(bytes) => bytes,
            // SAFETY: the table's reference outlives every bucket that names the key, and is only borrowed here.
            Key::Long(long) => unsafe {
                let shared = ManuallyDrop::new(SharedBytes::from_raw(long.bytes));
                &*ptr::from_ref(&shared.slice)
            },
        }
    }

    #[inline]
    pub fn value(self, index: usize) -> u64 {
        read_value(&self.values()[index])
    }

    #[inline]
    pub fn position(self, index: usize, positions: &Positions) -> Position {
        match self.stored_key(index) {
            Key::Inline(bytes) => positions.of(bytes),
            Key::Long(long) => long.position,
        }
    }

    pub fn record(self, index: usize, positions: &Positions) -> Record<'a> {
        Record { position: self.position(index, positions), key: self.stored_key(index), value: self.value(index) }
    }

    pub fn long_keys(self) -> impl Iterator<Item = LongKey> + 'a {
        let len = if self.header().has_long { self.len() } else { 0 };
        (0..len).filter_map(move |index| match self.stored_key(index) {
            Key::Inline(_) => None,
            Key::Long(long) => Some(long),
        })
    }

    /// The keys of `range` end to end, and each one's end there and its value. `None` if some key is long.
    #[inline]
    pub fn run(self, range: Range<usize>) -> Option<Run<'a>> {
        let start = self.start(range.start);
        (!self.header().has_long).then(|| Run {
            keys: &self.keys()[start..self.start(range.end)],
            start,
            key_len: self.shape().key_len(),
            ends: self.ends().get(range.clone()).unwrap_or_default(),
            values: &self.values()[range],
        })
    }

    /// The records whose tag is that of `position`.
    #[inline]
    fn tied_with(self, position: Position) -> (usize, impl Iterator<Item = usize> + 'a) {
        let (tags, tag) = (self.tags(), tag(position, self.header().depth));
        let first = tags.partition_point(|&other| other < tag);
        (first, (first..tags.len()).take_while(move |&index| tags[index] == tag))
    }

    #[inline(always)]
    pub fn find(self, position: Position, key: &[u8]) -> Option<usize> {
        let (first, mut tied) = self.tied_with(position);
        prefetch(self.values().as_ptr().wrapping_add(first));
        tied.find(|&index| same_bytes(self.key(index), key))
    }

    /// Fetches what [`Bucket::find`] reads beyond the tags and ends.
    #[inline]
    pub fn prefetch_record(self, position: Position) {
        let (first, _) = self.tied_with(position);
        prefetch(self.values().as_ptr().wrapping_add(first));
        prefetch_bytes(self.keys().as_ptr().wrapping_add(self.start(first)), 32);
    }

    /// The number of records before `position`, which lies in the bucket's span.
    #[inline]
    pub fn count_before(self, position: Position, positions: &Positions) -> usize {
        let (first, tied) = self.tied_with(position);
        first + tied.take_while(|&index| self.position(index, positions) < position).count()
    }

    /// The first index from `index` on that does not part two records of one position.
    #[inline]
    pub fn boundary_from(self, mut index: usize, positions: &Positions) -> usize {
        let tags = self.tags();
        while (1..tags.len()).contains(&index)
            && tags[index - 1] == tags[index]
            && self.position(index - 1, positions) == self.position(index, positions)
        {
            index += 1;
        }
        index
    }
}

#[inline]
fn tag(position: Position, depth: u8) -> u8 {
    position.bits(depth, 8) as u8
}

#[inline]
fn read_value(value: &AtomicU64) -> u64 {
    // Acquire pairs with the store of an overwritten score: who sees it also sees its commit in the log.
    value.load(Acquire)
}
