//! Subscriptions to a store's changes.

use std::fmt;
use std::iter::FusedIterator;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::{Mode, Snapshot, Store};
use crate::engine::{self, Capture, Purpose};
use crate::log::{Event, Follower, Lagged};
use crate::{Member, Result, sync};

impl Store {
    /// Follows every change that is committed from now on, in the one order that all changes have.
    ///
    /// It waits for the calls that are running. Writers never wait for a subscriber. One that falls further behind
    /// than [`Builder::feed_bytes`](crate::Builder::feed_bytes) gets [`Lagged`], and its subscription ends.
    /// A write that runs beside a [`flushall`](Store::flushall), and is wiped by it, may be left out.
    ///
    /// ```
    /// use zstore::{Event, Store};
    ///
    /// let store = Store::new();
    /// let mut changes = store.subscribe();
    /// store.zadd("board", "John", 12.0)?;
    /// let events = changes.next().unwrap()?;
    /// assert!(matches!(events[..], [Event::Member { old: None, new: Some(12.0), .. }]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn subscribe(&self) -> Subscription {
        Subscription::new(engine::follow(self.scope().engine()))
    }

    /// Every key at one instant, and a subscription to all that comes after it, with no gap and no repeat.
    ///
    /// A key whose deadline has only just passed may be among the snapshots. Its expiry is then in the
    /// subscription. It waits as [`snapshot_all`](Store::snapshot_all) does.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd("board", "John", 12.0)?;
    /// let (keys, mut changes) = store.subscribe_with_snapshot();
    /// assert_eq!(keys.len(), 1);
    /// assert_eq!(changes.try_next(), Ok(None));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn subscribe_with_snapshot(&self) -> (Vec<(Member, Snapshot)>, Subscription) {
        let engine = self.scope().engine();
        let mut capture = Capture::start(engine, Purpose::Feed);
        (Snapshot::of_each(&mut capture, engine), Subscription::after(&mut capture))
    }
}

impl<M: Mode> Store<M> {
    /// Makes the change that `event` tells of, as a copy of another store would.
    ///
    /// Deadlines go by this store's clock. Fails as the command that makes such a change would.
    ///
    /// ```
    /// # let (store, copy) = (zstore::Store::new(), zstore::Store::new());
    /// let mut changes = store.subscribe();
    /// store.zadd("board", "John", 12.0)?;
    /// changes.next().unwrap()?.iter().try_for_each(|event| copy.apply(event))?;
    /// assert_eq!(copy.zscore("board", "John"), Some(12.0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn apply(&self, event: &Event) -> Result<()> {
        match event {
            Event::Member { key, member, new: Some(score), .. } => _ = self.zadd(key, member, *score)?,
            Event::Member { key, member, new: None, .. } => _ = self.zrem(key, member),
            Event::Replaced { key, members } => _ = self.zload(key, members, None)?,
            Event::Deleted { key } | Event::Expired { key } => _ = self.del(key),
            Event::Deadline { key, deadline: Some(deadline) } => _ = self.expire_at(key, *deadline),
            Event::Deadline { key, deadline: None } => _ = self.persist(key),
            Event::Renamed { from, to } => self.rename(from, to)?,
            Event::Flushed => self.flushall(),
        }
        Ok(())
    }
}

/// A store's changes. Each item is all the events of one command or transaction.
///
/// As an iterator it waits for the next item, and ends once the store has been dropped, or after [`Lagged`].
/// [`into_stream`](Subscription::into_stream) gives the same to async code.
pub struct Subscription {
    /// `None` once it has lagged.
    follower: Option<Box<Follower>>,
}

type Item = std::result::Result<Vec<Event>, Lagged>;

impl Subscription {
    fn new(follower: Follower) -> Self {
        Subscription { follower: Some(Box::new(follower)) }
    }

    pub(crate) fn after(capture: &mut Capture<'_>) -> Self {
        Subscription::new(capture.follower.take().expect("the capture is for a feed"))
    }

    /// The next item, if there is one already.
    ///
    /// A change that has returned may still be held up behind a call that began before it.
    /// [`is_past`](Subscription::is_past) tells.
    pub fn try_next(&mut self) -> std::result::Result<Option<Vec<Event>>, Lagged> {
        let next = self.follower.as_mut().ok_or(Lagged)?.next();
        next.inspect_err(|_| self.follower = None)
    }

    /// Waits for the next item, but no longer than `timeout`.
    pub fn next_timeout(&mut self, timeout: Duration) -> std::result::Result<Option<Vec<Event>>, Lagged> {
        let next = self.wait(Instant::now().checked_add(timeout));
        next.or_else(|| self.follower.is_none().then_some(Err(Lagged))).transpose()
    }

    /// A mark that lies after every change which has returned by now.
    pub fn mark(&self) -> FeedMark {
        FeedMark(self.follower.as_ref().map_or(u64::MAX, |follower| follower.end()))
    }

    /// A mark that lies after the changes which have been given out, and before all others.
    pub fn place(&self) -> FeedMark {
        FeedMark(self.follower.as_ref().map_or(u64::MAX, |follower| follower.offset()))
    }

    /// Whether all changes before `mark`, which is from a subscription to the same store, have been given out.
    pub fn is_past(&self, mark: FeedMark) -> bool {
        self.follower.as_ref().is_some_and(|follower| follower.offset() >= mark.0)
    }

    /// A stream of the same items, for any async runtime.
    pub fn into_stream(self) -> SubscriptionStream {
        SubscriptionStream(self)
    }

    /// The poll behind the stream, for a caller that also needs the other calls.
    pub fn poll_next(&mut self, waker: &Waker) -> Poll<Option<Item>> {
        for has_slept in [false, true] {
            let Some(follower) = &self.follower else { return Poll::Ready(None) };
            let is_closed = follower.is_closed();
            match (self.try_next().transpose(), &self.follower) {
                (None, Some(follower)) if !is_closed && !has_slept => follower.sleep(waker),
                (None, _) if !is_closed => break,
                (next, _) => return Poll::Ready(next),
            }
        }
        Poll::Pending
    }

    fn wait(&mut self, deadline: Option<Instant>) -> Option<Item> {
        self.follower.as_ref()?;
        self.try_next().transpose().or_else(|| {
            let poll = |waker: &Waker| if let Poll::Ready(next) = self.poll_next(waker) { Some(next) } else { None };
            sync::block_on(deadline, poll).flatten()
        })
    }
}

impl Iterator for Subscription {
    type Item = Item;

    fn next(&mut self) -> Option<Item> {
        self.wait(None)
    }
}

impl FusedIterator for Subscription {}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("has_lagged", &self.follower.is_none()).finish_non_exhaustive()
    }
}

/// A place among a store's changes. See [`Subscription::mark`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FeedMark(u64);

/// A [`Subscription`] as a [`Stream`](futures_core::Stream).
#[derive(Debug)]
#[must_use = "a stream does nothing unless it is polled"]
pub struct SubscriptionStream(Subscription);

impl futures_core::Stream for SubscriptionStream {
    type Item = Item;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Item>> {
        self.0.poll_next(context.waker())
    }
}
