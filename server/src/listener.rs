//! The server's life: start, accept connections, stop.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::connection;
use crate::options::Options;
use crate::persistence::{Folder, Saver};
use crate::server::{Server, Shutdown};
use crate::settings::Settings;

const ACCEPT_BACKLOG: u32 = 4096;
/// Silence after which the system checks that a client's host is still there.
const KEEPALIVE: Duration = Duration::from_secs(300);

pub(crate) fn run(options: Options) -> anyhow::Result<()> {
    let threads = match options.threads {
        Some(threads) => threads.get().into(),
        None => thread::available_parallelism()?.get(),
    };
    let mut builder = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder.worker_threads(threads).enable_all().build()?;
    let result = runtime.block_on(serve(options, threads));
    runtime.shutdown_background();
    result
}

async fn serve(options: Options, threads: usize) -> anyhow::Result<()> {
    let mut signals = StopSignals::new()?;
    let mut settings = Settings::new(&options)?;
    let folder = Folder::open(options.dir.as_deref().unwrap_or(".".as_ref()))?;
    // A server that was asked neither to save nor to use a folder locks it only at its first SAVE.
    if options.dir.is_some() || !options.save.is_empty() {
        folder.lock()?;
    }
    // Bound before the load, so that a taken port is reported at once.
    let listener = listen(settings.address).with_context(|| format!("cannot listen on {}", settings.address))?;
    settings.address = listener.local_addr()?;

    let (store, folder) = tokio::select! {
        loaded = spawn_blocking(|| folder.load().map(|store| (store, folder))) => loaded??,
        () = signals.next() => return Ok(()),
    };
    let server = Server::new(store, settings, Saver::new(folder, options.save));
    thread::Builder::new().name("saver".into()).spawn(|| server.saver.run(&server.store))?;
    spawn_blocking(|| server.note_loaded_members());
    tokio::spawn(accept(listener, server));
    tracing::info!(threads, "ready to accept connections on {}", server.settings.address);

    loop {
        tokio::select! {
            () = server.stopped.notified() => break,
            () = signals.next() => {
                tracing::info!("received a signal to stop");
                // A failure has been logged, and leaves the server running.
                spawn_blocking(|| server.shut_down(Shutdown::default()));
            }
        }
    }
    tracing::info!("stopped");
    Ok(())
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(ACCEPT_BACKLOG)
}

async fn accept(listener: TcpListener, server: &'static Server) {
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                if let Err(error) = admit(stream, address, server) {
                    tracing::debug!("lost the connection from {address}: {error}");
                }
            }
            Err(error) => {
                // Most likely out of file descriptors, which an immediate retry cannot mend.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn admit(stream: TcpStream, address: SocketAddr, server: &'static Server) -> io::Result<()> {
    if server.peers.len() >= server.settings.maxclients.load(Relaxed) {
        server.stats.rejected_connections.fetch_add(1, Relaxed);
        return stream.into_std()?.write_all(b"-ERR max number of clients reached\r\n");
    }
    server.stats.connections.fetch_add(1, Relaxed);
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    let peer = server.peers.add(address, stream.local_addr()?);
    peer.set_task(connection::spawn(stream, server, peer.clone()));
    Ok(())
}

struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn new() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
