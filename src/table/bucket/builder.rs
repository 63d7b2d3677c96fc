//! Writing a new bucket.

use std::ops::Range;

use super::{Bucket, Header, Key, LONG, LongKey, Record, Shape, ends_offset, read_value, tag};
use crate::position::Span;
use crate::reclaim::blocks;
use crate::sync::AtomicU64;

/// Fills a bucket whose size is known in advance.
pub struct Builder {
    base: *mut u8,
    header: Header,
    len: usize,
    key_bytes: usize,
}

impl Builder {
    #[inline]
    pub fn new(span: Span, shape: Shape, len: usize, key_bytes: usize) -> Self {
        assert!(len.max(key_bytes) < LONG.into(), "hundreds of keys share one position");
        let base = blocks::allocate(shape.keys_offset(len) + key_bytes).as_ptr();
        let Span { first, depth } = span;
        let header = Header {
            first,
            len: len as u16,
            key_bytes: key_bytes as u16,
            depth,
            has_long: false,
            shape: if len == 0 { Shape::ANY } else { shape },
        };
        Builder { base, header, len: 0, key_bytes: 0 }
    }

    /// Claims room for records, and returns where their tags, ends, values and keys go.
    #[inline]
    fn claim(&mut self, len: usize, key_bytes: usize) -> (*mut u8, Option<*mut u16>, *mut AtomicU64, *mut u8) {
        let (total, index, key_start) = (usize::from(self.header.len), self.len, self.key_bytes);
        let shape = self.header.shape;
        self.len += len;
        self.key_bytes += key_bytes;
        assert!(self.len <= total && self.key_bytes <= self.header.key_bytes.into());
        // SAFETY: the assertion keeps every column within the layout.
        unsafe {
            (
                self.base.add(size_of::<Header>() + index),
                (shape == Shape::MIXED).then(|| self.base.add(ends_offset(total)).cast::<u16>().add(index)),
                self.base.add(shape.values_offset(total)).cast::<AtomicU64>().add(index),
                self.base.add(shape.keys_offset(total) + key_start),
            )
        }
    }

    #[inline]
    pub fn push(&mut self, record: Record<'_>) {
        assert!(self.header.shape.with(record.key) == self.header.shape);
        let (tag_slot, end, value, key) = self.claim(1, record.key.stored_len());
        // SAFETY: `claim` made room for one record with this key.
        unsafe {
            tag_slot.write(tag(record.position, self.header.depth));
            value.write(AtomicU64::new(record.value));
            match record.key {
                Key::Inline(bytes) => {
                    key.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                    end.inspect(|end| end.write(self.key_bytes as u16));
                }
                Key::Long(long) => {
                    key.cast::<LongKey>().write_unaligned(long);
                    end.inspect(|end| end.write(self.key_bytes as u16 | LONG));
                    self.header.has_long = true;
                }
            }
        }
    }

    /// Copies records from a bucket of the same span.
    #[inline]
    pub fn copy(&mut self, from: Bucket<'_>, range: Range<usize>) {
        assert!(range.is_empty() || self.header.shape == Shape::MIXED || self.header.shape == from.shape());
        let start = from.start(range.start);
        let source_keys = &from.keys()[start..from.start(range.end)];
        let shift = (self.key_bytes as u16).wrapping_sub(start as u16);
        let (tags, ends, values, keys) = self.claim(range.len(), source_keys.len());
        let mut flags = 0;
        // SAFETY: `claim` made room for these records and their keys.
        unsafe {
            tags.copy_from_nonoverlapping(from.tags()[range.clone()].as_ptr(), range.len());
            keys.copy_from_nonoverlapping(source_keys.as_ptr(), source_keys.len());
            match (ends, from.shape().key_len()) {
                (None, _) => {}
                (Some(ends), None) => {
                    for (index, end) in from.ends()[range.clone()].iter().enumerate() {
                        flags |= end;
                        ends.add(index).write(end.wrapping_add(shift));
                    }
                }
                (Some(ends), Some(key_len)) => {
                    for (index, source) in range.clone().enumerate() {
                        ends.add(index).write((((source + 1) * key_len) as u16).wrapping_add(shift));
                    }
                }
            }
            for (index, value) in from.values()[range].iter().enumerate() {
                values.add(index).write(AtomicU64::new(read_value(value)));
            }
        }
        self.header.has_long |= flags & LONG != 0;
    }

    #[inline]
    pub fn finish(self) -> *mut () {
        assert!(self.len == self.header.len.into() && self.key_bytes == self.header.key_bytes.into());
        // SAFETY: the layout starts with a header.
        unsafe { self.base.cast::<Header>().write(self.header) };
        self.base.cast()
    }
}
