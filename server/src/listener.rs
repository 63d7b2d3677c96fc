//! The server's life: start, accept connections, stop.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::sleep;

use crate::options::Options;
use crate::persistence::{Folder, Saver};
use crate::replication::state::Replication;
use crate::replication::{roles, waits};
use crate::server::{Server, Shutdown};
use crate::settings::Settings;
use crate::slowlog::SlowLog;
use crate::sockets::{self, Listener};
use crate::{connection, memory};

pub(crate) fn run(options: Options) -> anyhow::Result<()> {
    memory::limit_owned_pages();
    let threads = match options.threads {
        Some(threads) => threads.get().into(),
        None => thread::available_parallelism()?.get(),
    };
    let mut builder = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder.worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(serve(options, threads));
    // The replication thread may be waiting on it, until the process ends.
    std::mem::forget(runtime);
    result
}

async fn serve(options: Options, threads: usize) -> anyhow::Result<()> {
    let mut signals = Signals::new()?;
    let mut settings = Settings::new(&options)?;
    let folder = Folder::open(options.dir.as_deref().unwrap_or(".".as_ref()))?;
    let (has_log, will_save) = (settings.has_log, !options.save.is_empty());
    // A server that was asked neither to write nor to use a folder takes it only at its first SAVE.
    let has_folder = options.dir.is_some() || has_log || will_save;
    if has_folder {
        folder.claim()?;
    }
    let replication =
        Replication::new(&options.replication, options.tls.connector()?, has_folder.then_some(&*folder.path))?;
    // Bound before the load, so that a taken port is reported at once.
    let listeners = sockets::listen(&options)?;
    let port = |with_tls| listeners.iter().find_map(|listener| listener.port(with_tls)).unwrap_or(0);
    (settings.port, settings.tls_port) = (port(false), port(true));

    let load = move || {
        let loaded = if has_log { folder.load_with_log() } else { folder.load_without_log(will_save) };
        loaded.map(|store| (store, folder))
    };
    let (store, folder) = tokio::select! {
        loaded = spawn_blocking(load) => loaded??,
        () = signals.stop() => return Ok(()),
    };
    let slowlog = SlowLog::new(options.slowlog_log_slower_than, options.slowlog_max_len);
    let server = Server::new(store, settings, slowlog, Saver::new(folder, options.save), replication);
    roles::start(server)?;
    server.saver.note_changes(server.log_watch.look(&server.store).map_or(0, |status| status.recovery.replayed));
    thread::Builder::new().name("saver".into()).spawn(|| server.saver.run(&server.store))?;
    spawn_blocking(|| server.note_loaded_members());
    tokio::spawn(keep_house(server));
    let addresses: Vec<_> = listeners.iter().map(Listener::to_string).collect();
    let mut accepting: JoinSet<_> = listeners.into_iter().map(|listener| accept(listener, server)).collect();
    tracing::info!(threads, "ready to accept connections on {}", addresses.join(" and "));

    let obey_signals = async {
        loop {
            signals.stop().await;
            tracing::info!("received a signal to stop");
            // A failure has been logged, and leaves the server running.
            _ = waits::shut_down(server, Shutdown::default()).await;
        }
    };
    tokio::select! {
        () = server.stopped.notified() => {}
        () = obey_signals => {}
    }
    // Dropping the listeners removes the Unix socket's file.
    accepting.shutdown().await;
    tracing::info!("stopped");
    Ok(())
}

async fn accept(listener: Listener, server: &'static Server) {
    loop {
        match listener.accept().await {
            Ok((accepted, _)) if server.peers.len() >= server.settings.maxclients.load(Relaxed) => {
                server.stats.local().rejected_connections += 1;
                _ = accepted.turn_away(b"-ERR max number of clients reached\r\n");
            }
            Ok((accepted, addresses)) => {
                server.stats.local().connections += 1;
                let peer = server.peers.add(addresses.remote, addresses.local);
                peer.set_task(connection::spawn(accepted, server, peer.clone()));
            }
            Err(error) => {
                // Most likely out of file descriptors, which an immediate retry cannot mend.
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn keep_house(server: &'static Server) {
    loop {
        sleep(Duration::from_secs(1)).await;
        server.log_watch.look(&server.store);
        server.stats.peak_memory(memory::used());
        // Using a worker each second also keeps one alive. If the system then refuses more threads,
        // tokio queues heavy work for that one, where with none it would panic.
        _ = spawn_blocking(|| {
            memory::return_to_system();
            if let timeout @ 1.. = server.settings.timeout.load(Relaxed) {
                server.peers.count_idle_second(timeout);
            }
        })
        .await;
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }

    /// Waits for a signal to stop.
    async fn stop(&mut self) {
        loop {
            tokio::select! {
                _ = self.terminate.recv() => break,
                _ = self.interrupt.recv() => break,
                _ = self.hangup.recv() => tracing::info!("ignored SIGHUP"),
            }
        }
    }
}
