//! The cursor walk.
//!
//! Each step loads whichever bucket covers the running position now, visits
//! its records from that position on, and moves past them. Every position is
//! thus passed exactly once, however buckets split and merge in between.

use std::ops::{Range, RangeInclusive};

use super::{Bucket, Table};
use crate::position::{Position, Span};
use crate::sync::prefetch;
use crate::tuning::PREFETCH_FROM_LEN;

/// How far a walk got.
#[derive(Clone, Copy, Default)]
pub struct Walked {
    pub examined: usize,
    /// Where to go on, or `None` at the end of the range.
    pub next: Option<Position>,
}

impl Table {
    /// Visits `count` records in `range`: fewer at its end, and more where positions collide.
    ///
    /// `len` estimates the records in the whole position space, for prefetching.
    #[inline]
    pub fn walk<'a>(
        &'a self,
        range: RangeInclusive<Position>,
        count: usize,
        len: usize,
        mut visit: impl FnMut(Bucket<'a>, Range<usize>),
    ) -> Walked {
        let (mut position, last) = (*range.start(), self.span.last().min(*range.end()));
        let mut examined = 0;
        loop {
            let (_, bucket, _) = self.descend(position);
            let span = bucket.span();
            let start = if position == span.first {
                self.prefetch_ahead(span, len);
                0
            } else {
                bucket.count_before(position, &self.positions)
            };
            let end = match last.successor() {
                Some(beyond) if last < span.last() => bucket.count_before(beyond, &self.positions),
                _ => bucket.len(),
            };
            let stop = bucket.boundary_from(start + (count - examined).min(end - start), &self.positions);
            visit(bucket, start..stop);
            examined += stop - start;

            let next = if stop < end {
                Some(bucket.position(stop, &self.positions))
            } else {
                span.last().successor().filter(|&next| next <= last)
            };
            match next {
                Some(next) if examined < count => position = next,
                _ => return Walked { examined, next },
            }
        }
    }

    /// Prefetches what lies a fixed distance beyond `span`. Those windows tile
    /// the table as the spans do, so the next page finds its buckets in cache
    /// although no state is kept between pages.
    #[inline]
    fn prefetch_ahead(&self, span: Span, len: usize) {
        const RECORDS_AHEAD: u64 = 128;
        if len < PREFETCH_FROM_LEN {
            return;
        }
        let distance = (u64::MAX >> len.ilog2()).saturating_mul(RECORDS_AHEAD);
        // A bucket's size is in its header, so the header is fetched one window earlier.
        self.for_window(span, distance.saturating_mul(2), |address, _| prefetch(address));
        self.for_window(span, distance, |_, bucket| bucket.prefetch());
    }

    #[inline]
    fn for_window(&self, span: Span, distance: u64, mut fetch: impl FnMut(*mut (), Bucket<'_>)) {
        const MOST_SLOTS: usize = 4;
        let last = self.span.last().word().min(span.last().word().saturating_add(distance));
        let mut next = span.first.word().checked_add(distance).map(Position::containing);
        let mut previous = None;
        for _ in 0..MOST_SLOTS {
            let Some(position) = next.filter(|position| position.word() <= last) else { return };
            let (link, bucket, slot_depth) = self.descend(position);
            if previous.replace(link) != Some(link) {
                fetch(link.0, bucket);
            }
            next = Span::around(position, slot_depth).last().successor();
        }
    }
}
