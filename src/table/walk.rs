//! The cursor walk.
//!
//! Each step loads whichever bucket covers the running position now, visits
//! its records from that position on, and moves past them. Every position is
//! thus passed exactly once, however buckets split and merge in between.

use std::ops::RangeInclusive;

use super::{Bucket, Records, Table};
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
        mut visit: impl FnMut(Records<'a>),
    ) -> Walked {
        let (mut position, last) = (*range.start(), self.span.last().min(*range.end()));
        let mut examined = 0;
        loop {
            let (_, bucket, _) = self.descend(position);
            let (span, mut records) = (bucket.span(), bucket.records());
            if position == span.first {
                self.prefetch_ahead(span, len);
            } else {
                records = records.without(records.before(position, &self.positions));
            }
            if let Some(beyond) = last.successor().filter(|_| last < span.last()) {
                records = records.within(records.before(beyond, &self.positions));
            }
            let mut next = span.last().successor();
            if records.len() > count - examined {
                let (lowest, border) = records.lowest(count - examined, &self.positions);
                (records, next) = (records.within(lowest), border);
            }
            visit(records);
            examined += records.len();

            let next = next.filter(|&next| next <= last);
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
        const GROUP_RECORDS: usize = 512;
        const TYPICAL_BUCKET_BYTES: usize = 1024;
        if len < PREFETCH_FROM_LEN {
            return;
        }
        let distance = (u64::MAX >> len.ilog2()).saturating_mul(RECORDS_AHEAD);
        // A bucket's size is in its header, so headers are fetched earlier. Each is on a page of its own, and
        // the processor stalls while it finds that. Fetching a group at once makes those stalls overlap.
        let group = Span::around(span.first, span.depth.min((len / GROUP_RECORDS).max(1).ilog2() as u8));
        if group.first == span.first {
            self.for_window(group, distance.saturating_mul(2), |address, _| {
                prefetch(address);
                prefetch(address.wrapping_byte_add(TYPICAL_BUCKET_BYTES));
            });
        }
        self.for_window(span, distance, |_, bucket| bucket.prefetch());
    }

    #[inline]
    fn for_window(&self, span: Span, distance: u64, mut fetch: impl FnMut(*mut (), Bucket<'_>)) {
        const MOST_SLOTS: usize = 32;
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
