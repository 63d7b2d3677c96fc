//! What WAIT, REPLICAOF, CLIENT PAUSE and a shutdown wait for.

use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::state::{Replication, Wait};
use crate::resp::Reply;
use crate::server::{Server, Shutdown};

/// How long a shutdown waits for replicas.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(10);

/// Returns whatever is still to be replied.
pub(crate) async fn wait(server: &'static Server, wait: Wait) -> Reply {
    let mut reply = Reply::default();
    match wait {
        Wait::Settled => settled(server).await,
        Wait::Replicas { count, timeout } => match replicas(&server.replication, count, timeout).await {
            Some(count) => reply.count(count),
            None => reply.error(b"UNBLOCKED the server has become a replica"),
        },
    }
    reply
}

async fn settled(server: &'static Server) {
    let number = server.replication.order.borrow().number;
    _ = server.replication.status.subscribe().wait_for(|status| status.order.number >= number).await;
    _ = spawn_blocking(|| drop(server.running.write())).await;
}

/// How many replicas have every write that has returned by now, or `None` if the server is no primary any more.
async fn replicas(replication: &Replication, wanted: usize, limit: Option<Duration>) -> Option<usize> {
    let order = Some(replication.status.borrow().order.clone()).filter(|order| order.primary.is_none())?;
    // Pairs with `feed::run`.
    let ticket = replication.flushes_wanted.fetch_add(1, Release) + 1;
    replication.wake_thread();
    let mut count = 0;
    let confirmed = async {
        let mut flushed = replication.flushed.subscribe();
        let Ok((_, end)) = flushed.wait_for(|&(done, _)| done >= ticket).await.map(|flushed| *flushed) else { return };
        loop {
            let acknowledged = replication.acknowledged.notified();
            count = replication.backlog.lock().count(|offset, _| offset >= end);
            if count >= wanted {
                return;
            }
            acknowledged.await;
        }
    };
    tokio::select! {
        () = replication.next_order(&order) => {}
        _ = timeout(limit.unwrap_or(Duration::MAX), confirmed) => {}
    }
    // After another order, offsets may be those of another history.
    replication.is_current(&order).then_some(count)
}

/// As [`Server::shut_down`], but first holds back writes until the replicas that are in touch have them all.
pub(crate) async fn shut_down(server: &'static Server, shutdown: Shutdown) -> anyhow::Result<()> {
    let replication = &server.replication;
    let count = replication.backlog.lock().count(|_, _| true);
    if shutdown.now || count == 0 || replication.is_replica() {
        return server.shut_down(shutdown);
    }
    let _held = replication.pause.hold_writes();
    settled(server).await;
    if replicas(replication, count, Some(SHUTDOWN_LIMIT)).await < Some(count) {
        tracing::warn!("not every replica has confirmed the last writes");
    }
    server.shut_down(shutdown)
}
