//! Reading a live log from a cut on.

use std::sync::Arc;
use std::task::Waker;

use super::control::Cut;
use super::event::{Decoder, Event};
use super::frame::{Frame, Offset};
use super::journal::Logging;
use super::order::Bookmark;
use crate::reclaim;
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::{Waiter, fence};

/// The records that are copied out under one pin.
const BUFFER_BYTES: u64 = 32 << 10;

/// A subscription fell so far behind that changes were dropped before it had read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the subscription fell too far behind, and has missed changes")]
pub struct Lagged;

pub struct Follower {
    bookmark: Arc<Bookmark>,
    log: Logging,
    decoder: Decoder,
    /// Decided records, and how much of them has been read.
    buffer: Vec<u8>,
    read: usize,
    /// Of the next record to read.
    offset: Offset,
    /// The log's count of gaps at the start.
    gaps: u64,
}

impl Follower {
    /// A follower that keeps the log from being trimmed until it is told where to [`start`](Follower::start).
    pub fn new(log: Logging) -> Self {
        let mut bookmarks = log.bookmarks.lock();
        let bookmark = Arc::new(Bookmark { offset: log.end().into(), is_asleep: false.into(), waiter: Waiter::new() });
        bookmarks.push(Arc::downgrade(&bookmark));
        drop(bookmarks);
        Follower { bookmark, log, decoder: Decoder::new(0), buffer: Vec::new(), read: 0, offset: 0, gaps: 0 }
    }

    pub fn start(&mut self, cut: Cut) {
        (self.offset, self.decoder) = (cut.offset, Decoder::new(cut.generation));
        self.bookmark.offset.store(cut.offset, Relaxed);
        self.gaps = self.log.gaps.load(SeqCst);
    }

    /// Every record before this has been read.
    pub fn offset(&self) -> Offset {
        self.offset
    }

    pub fn end(&self) -> Offset {
        self.log.end()
    }

    pub fn is_closed(&self) -> bool {
        self.log.is_closed.load(SeqCst)
    }

    /// The events of the next command or transaction, if one has been decided.
    pub fn next(&mut self) -> Result<Option<Vec<Event>>, Lagged> {
        let mut events = Vec::new();
        while events.is_empty() {
            if self.read >= self.buffer.len() && !self.refill()? {
                return Ok(None);
            }
            // Only a disk that has dropped pages can make these fail.
            let frame = Frame::parse(&self.buffer[self.read..], self.offset).ok_or(Lagged)?;
            self.decoder.take(&frame, &mut events).map_err(|_| Lagged)?;
            self.read += frame.span;
            self.offset += frame.span as u64;
        }
        Ok(Some(events))
    }

    fn refill(&mut self) -> Result<bool, Lagged> {
        self.bookmark.offset.store(self.offset, Relaxed);
        let until = self.log.decided(self.offset + BUFFER_BYTES).min(self.offset + BUFFER_BYTES);
        if self.gaps != self.log.gaps.load(SeqCst) {
            return Err(Lagged);
        } else if until <= self.offset {
            return Ok(false);
        }
        let (guard, mut offset) = (reclaim::pin(), self.offset);
        let segment = self.log.chain.segment_at(offset, &guard).ok_or(Lagged)?;
        self.buffer.clear();
        self.read = 0;
        while offset < until.min(segment.end) {
            offset += segment.copy_record(offset, &mut self.buffer).span() as u64;
        }
        Ok(true)
    }

    /// Arranges for `waker` to be woken once another record is decided. The caller then looks again.
    pub fn sleep(&self, waker: &Waker) {
        self.bookmark.waiter.register(waker);
        if !self.bookmark.is_asleep.swap(true, SeqCst) {
            self.log.sleepers.push(Arc::clone(&self.bookmark));
        }
        // Pairs with `Segment::decide`.
        fence(SeqCst);
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.bookmark.waiter.retire();
        // An idle log would keep the bookmark.
        if self.bookmark.is_asleep.load(SeqCst) {
            self.log.wake_followers();
        }
    }
}
