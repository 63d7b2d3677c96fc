//! The one order of all committed changes: appending to it, deciding its records, and cutting it.
//!
//! A writer loads its key's head, claims a *tentative* record, and then does its
//! CAS. Whoever replaces that head loaded it later, so also claimed later, and the
//! log's order agrees with each key's. Everybody commits a state's record before
//! using the state, so a record that is still tentative has been seen by nobody.

use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::chain::Chain;
use super::disk::Disk;
use super::frame::{self, HEADER_BYTES, Header, Offset, Status};
use super::segment::Segment;
use crate::reclaim::{self, Guard};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::statistic::{AtomicBool, AtomicU64};
use crate::sync::{Inbox, Mutex, Waiter, thread};
use crate::tuning::{MEMORY_SEGMENT_BYTES, UNSYNCED_LIMIT};

/// Where a log starts. No record has offset zero.
pub const FIRST_OFFSET: Offset = HEADER_BYTES as u64;

pub struct Log {
    pub(super) chain: Chain,
    pub disk: Option<Disk>,
    /// What the log adds to the number of a keyspace's generation, which starts again with each process.
    pub generation_shift: u64,
    /// While not zero, new records wait this many microseconds at most, so that a cut finds none under way.
    gate: AtomicU64,
    pub(super) sleepers: Inbox<Arc<Bookmark>>,
    /// Locked while the log is trimmed.
    pub(super) bookmarks: Mutex<Vec<Weak<Bookmark>>>,
    /// How far a follower may fall behind.
    feed_bytes: u64,
    /// Whether the store is gone. SeqCst, like `sleepers`.
    pub(super) is_closed: AtomicBool,
    /// How often all keys were replaced with no record. SeqCst, like `sleepers`.
    pub(super) gaps: AtomicU64,
}

/// What the log knows of a follower.
pub(super) struct Bookmark {
    /// Relaxed: a value that is out of date only keeps a segment for longer.
    pub offset: AtomicU64,
    pub is_asleep: AtomicBool,
    pub waiter: Waiter,
}

/// Waits in a loop, for longer each time.
pub fn nap(since: Instant) {
    thread::sleep(since.elapsed().min(Duration::from_millis(1)));
}

impl Log {
    pub fn new(disk: Option<Disk>, generation_shift: u64, feed_bytes: usize) -> Self {
        let first = Log::make_segment(disk.as_ref(), disk.as_ref().map_or(FIRST_OFFSET, Disk::synced));
        Log {
            chain: Chain::new(first),
            disk,
            generation_shift,
            gate: AtomicU64::new(0),
            sleepers: Inbox::new(),
            bookmarks: Mutex::new(Vec::new()),
            feed_bytes: feed_bytes as u64,
            is_closed: false.into(),
            gaps: 0.into(),
        }
    }

    /// Makes every follower that has started lag, once it is woken.
    pub fn note_gap(&self) {
        self.gaps.fetch_add(1, SeqCst);
    }

    fn make_segment(disk: Option<&Disk>, start: Offset) -> Segment {
        disk.map_or_else(|| Segment::on_heap(start, MEMORY_SEGMENT_BYTES, None), |disk| disk.segment(start))
    }

    /// Moves on from a segment that has ended. Any writer can.
    #[cold]
    fn roll_over(&self, ended: &Segment, guard: &Guard) {
        if self.chain.after(ended, guard).is_none() {
            self.chain.extend(ended, Log::make_segment(self.disk.as_ref(), ended.end), guard);
        }
        self.chain.leave(ended);
        if let Some(disk) = &self.disk {
            // The log's thread keeps further ahead, unless it is held up.
            let _ = disk.is_failing() || disk.prepare(&self.chain, 1, guard);
            disk.wake();
        }
    }

    /// Adds a tentative record, and tells whether it is the first of its segment.
    #[inline]
    pub(super) fn append(&self, body: &[u8], guard: &Guard) -> (Offset, bool) {
        let hash = frame::hash(body);
        loop {
            let segment = self.chain.tail(guard);
            match segment.append(body, hash) {
                Some(offset) => {
                    self.disk.as_ref().inspect(|disk| disk.written.ring());
                    return (offset, offset == segment.start);
                }
                None => self.roll_over(segment, guard),
            }
        }
    }

    #[inline]
    pub(super) fn decide(&self, offset: Offset, status: Status, guard: &Guard) {
        // Only decided records are trimmed away.
        let Some(segment) = self.chain.segment_at(offset, guard) else { return };
        segment.decide(offset, status);
        if let Some(disk) = self.disk.as_ref().filter(|_| !segment.is_mapped() && status == Status::Committed) {
            disk.copy_to_files(&self.chain, offset + 1, guard);
        }
    }

    #[inline]
    pub(super) fn pass_gate(&self) {
        #[cold]
        fn wait(gate: &AtomicU64) {
            let since = Instant::now();
            while let micros @ 1.. = gate.load(Relaxed) {
                if since.elapsed() >= Duration::from_micros(micros) {
                    // Whoever closed it may be frozen.
                    return gate.store(0, Relaxed);
                }
                nap(since);
            }
        }
        if self.gate.load(Relaxed) != 0 {
            wait(&self.gate);
        }
    }

    /// An offset after every record that has been claimed.
    pub fn end(&self) -> Offset {
        self.chain.end(&reclaim::pin())
    }

    /// Moves the decided point on, as far as it goes or at least to `enough`, and returns it.
    pub fn decided(&self, enough: Offset) -> Offset {
        loop {
            let guard = reclaim::pin();
            let (decided, goes_on) = self.chain.advance_decided(&guard);
            if !goes_on || decided >= enough {
                // Nothing is shown, synced or trimmed before it is in its file.
                self.disk.as_ref().inspect(|disk| disk.copy_to_files(&self.chain, decided, &guard));
                return decided;
            }
        }
    }

    /// Waits for the writers that have claimed a record by now, and returns an offset after those records.
    pub fn wait_until_decided(&self) -> Offset {
        let (end, since) = (self.end(), Instant::now());
        while self.decided(end) < end {
            nap(since);
        }
        end
    }

    /// Finds a moment at which no write is under way, and returns its offset. Call it unpinned.
    ///
    /// Each offset that it tries is told to `announce` first. With `ends_segment`, the cut starts a segment.
    pub fn cut(&self, ends_segment: bool, announce: impl Fn(Offset)) -> Offset {
        const FIRST_PAUSE: Duration = Duration::from_millis(1);
        const LONGEST_PAUSE: Duration = Duration::from_secs(1);
        let mut pause = FIRST_PAUSE;
        loop {
            self.wait_until_decided();
            if let Some(cut) = self.try_cut(ends_segment, &announce) {
                return cut;
            }
            if cfg!(zstore_loom) {
                continue;
            }
            // Busy writers may never all be between two records by chance.
            self.gate.store(pause.as_micros() as u64, Relaxed);
            let (since, mut cut) = (Instant::now(), None);
            while cut.is_none() && since.elapsed() < pause {
                cut = self.try_cut(ends_segment, &announce);
                cut.is_none().then(thread::yield_now);
            }
            self.gate.store(0, Relaxed);
            match cut {
                Some(cut) => return cut,
                None => pause = LONGEST_PAUSE.min(2 * pause),
            }
        }
    }

    /// Claims the decided point, which succeeds only if that is also the log's end.
    fn try_cut(&self, ends_segment: bool, announce: impl Fn(Offset)) -> Option<Offset> {
        let (offset, guard) = (self.decided(self.end()), reclaim::pin());
        let tail = self.chain.tail(&guard);
        if offset >= tail.end {
            self.roll_over(tail, &guard);
        }
        let segment = self.chain.segment_at(offset, &guard)?;
        let ends_segment = ends_segment || !segment.has_room(offset, 0);
        let marker =
            if ends_segment { segment.end_at(offset) } else { Header::of_body(Status::Cancelled, &[], offset) };
        let cut = offset + marker.span() as u64;
        announce(cut);
        segment.try_claim(offset, marker).ok()?;
        if ends_segment {
            self.roll_over(segment, &guard);
        }
        Some(cut)
    }

    /// Waits until all that has been committed is on disk. Call it unpinned.
    pub fn sync(&self) -> io::Result<()> {
        if self.disk.is_some() { self.sync_decided(self.wait_until_decided()) } else { Ok(()) }
    }

    /// Syncs what is decided, which may stop short of `wanted`. Call it unpinned.
    pub fn sync_decided(&self, wanted: Offset) -> io::Result<()> {
        self.disk.as_ref().map_or(Ok(()), |disk| disk.sync(&self.chain, wanted, || self.decided(self.end())))
    }

    /// Makes segments in advance, and tells whether there was room.
    pub fn prepare(&self) -> bool {
        const SEGMENTS_AHEAD: usize = 2;
        self.disk.as_ref().is_none_or(|disk| disk.prepare(&self.chain, SEGMENTS_AHEAD, &reclaim::pin()))
    }

    pub fn has_spare_segment(&self) -> bool {
        let guard = reclaim::pin();
        self.chain.after(self.chain.tail(&guard), &guard).is_some()
    }

    /// Frees the segments that neither the disk nor a follower within its limit still needs. It waits for nobody.
    pub fn trim(&self) {
        let Some(mut bookmarks) = self.bookmarks.try_lock() else { return };
        let end = self.end();
        bookmarks.retain(|bookmark| bookmark.strong_count() > 0);
        let followed = bookmarks.iter().filter_map(Weak::upgrade).map(|bookmark| bookmark.offset.load(Relaxed));
        let needed = followed.filter(|&offset| end.saturating_sub(offset) <= self.feed_bytes).min().unwrap_or(end);
        let unsynced = self.disk.as_ref().filter(|disk| !disk.is_broken()).map_or(end, Disk::synced);
        self.chain.trim(needed.min(unsynced).min(self.decided(end)), &reclaim::pin());
    }

    /// Whether a writer that has decided its record has more to do than that.
    #[inline]
    pub(super) fn wants_attention(&self) -> bool {
        !self.sleepers.is_empty() || self.disk.as_ref().is_some_and(|disk| disk.syncs_every_write)
    }

    /// A writer's dues to the log, after its record at `offset`. Call it unpinned: it runs wakers.
    pub fn attend(&self, offset: Offset, began_segment: bool) {
        self.wake_followers();
        // A failure shows in `sync`, in the log's status and in the writes that follow.
        match &self.disk {
            Some(disk) if disk.syncs_every_write => _ = self.sync(),
            Some(disk) if offset > disk.synced() + UNSYNCED_LIMIT as u64 => _ = self.sync_decided(offset),
            _ => {}
        }
        if began_segment && self.disk.as_ref().is_none_or(Disk::is_broken) {
            self.trim();
        }
    }

    /// The dues of readers that have committed an expiry, which need not wait for the disk.
    pub fn attend_after_expiry(&self) {
        self.wake_followers();
        if self.disk.is_none() {
            self.trim();
        }
    }

    /// Tells the followers that nothing more will come.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.wake_followers();
    }

    /// Call it unpinned: it runs wakers.
    pub fn wake_followers(&self) {
        for bookmark in self.sleepers.take_all() {
            bookmark.is_asleep.store(false, SeqCst);
            bookmark.waiter.wake();
        }
    }
}
