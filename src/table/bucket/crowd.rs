//! More records at one position than a bucket has slots.
//!
//! No split can separate them, and only names that were chosen to collide are ever so many. They get a *crowd*: a
//! bucket with no slots, which owns a list of ordinary buckets, its *parts*. Every search misses in the crowd
//! itself, so a search that hits elsewhere never asks about parts.
//!
//! A crowd has no room, so adding a record replaces it with all its parts. A record thus never moves
//! between the parts of one crowd, and a scan may read them one after another.

use super::{Bucket, Builder, Record, Shape, Size};
use crate::position::Span;
use crate::tuning::BUCKET_RECORDS;

/// A leaked box. It lies where another bucket has its names.
type Parts<'a> = *mut [Bucket<'a>];

impl Builder {
    /// A crowd of `records`, which all have the one position of `span`.
    #[cold]
    pub fn crowd(span: Span, records: &[Record<'_>]) -> *mut () {
        // SAFETY: each part is new, and lives until the crowd is freed.
        let part = |records| unsafe { Bucket::from_raw(Builder::whole(span, records, Size::of(records))) };
        let parts: Parts<'_> = Box::into_raw(records.chunks(BUCKET_RECORDS).map(part).collect());
        let address = Builder::new(span, Shape::MIXED, Size::new(0, size_of::<Parts<'_>>())).finish();
        // SAFETY: nobody else has the bucket yet, and its names have room for the list.
        unsafe {
            let crowd = Bucket::from_raw(address);
            (*crowd.0.as_ptr()).is_crowd = true;
            crowd.names().cast::<Parts<'_>>().write_unaligned(parts);
        }
        address
    }
}

impl<'a> Bucket<'a> {
    #[inline]
    fn raw_parts(self) -> Option<Parts<'a>> {
        // SAFETY: `Builder::crowd` wrote the list along with the flag.
        self.header().is_crowd.then(|| unsafe { self.names().cast::<Parts<'a>>().read_unaligned() })
    }

    /// `None` unless this is a crowd.
    #[inline]
    pub fn parts(self) -> Option<&'a [Bucket<'a>]> {
        // SAFETY: the list never changes, and is freed with the crowd.
        self.raw_parts().map(|parts| unsafe { &*parts })
    }

    /// The bucket itself, and then its parts if it has any.
    pub fn with_parts(self) -> impl Iterator<Item = Bucket<'a>> {
        std::iter::once(self).chain(self.parts().unwrap_or_default().iter().copied())
    }

    /// The part of a crowd that has `name`, and its slot there.
    #[inline]
    pub(super) fn find_in_parts(self, name: &[u8]) -> Option<(Bucket<'a>, usize)> {
        #[cold]
        fn search<'a>(parts: &[Bucket<'a>], name: &[u8]) -> Option<(Bucket<'a>, usize)> {
            parts.iter().find_map(|&part| Some((part, part.records().slot_of(name)?)))
        }
        search(self.parts()?, name)
    }

    /// # Safety
    /// As for [`Bucket::free`].
    #[inline]
    pub(super) unsafe fn free_parts(self) {
        if let Some(parts) = self.raw_parts() {
            // SAFETY: the caller's promise, and the crowd alone owns the list and its buckets.
            unsafe { Box::from_raw(parts).iter().for_each(|part| part.free()) };
        }
    }
}
