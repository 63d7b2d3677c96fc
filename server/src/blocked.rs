//! Clients that wait in a blocking pop.
//!
//! The store queues them and wakes them in order. This module adds what Redis's single thread gives
//! for free: they are served before the command after the write that fed them.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::sync::Notify;
use zstore::{PopFuture, Popped, Store};

use crate::peers::{Blocking, Peer};

/// The longest that a writer lets blocked clients go first. They can be slow to, if another of
/// their keys is reserved.
const HANDOVER_LIMIT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Handover {
    blocked_clients: AtomicUsize,
    polled: Notify,
}

impl Handover {
    /// False spares each write from asking the store about its keys.
    #[inline]
    pub fn is_needed(&self) -> bool {
        self.blocked_clients.load(Relaxed) > 0
    }

    /// Returns once each key is empty or has nobody blocked on it.
    pub async fn served(&self, store: &Store, keys: Vec<Vec<u8>>) {
        let all_served = async {
            for key in &keys {
                loop {
                    let polled = self.polled.notified();
                    if !(store.has_waiters(key) && store.exists(key)) {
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
    /// After `pop`, so that writers hear of the end only once it has left the queue.
    presence: Presence,
}

struct Presence {
    peer: Arc<Peer>,
    handover: &'static Handover,
}

impl Blocked {
    pub fn new(
        pop: PopFuture,
        keys: Vec<Vec<u8>>,
        count: Option<usize>,
        peer: Arc<Peer>,
        handover: &'static Handover,
    ) -> Self {
        peer.details().blocking = Blocking::Waiting;
        handover.blocked_clients.fetch_add(1, Relaxed);
        Self { keys, count, pop, presence: Presence { peer, handover } }
    }

    pub fn poll(&mut self) -> Poll<Option<Popped>> {
        let waker = Waker::from(self.presence.peer.clone());
        let poll = Pin::new(&mut self.pop).poll(&mut Context::from_waker(&waker));
        if poll.is_pending() {
            self.presence.handover.polled.notify_waiters();
        }
        poll
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.handover.blocked_clients.fetch_sub(1, Relaxed);
        self.peer.details().blocking = Blocking::No;
        self.handover.polled.notify_waiters();
    }
}
