//! The replication thread's work while the server is a primary.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use zstore::Subscription;

use super::encode::Encoder;
use super::source;
use super::state::{Order, Replication};

/// Changes are gathered for this long, so that busy writers have nobody to wake. WAIT cuts it short.
const GATHERING: Duration = Duration::from_millis(1);
/// How often time alone is allowed for, while there is a stream.
const TICK: Duration = Duration::from_millis(500);
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// With no replica for this long, writers stop paying for a stream.
const UNUSED_LIMIT: Duration = Duration::from_secs(3600);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Returns once there is another order.
pub(super) fn run(replication: &Replication, order: &Order) {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let (mut pinged, mut used) = (Instant::now(), Instant::now());
    while replication.is_current(order) {
        // Pairs with `waits::replicas`: the writes of those who have asked lie before the mark.
        let wanted = replication.flushes_wanted.load(Acquire);
        let mut source = replication.source.lock();
        let is_busy = source.as_ref().is_some_and(|subscription| !subscription.is_past(subscription.mark()));
        source::drain(replication, &mut source);
        if wanted > replication.flushed.borrow().0 {
            let end = replication.backlog.lock().end;
            replication.flushed.send_replace((wanted, end));
            replication.announce(&[b"REPLCONF", b"GETACK", b"*"]);
        }
        // During a planned switch the offset stands still, so that this server can resume as a replica.
        if pinged.elapsed() >= PING_INTERVAL.min(replication.settings.timeout() / 4)
            && replication.pause.current().is_none()
        {
            pinged = Instant::now();
            replication.announce(&[b"PING"]);
        }
        let mut backlog = replication.backlog.lock();
        replication.count_good_replicas(&backlog);
        if source.is_none() || !backlog.replicas.is_empty() {
            used = Instant::now();
        } else if used.elapsed() > UNUSED_LIMIT {
            *source = None;
            backlog.abandon();
        }
        drop(backlog);
        let rest = if is_busy { Some(GATHERING) } else { listen(replication, &mut source, &waker) };
        drop(source);
        rest.map_or_else(thread::park, thread::park_timeout);
        if rest.is_none() {
            used = Instant::now();
        }
    }
}

/// Asks to be woken by the next change, and tells how long to sleep at most.
fn listen(replication: &Replication, source: &mut Option<Subscription>, waker: &Waker) -> Option<Duration> {
    match source.as_mut()?.poll_next(waker) {
        Poll::Pending => return Some(TICK),
        Poll::Ready(Some(Ok(events))) => {
            let mut encoder = Encoder::default();
            encoder.add(&events);
            encoder.flush(|bytes| replication.append(bytes));
        }
        Poll::Ready(_) => source::give_up(replication, source),
    }
    Some(GATHERING)
}
