//! Clients that wait in a blocking pop.
//!
//! The store queues them and wakes them in order. This module adds what Redis's single thread gives
//! for free: they are served before the command after the write that fed them.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use zstore::{PopFuture, Popped, Store};

use crate::peers::{Blocking, Peer};

/// The longest that a writer lets blocked clients go first. They can be slow to, if another of
/// their keys is reserved.
const HANDOVER_LIMIT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Waiters {
    len: AtomicUsize,
    by_key: Mutex<HashMap<Vec<u8>, usize>>,
    polled: Notify,
}

impl Waiters {
    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    pub fn await_key(&self, key: &[u8]) -> bool {
        self.by_key.lock().contains_key(key)
    }

    /// Returns once each key is empty or has nobody blocked on it.
    pub async fn served(&self, store: &Store, keys: Vec<Vec<u8>>) {
        let all_served = async {
            for key in &keys {
                loop {
                    let polled = self.polled.notified();
                    if !(self.await_key(key) && store.exists(key)) {
                        break;
                    }
                    polled.await;
                }
            }
        };
        _ = tokio::time::timeout(HANDOVER_LIMIT, all_served).await;
    }
}

/// One client's wait. Dropping it leaves the queue and takes no member.
pub(crate) struct Blocked {
    pub keys: Vec<Vec<u8>>,
    /// BZMPOP's count. The other pops have none, and a reply of another shape.
    pub count: Option<usize>,
    pop: PopFuture,
    peer: Arc<Peer>,
    waiters: &'static Waiters,
}

impl Blocked {
    pub fn new(
        pop: PopFuture,
        keys: Vec<Vec<u8>>,
        count: Option<usize>,
        peer: Arc<Peer>,
        waiters: &'static Waiters,
    ) -> Self {
        let mut by_key = waiters.by_key.lock();
        for key in &keys {
            *by_key.entry(key.clone()).or_default() += 1;
        }
        peer.details().blocking = Blocking::Waiting;
        waiters.len.fetch_add(1, Relaxed);
        Self { keys, count, pop, peer, waiters }
    }

    pub fn poll(&mut self) -> Poll<Option<Popped>> {
        let waker = Waker::from(self.peer.clone());
        let poll = Pin::new(&mut self.pop).poll(&mut Context::from_waker(&waker));
        if poll.is_pending() {
            self.waiters.polled.notify_waiters();
        }
        poll
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        let mut by_key = self.waiters.by_key.lock();
        for key in &self.keys {
            match by_key.get_mut(key) {
                Some(waiting @ 2..) => *waiting -= 1,
                _ => _ = by_key.remove(key),
            }
        }
        drop(by_key);
        self.waiters.len.fetch_sub(1, Relaxed);
        self.peer.details().blocking = Blocking::No;
        self.waiters.polled.notify_waiters();
    }
}
