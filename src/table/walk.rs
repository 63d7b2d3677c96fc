//! The cursor walk.
//!
//! Each step loads whichever bucket covers the running position now, visits
//! its records from that position on, and moves past them. Every position is
//! thus passed exactly once, however buckets split and merge in between.

use std::ops::RangeInclusive;
use std::slice;

use super::directory::{Child, Link, children};
use super::{Bucket, Records, Table};
use crate::position::{Position, Span};
use crate::sync::prefetch;
use crate::tuning::{LEVEL_BITS, PREFETCH_FROM_LEN};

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
            // A crowd goes whole, because a cursor cannot point into one position.
            // `visit` is called in one place only, so that it is inlined.
            let mut parts = bucket.parts().unwrap_or_default().iter();
            loop {
                examined += records.len();
                visit(records);
                let Some(part) = parts.next() else { break };
                records = part.records();
            }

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
        const RECORDS_AHEAD: usize = 128;
        if len < PREFETCH_FROM_LEN {
            return;
        }
        let distance = span.depth.min((len / RECORDS_AHEAD).max(1).ilog2() as u8);
        let Some(window) = span.moved_on(distance) else { return };
        // A bucket's size is in its header, so the header is fetched one window earlier.
        if let Some(later) = window.moved_on(distance) {
            self.some_buckets_in(later, |link, _| prefetch(link.0));
        }
        self.some_buckets_in(window, |_, bucket| bucket.prefetch());
    }

    /// Visits the buckets of `window` without reading them, though not all if members crowd there.
    #[inline]
    fn some_buckets_in(&self, window: Span, mut visit: impl FnMut(Link, Bucket<'_>)) {
        const MOST_LINKS: usize = 16;
        const MOST_DEEPER_LINKS: usize = 4;
        let (mut links, mut depth) = (slice::from_ref(&self.root), self.span.depth);
        while let [link] = links
            && let Child::Node(node) = self.follow(Link::load(link))
        {
            let bits = node.len().ilog2() as u8;
            let count = MOST_LINKS.min(1 << (depth + bits).saturating_sub(window.depth.max(depth)));
            links = &node[window.first.bits(depth, bits)..][..count];
            depth += LEVEL_BITS;
        }
        let mut visit_bucket = |link| {
            if let Child::Bucket(bucket) = self.follow(link) {
                visit(link, bucket);
            }
        };
        for link in children(links) {
            match self.follow(link) {
                Child::Node(deeper) => children(deeper).take(MOST_DEEPER_LINKS).for_each(&mut visit_bucket),
                Child::Bucket(_) => visit_bucket(link),
            }
        }
    }
}
