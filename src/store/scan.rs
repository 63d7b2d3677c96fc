//! ZSCAN and SCAN, and the iterators that drive their cursors.

use rayon::prelude::*;

use super::{Cursor, KeyPage, Mode, Page, PositionRange, ScanOptions, Store};
use crate::engine::Scope;
use crate::set::{Filter, ScanStep};
use crate::tuning::SCAN_STEP;
use crate::{Member, Members};

impl<M: Mode> Store<M> {
    /// One page of a scan over a set (ZSCAN). Lock-free: it and writers never wait for each other.
    ///
    /// Over a full iteration, whatever is written meanwhile:
    /// - a member that is present throughout comes back exactly once;
    /// - no member comes back twice, and none that is absent throughout;
    /// - a score is one that the member held during the call that returned it.
    ///
    /// A call examines [`count`](ScanOptions::count) members and then applies
    /// the pattern. A [packed](crate::PackedLimits) set comes back whole from
    /// [`Cursor::START`], in score order.
    ///
    /// ```
    /// # use zstore::{Cursor, ScanOptions};
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Jeremy", 5.0), ("John", 8.0)])?;
    /// let options = ScanOptions::new().count(100).pattern("J*");
    /// let (mut cursor, mut total) = (Some(Cursor::START), 0.0);
    /// while let Some(at) = cursor {
    ///     let page = store.zscan("board", at, &options);
    ///     total += page.iter().map(|(_member, score)| score).sum::<f64>();
    ///     cursor = page.next_cursor();
    /// }
    /// assert_eq!(total, 13.0);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zscan(&self, key: impl AsRef<[u8]>, cursor: Cursor, options: &ScanOptions) -> Page {
        scan_set(self.scope(), key.as_ref(), None, cursor, options)
    }

    /// As [`zscan`](Self::zscan), for the members in one [`PositionRange`]. Lock-free.
    ///
    /// Start each range from [`Cursor::START`]. A packed set is paged like any other.
    ///
    /// ```
    /// # use zstore::{Cursor, PositionRange, ScanOptions};
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0), ("Cy", 8.0)])?;
    /// let page = |range| store.zscan_range("board", range, Cursor::START, &ScanOptions::new());
    /// assert_eq!(PositionRange::ALL.split(2).map(|half| page(half).len()).sum::<usize>(), 3);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zscan_range(
        &self,
        key: impl AsRef<[u8]>,
        range: PositionRange,
        cursor: Cursor,
        options: &ScanOptions,
    ) -> Page {
        scan_set(self.scope(), key.as_ref(), Some(range), cursor, options)
    }

    /// One page of a scan over keys (SCAN). Lock-free.
    ///
    /// A key that exists throughout comes back exactly once, and no key twice.
    ///
    /// ```
    /// # use zstore::{Cursor, ScanOptions};
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// let page = store.scan(Cursor::START, &ScanOptions::new());
    /// assert!(page.iter().eq([b"board"]));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn scan(&self, cursor: Cursor, options: &ScanOptions) -> KeyPage {
        scan_keys(self.scope(), cursor, options)
    }
}

impl Store {
    /// An iterator that drives a [`zscan`](Self::zscan) cursor. Lock-free.
    ///
    /// ```
    /// # use zstore::ScanOptions;
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("John", 8.0)])?;
    /// assert_eq!(store.zscan_iter("board", ScanOptions::new().pattern("J*")).count(), 1);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zscan_iter(&self, key: impl AsRef<[u8]>, options: ScanOptions) -> Scan {
        let (store, key) = (self.clone(), key.as_ref().into());
        Scan { store, key, range: None, options, page: Page { next: Some(Cursor::START), ..Page::default() }, taken: 0 }
    }

    /// `parts` independent scans that together keep the promises of one. 0 means 1. Lock-free.
    ///
    /// ```
    /// # use zstore::ScanOptions;
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0), ("Cy", 8.0)])?;
    /// let scans = store.zscan_split("board", 2, ScanOptions::new());
    /// let threads: Vec<_> = scans.into_iter().map(|scan| std::thread::spawn(|| scan.count())).collect();
    /// assert_eq!(threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>(), 3);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zscan_split(&self, key: impl AsRef<[u8]>, parts: usize, options: ScanOptions) -> Vec<Scan> {
        let whole = self.zscan_iter(key, options);
        PositionRange::ALL.split(parts).map(|range| Scan { range: Some(range), ..whole.clone() }).collect()
    }

    /// A scan as a `rayon` parallel iterator. Lock-free.
    ///
    /// ```
    /// # use zstore::ScanOptions;
    /// use rayon::prelude::*;
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// let total: f64 = store.zscan_par("board", ScanOptions::new()).map(|(_, score)| score).sum();
    /// assert_eq!(total, 8.0);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zscan_par<K: AsRef<[u8]>>(
        &self,
        key: K,
        options: ScanOptions,
    ) -> impl ParallelIterator<Item = (Member, f64)> + use<K> {
        self.parallel_scans(key.as_ref(), options).flatten_iter()
    }

    /// As [`zscan_par`](Self::zscan_par), by whole pages, which spares a copy of each member. Lock-free.
    ///
    /// ```
    /// # use zstore::ScanOptions;
    /// use rayon::prelude::*;
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("board", [("Ann", 3.0), ("Bob", 5.0)])?;
    /// let pages = store.zscan_par_pages("board", ScanOptions::new().count(1000));
    /// assert_eq!(pages.map(|page| page.len()).sum::<usize>(), 2);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn zscan_par_pages<K: AsRef<[u8]>>(
        &self,
        key: K,
        options: ScanOptions,
    ) -> impl ParallelIterator<Item = Page> + use<K> {
        self.parallel_scans(key.as_ref(), options)
            .flat_map_iter(|mut scan| std::iter::from_fn(move || scan.next_page()))
    }

    fn parallel_scans(&self, key: &[u8], options: ScanOptions) -> rayon::vec::IntoIter<Scan> {
        // Several parts for each thread even out their speeds, as long as each part is worth a task.
        let parts = (8 * rayon::current_num_threads()).min(self.zcard(key) / SCAN_STEP);
        self.zscan_split(key, parts, options).into_par_iter()
    }

    /// An iterator that drives a [`scan`](Self::scan) cursor. Lock-free.
    ///
    /// ```
    /// # use zstore::ScanOptions;
    /// # let store = zstore::Store::new();
    /// store.zadd("board:1", "John", 12.0)?;
    /// assert_eq!(store.scan_iter(ScanOptions::new().pattern("board:*")).count(), 1);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn scan_iter(&self, options: ScanOptions) -> impl Iterator<Item = Vec<u8>> + use<> {
        let (store, mut cursor) = (self.clone(), Some(Cursor::START));
        let pages = std::iter::from_fn(move || {
            let page = store.scan(cursor?, &options);
            cursor = page.next_cursor();
            Some(page.iter().map(<[u8]>::to_vec).collect::<Vec<_>>())
        });
        pages.flatten()
    }
}

/// A ZSCAN in progress, as an iterator of members and scores. It keeps its store alive, and nothing else.
#[derive(Clone, Debug)]
pub struct Scan {
    store: Store,
    key: Member,
    range: Option<PositionRange>,
    options: ScanOptions,
    page: Page,
    /// Members of `page` already yielded.
    taken: usize,
}

impl Scan {
    /// The next page, which may be empty, or `None` once the scan is complete.
    ///
    /// If the iterator has stopped inside a page, this is the rest of that page.
    pub fn next_page(&mut self) -> Option<Page> {
        let page = if self.taken < self.page.len() {
            Page { members: self.page.iter().skip(self.taken).collect(), next: self.page.next }
        } else {
            scan_set(self.store.scope(), &self.key, self.range, self.page.next?, &self.options)
        };
        (self.page, self.taken) = (Page { members: Members::new(), next: page.next }, 0);
        Some(page)
    }
}

impl Iterator for Scan {
    type Item = (Member, f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((member, score)) = self.page.get(self.taken) {
                self.taken += 1;
                return Some((member.into(), score));
            }
            self.page = self.next_page()?;
        }
    }
}

impl std::iter::FusedIterator for Scan {}

pub(super) fn scan_set(
    scope: Scope<'_>,
    key: &[u8],
    range: Option<PositionRange>,
    cursor: Cursor,
    options: &ScanOptions,
) -> Page {
    let mut page = Page::default();
    let Some(positions) = range.unwrap_or(PositionRange::ALL).left_at(cursor) else { return page };
    let mut step = ScanStep {
        range: positions,
        count: 0,
        whole_if_packed: range.is_none() && cursor == Cursor::START,
        filter: options.filter.as_deref(),
        positions: &scope.engine().keyspace.positions,
    };
    // A large page is read in steps, so that no pin is long. A transaction reads unpinned.
    let most = if let Scope::Direct(_) = scope { SCAN_STEP } else { usize::MAX };
    let mut wanted = options.count;
    loop {
        step.count = wanted.min(most);
        let walked = scope.read(key, |view| step.run(view, &mut page.members));
        wanted = wanted.saturating_sub(walked.examined);
        match walked.next {
            Some(next) if wanted > 0 => (step.range, step.whole_if_packed) = (next..=*step.range.end(), false),
            next => return Page { next: next.map(Cursor::at), ..page },
        }
    }
}

fn scan_keys(scope: Scope<'_>, cursor: Cursor, options: &ScanOptions) -> KeyPage {
    let mut page = Page::default();
    if let Some(positions) = PositionRange::ALL.left_at(cursor) {
        let walked = scope.scan_keys(positions, options.count, |key| {
            if Filter::passes(options.filter.as_deref(), key) {
                page.members.push(key, 0.0);
            }
        });
        page.next = walked.next.map(Cursor::at);
    }
    KeyPage(page)
}
