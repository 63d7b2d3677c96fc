//! Blocking pops, as a future and for threads.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use hashbrown::HashSet;

use super::remove::pop_first;
use super::{End, Popped, Store, owned_keys, with_slices};
use crate::Member;
use crate::engine::{self, Alarm, Ticket};
use crate::sync;

impl Store {
    /// As [`zmpop`](Self::zmpop), but waits until a key has members, or for `timeout` if given (BZMPOP).
    ///
    /// Each member goes to exactly one caller, and those who had to wait are
    /// served in order of arrival. With no keys or a `count` of 0 it returns `None` at once.
    ///
    /// ```
    /// # use zstore::End;
    /// # let store = zstore::Store::new();
    /// let producer = store.clone();
    /// std::thread::spawn(move || producer.zadd("jobs", "resize", 1.0));
    /// let popped = store.bzmpop(["urgent", "jobs"], End::Min, 10, None).unwrap();
    /// assert_eq!(popped.members.len(), 1);
    /// ```
    pub fn bzmpop(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        end: End,
        count: usize,
        timeout: Option<Duration>,
    ) -> Option<Popped> {
        self.bzmpop_async(keys, end, count, timeout).wait()
    }

    /// [`bzmpop`](Self::bzmpop) of the one member with the lowest score (BZPOPMIN). It waits likewise.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let store = zstore::Store::new();
    /// assert_eq!(store.bzpopmin(["jobs"], Some(Duration::from_millis(1))), None);
    /// ```
    pub fn bzpopmin(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        timeout: Option<Duration>,
    ) -> Option<Popped> {
        self.bzmpop(keys, End::Min, 1, timeout)
    }

    /// [`bzmpop`](Self::bzmpop) of the one member with the highest score (BZPOPMAX). It waits likewise.
    ///
    /// ```
    /// # let store = zstore::Store::new();
    /// store.zadd_multiple("bids", [("low", 1.0), ("high", 9.0)])?;
    /// assert_eq!(store.bzpopmax(["bids"], None).unwrap().members.first(), Some((&b"high"[..], 9.0)));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    pub fn bzpopmax(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        timeout: Option<Duration>,
    ) -> Option<Popped> {
        self.bzmpop(keys, End::Max, 1, timeout)
    }

    /// [`bzmpop`](Self::bzmpop) as a future for any runtime. The timeout runs from this call.
    ///
    /// Members are popped only by the poll that returns them, so dropping the
    /// future loses nothing. Like any write, a poll waits while a key is reserved.
    ///
    /// ```
    /// # use zstore::{End, Store};
    /// async fn worker(store: Store) {
    ///     while let Some(popped) = store.bzmpop_async(["jobs"], End::Min, 1, None).await {
    ///         println!("{:?}", popped.members);
    ///     }
    /// }
    /// ```
    pub fn bzmpop_async(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        end: End,
        count: usize,
        timeout: Option<Duration>,
    ) -> PopFuture {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        PopFuture { store: self.clone(), keys: owned_keys(keys), end, count, deadline, ticket: None, alarm: None }
    }

    /// Whether a blocking pop is waiting on this key just now. Lock-free.
    ///
    /// ```
    /// assert!(!zstore::Store::new().has_waiters("jobs"));
    /// ```
    pub fn has_waiters(&self, key: impl AsRef<[u8]>) -> bool {
        engine::has_waiters(self.scope().engine(), key.as_ref())
    }
}

/// The future of [`Store::bzmpop_async`]. It keeps its store alive.
///
/// It queues up at its first poll, and then holds up those behind it until it is polled again or dropped.
#[must_use = "a future does nothing unless it is polled"]
pub struct PopFuture {
    store: Store,
    keys: Vec<Member>,
    end: End,
    count: usize,
    deadline: Option<Instant>,
    ticket: Option<Ticket>,
    alarm: Option<Alarm>,
}

fn is_overdue(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

impl PopFuture {
    /// The caller sees to it that this is called again at the deadline.
    fn step(&mut self, waker: &Waker) -> Poll<Option<Popped>> {
        let scope = self.store.scope();
        let engine = scope.engine();
        let pop = |keys: &[&[u8]]| pop_first(scope, keys, self.end, self.count);
        // The ticket stays in `self`, so that a waker's panic still leads to leaving the queues.
        let ticket = match &mut self.ticket {
            Some(ticket) => ticket,
            vacant => {
                let popped = with_slices(&self.keys, pop);
                if popped.is_some() || self.keys.is_empty() || self.count == 0 || is_overdue(self.deadline) {
                    return Poll::Ready(popped);
                }
                let mut seen = HashSet::new();
                let distinct = self.keys.iter().filter(|&key| seen.insert(key));
                vacant.insert(engine.queues.join(&engine.keyspace, distinct.cloned().collect()))
            }
        };
        let popped = pop(&engine.queues.turns(ticket, waker));
        if popped.is_none() && !is_overdue(self.deadline) {
            return Poll::Pending;
        }
        self.leave_queues();
        Poll::Ready(popped)
    }

    fn leave_queues(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.alarm = None;
            let engine = self.store.engine();
            engine.queues.leave(&engine.keyspace, ticket);
        }
    }

    fn wait(mut self) -> Option<Popped> {
        let deadline = self.deadline;
        let step = |waker: &Waker| if let Poll::Ready(popped) = self.step(waker) { Some(popped) } else { None };
        sync::block_on(deadline, step).flatten()
    }
}

impl Future for PopFuture {
    type Output = Option<Popped>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let poll = self.step(context.waker());
        if let (Some(ticket), Some(deadline), None) = (&self.ticket, self.deadline, &self.alarm) {
            self.alarm = Alarm::set(deadline, &ticket.waiter);
            if self.alarm.is_none() {
                // With no thread to keep the time, the task has to look for itself.
                context.waker().wake_by_ref();
            }
        }
        poll
    }
}

impl Drop for PopFuture {
    fn drop(&mut self) {
        self.leave_queues();
    }
}

impl fmt::Debug for PopFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PopFuture").field("keys", &self.keys).finish_non_exhaustive()
    }
}
