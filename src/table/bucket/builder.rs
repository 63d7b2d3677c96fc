//! Writing a new bucket.

use smallvec::SmallVec;

use super::records::read_value;
use super::slots::MOST_SLOTS;
use super::tags::{Tags, tag};
use super::{Bucket, Header, LONG, Layout, Name, Record, Records, Shape, Size, Slots};
use crate::position::Span;
use crate::reclaim::blocks;
use crate::sync::{AtomicU32, AtomicU64, PlainWord};

/// Fills a bucket whose capacity is known in advance.
pub struct Builder {
    /// Nobody else has it yet, so it lives as long as we like.
    bucket: Bucket<'static>,
    filled: Size,
    tags: Tags,
    has_long: bool,
}

impl Builder {
    #[inline]
    pub fn new(span: Span, shape: Shape, capacity: Size) -> Self {
        let layout = Layout::new(shape, capacity);
        let header = Header {
            live: AtomicU64::new(0),
            first: span.first,
            filled: AtomicU32::new(0),
            layout,
            sorted: 0,
            depth: span.depth,
            has_long: false,
            is_crowd: false,
            shape,
            tags: Default::default(),
        };
        let base = blocks::allocate(layout.end.into()).cast();
        // SAFETY: the layout starts with a header, and with that it is an empty bucket.
        let bucket = unsafe {
            base.write(header);
            Bucket::from_raw(base.as_ptr().cast())
        };
        Builder { bucket, filled: Size::default(), tags: Tags([0; MOST_SLOTS]), has_long: false }
    }

    /// A finished bucket of `records`, which are sorted by position.
    #[inline]
    pub fn whole(span: Span, records: &[Record<'_>], capacity: Size) -> *mut () {
        let shape = records.iter().fold(Shape::ANY, |shape, record| shape.with(record.name));
        let mut builder = Builder::new(span, shape, capacity);
        for record in records {
            builder.push_tagged(tag(record.position, span.depth), record.name, record.value);
        }
        builder.finish()
    }

    #[inline]
    fn push_tagged(&mut self, tag: u8, name: Name<'_>, value: u64) {
        self.tags.0[self.filled.len()] = tag;
        // SAFETY: the bucket is ours, and `filled` is kept up.
        self.filled = unsafe { self.bucket.fill(self.filled, name, value) };
        self.has_long |= matches!(name, Name::Long(_));
    }

    /// Takes in `kept`, from a bucket of the same span, and `new`, in the order of their tags.
    pub fn merge(&mut self, kept: Records<'_>, new: &[Record<'_>]) {
        let source = kept.bucket();
        let (tags, depth) = (source.tags(), source.span().depth);
        let mut sorted = kept.within(Slots::first(source.header().sorted.into()));
        let mut others = SmallVec::<[_; 16]>::new();
        for slot in kept.slots() - sorted.slots() {
            others.push((tags.0[slot], kept.stored_name(slot), kept.value(slot)));
        }
        new.iter().for_each(|record| others.push((tag(record.position, depth), record.name, record.value)));
        others.sort_unstable_by_key(|&(tag, ..)| tag);
        for &(tag, name, value) in &others {
            let below = tags.below(tag);
            self.copy(sorted.within(below), &tags);
            sorted = sorted.without(below);
            self.push_tagged(tag, name, value);
        }
        self.copy(sorted, &tags);
    }

    #[inline]
    fn copy(&mut self, from: Records<'_>, tags: &Tags) {
        let (header, source_shape) = (self.bucket.header(), from.bucket().shape());
        assert!(from.is_empty() || header.shape == Shape::MIXED || header.shape == source_shape);
        let mut flags = 0;
        for slots in from.slots().runs() {
            let (slot, name_start) = (self.filled.len(), self.filled.name_bytes());
            let start = from.start(slots.start);
            let names = &from.names()[start..from.start(slots.end)];
            self.filled = Size::new(slot + slots.len(), name_start + names.len());
            assert!(self.filled.is_within(self.bucket.capacity()));
            self.tags.0[slot..self.filled.len()].copy_from_slice(&tags.0[slots.clone()]);
            let shift = (name_start as u16).wrapping_sub(start as u16);
            // SAFETY: the assertion keeps the writes within the columns.
            unsafe {
                self.bucket.names().add(name_start).copy_from_nonoverlapping(names.as_ptr(), names.len());
                let values = self.bucket.values().add(slot);
                for (index, value) in from.values()[slots.clone()].iter().enumerate() {
                    values.add(index).write(AtomicU64::new(read_value(value)));
                }
                let ends = self.bucket.ends().wrapping_add(slot);
                if source_shape == Shape::MIXED && header.shape == Shape::MIXED {
                    for (index, end) in from.ends()[slots].iter().enumerate() {
                        flags |= end;
                        ends.add(index).write(end.wrapping_add(shift));
                    }
                } else if header.shape == Shape::MIXED {
                    for (index, source) in slots.enumerate() {
                        ends.add(index).write(from.flagged_end(source).wrapping_add(shift));
                    }
                }
            }
        }
        self.has_long |= flags & LONG != 0;
    }

    #[inline]
    pub fn finish(self) -> *mut () {
        // SAFETY: the bucket is ours, and no reference to its header is in use.
        let header = unsafe { &mut *self.bucket.0.as_ptr() };
        header.live = AtomicU64::new(Slots::first(self.filled.len()).0);
        header.filled = AtomicU32::new(self.filled.to_bits());
        header.sorted = self.filled.len() as u8;
        header.has_long = self.has_long;
        for (word, &bytes) in header.tags.iter_mut().zip(self.tags.0.as_chunks().0) {
            *word = PlainWord::new(u64::from_le_bytes(bytes));
        }
        self.bucket.0.as_ptr().cast()
    }
}
