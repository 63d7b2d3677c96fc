//! The replication thread, which takes the server from one role to the next.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use tokio::runtime::Handle;

use super::backlog::random_id;
use super::state::Status;
use super::{feed, follow, source};
use crate::peers::Blocking;
use crate::server::Server;

/// Call it on the runtime, before any client is served.
pub(crate) fn start(server: &'static Server) -> io::Result<()> {
    let runtime = Handle::current();
    server.store.set_replica(server.replication.is_replica());
    let thread = thread::Builder::new().name("replication".into()).spawn(move || run(server, &runtime))?;
    server.replication.thread.get_or_init(|| thread.thread().clone());
    Ok(())
}

fn run(server: &'static Server, runtime: &Handle) {
    let replication = &server.replication;
    loop {
        let order = replication.order.borrow().clone();
        match (&order.primary, replication.is_replica()) {
            (Some(_), false) => demote(server),
            (None, true) => promote(server),
            _ => {}
        }
        replication.status.send_replace(Status::new(order.clone()));
        match &order.primary {
            Some(primary) => follow::run(server, runtime, &order, primary),
            None => feed::run(replication, &order),
        }
    }
}

/// Ends with every write in the backlog, so that the offset tells whether the new primary has them all.
fn demote(server: &Server) {
    let (_no_commands, replication) = (server.running.write(), &server.replication);
    let mut source = replication.source.lock();
    server.store.set_replica(true);
    server.peers.all().iter().for_each(|peer| _ = peer.unblock(Blocking::ToBeDemoted));
    source::drain(replication, &mut source);
    *source = None;
    replication.is_replica.store(true, Relaxed);
}

fn promote(server: &Server) {
    let (_no_commands, replication) = (server.running.write(), &server.replication);
    let mut source = replication.source.lock();
    if replication.backlog.lock().is_live {
        // Before anything can change, so that the other replicas can resume here.
        *source = Some(server.store.subscribe());
        replication.backlog.lock().branch(random_id());
        // A Redis primary may have left the stream in another database.
        replication.append(b"*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n");
    }
    replication.is_in_other_database.store(false, Relaxed);
    server.store.set_replica(false);
    replication.is_replica.store(false, Relaxed);
    tracing::info!("this server is a primary now");
}
