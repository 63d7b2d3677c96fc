//! A connection after PSYNC or SYNC: a full sync if need be, and then the stream.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::{spawn_blocking, yield_now};
use tokio::time::timeout;
use zstore::rdb::SaveTurn;

use super::backlog::{Backlog, Replica};
use super::source;
use super::state::{Replication, SyncRequest};
use crate::limits::Limits;
use crate::peers::{Kind, Peer};
use crate::resp::{RequestReader, number};
use crate::server::Server;
use crate::sockets::Stream;

const WRITE_LEN: usize = 256 << 10;
const KEEPALIVE: Duration = Duration::from_secs(1);

/// A replica's place in the backlog, which it leaves when this is dropped.
struct Seat {
    replication: &'static Replication,
    peer: Arc<Peer>,
}

impl Seat {
    fn take(&self, backlog: &mut Backlog, request: &SyncRequest, sent: u64) {
        let seen = self.peer.address.rsplit_once(':').map_or("", |(ip, _)| ip.trim_matches(['[', ']']));
        let (peer, ip) = (self.peer.clone(), request.ip.clone().unwrap_or_else(|| seen.into()));
        let replica = Replica { peer, ip, port: request.port, sent, acknowledged: None, is_online: false };
        backlog.replicas.insert(self.peer.id, replica);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut backlog = self.replication.backlog.lock();
        backlog.replicas.remove(&self.peer.id);
        self.replication.count_good_replicas(&backlog);
    }
}

pub(crate) async fn run(
    server: &'static Server,
    stream: &mut Box<dyn Stream>,
    input: &mut RequestReader,
    peer: Arc<Peer>,
    request: SyncRequest,
) -> io::Result<()> {
    let (replication, wants_only_save) = (&server.replication, request.wants_only_save);
    peer.details().kind = Kind::Replica;
    let mut seat = Seat { replication, peer };
    if let Some(id) = resume(&seat, &request) {
        tracing::info!("the replica at {} resumes", seat.peer.address);
        send(replication, stream, format!("+CONTINUE {id}\r\n").as_bytes()).await?;
    } else {
        seat = full_sync(server, stream, seat, request).await?;
    }
    if wants_only_save {
        return stream.shutdown().await;
    }
    let (reader, writer) = tokio::io::split(stream);
    let Err(error) = tokio::select! {
        ended = send_stream(&seat, writer) => ended,
        ended = receive_acks(&seat, reader, input) => ended,
    };
    tracing::info!("lost the replica at {}: {error}", seat.peer.address);
    Ok(())
}

fn resume(seat: &Seat, request: &SyncRequest) -> Option<String> {
    let ((id, offset), syncs) = (request.place.as_ref()?, &seat.replication.syncs);
    let mut backlog = seat.replication.backlog.lock();
    let Some(offset) = offset.filter(|&offset| backlog.can_resume(id, offset)) else {
        syncs.not_resumed.fetch_add((id != b"?").into(), Relaxed);
        return None;
    };
    syncs.resumed.fetch_add(1, Relaxed);
    seat.take(&mut backlog, request, offset);
    Some(backlog.id.clone())
}

async fn send(replication: &Replication, stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    let sent = async {
        stream.write_all(bytes).await?;
        stream.flush().await
    };
    timeout(replication.settings.timeout(), sent).await?
}

async fn full_sync(
    server: &'static Server,
    stream: &mut Box<dyn Stream>,
    seat: Seat,
    request: SyncRequest,
) -> io::Result<Seat> {
    let (replication, address) = (&server.replication, seat.peer.address.clone());
    let mut saving = spawn_blocking(move || save(server, &seat, &request).map(|saved| (seat, saved)));
    let saved = loop {
        match timeout(KEEPALIVE, &mut saving).await {
            Ok(saved) => break saved?,
            Err(_) => send(replication, stream, b"\n").await?,
        }
    };
    let (seat, Saved { file, len, header }) = match saved {
        Ok(saved) => saved,
        Err(error) => {
            tracing::warn!("cannot give a full sync to {address}: {error}");
            send(replication, stream, b"-ERR the full sync failed: see the primary's log\r\n").await?;
            return Err(error);
        }
    };
    replication.syncs.full.fetch_add(1, Relaxed);
    send(replication, stream, header.as_bytes()).await?;
    let file = Arc::new(file);
    for start in (0..len).step_by(4 * WRITE_LEN) {
        let (file, mut bytes) = (file.clone(), vec![0; (len - start).min(4 * WRITE_LEN as u64) as usize]);
        let bytes = spawn_blocking(move || file.read_exact_at(&mut bytes, start).map(|()| bytes)).await??;
        send(replication, stream, &bytes).await?;
    }
    tracing::info!(bytes = len, "gave a full sync to {address}");
    // Closing it frees its blocks, which takes too long for an event loop.
    spawn_blocking(|| drop(file));
    Ok(seat)
}

struct Saved {
    file: File,
    len: u64,
    /// What is sent before the file.
    header: String,
}

/// Saves to a file with no name, because a save holds old versions of the data for as long as it takes.
fn save(server: &Server, seat: &Seat, request: &SyncRequest) -> io::Result<Saved> {
    let replication = seat.replication;
    let (file, turn) = (tempfile::tempfile_in(&replication.folder)?, SaveTurn::wait(&server.store));
    let mut source = replication.source.lock();
    if !replication.can_serve() {
        return Err(io::Error::other("this replica has lost its own link"));
    }
    let (save, subscription) = turn.start();
    let mut header = String::new();
    if !request.wants_only_save {
        if !replication.is_replica() {
            source::switch(replication, &mut source, subscription);
            replication.wake_thread();
        }
        let mut backlog = replication.backlog.lock();
        let end = backlog.end;
        seat.take(&mut backlog, request, end);
    }
    if request.place.is_some() {
        let backlog = replication.backlog.lock();
        let offset = backlog.replicas.get(&seat.peer.id).map_or(backlog.end, |replica| replica.sent);
        header = format!("+FULLRESYNC {} {offset}\r\n", backlog.id);
    }
    drop(source);
    let len = save.write(&file).map_err(io::Error::other)?.bytes;
    Ok(Saved { file, len, header: format!("{header}${len}\r\n") })
}

async fn send_stream(seat: &Seat, mut writer: impl AsyncWrite + Unpin) -> io::Result<std::convert::Infallible> {
    let (replication, mut bytes) = (seat.replication, Vec::new());
    loop {
        let grown = pin!(replication.grown.notified());
        bytes.clear();
        replication.backlog.lock().take(seat.peer.id, WRITE_LEN, &mut bytes).ok_or(ErrorKind::ConnectionAborted)?;
        if bytes.is_empty() {
            grown.await;
        } else {
            send(replication, &mut writer, &bytes).await?;
            yield_now().await;
        }
    }
}

async fn receive_acks(
    seat: &Seat,
    mut reader: impl AsyncRead + Unpin,
    input: &mut RequestReader,
) -> io::Result<std::convert::Infallible> {
    let replication = seat.replication;
    // It is silent while it loads, and for ever if it came by SYNC.
    let mut patience = Duration::MAX;
    loop {
        input.next_batch(1, &Limits::BEFORE_AUTH).map_err(|error| io::Error::other(error.to_string()))?;
        let Some(args) = input.batch().iter().next() else {
            if timeout(patience, reader.read_buf(input.buffer())).await?? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            continue;
        };
        let is_ack = args[0].eq_ignore_ascii_case(b"replconf") && args.get(1).is_some_and(is_ack);
        let offset = args.get(2).and_then(number::parse_integer).and_then(|offset| u64::try_from(offset).ok());
        let mut backlog = replication.backlog.lock();
        if let (true, Some(offset), Some(replica)) = (is_ack, offset, backlog.replicas.get_mut(&seat.peer.id)) {
            replica.acknowledged = Some((offset, Instant::now()));
            replication.count_good_replicas(&backlog);
            replication.acknowledged.notify_waiters();
            patience = replication.settings.timeout();
        }
    }
}

fn is_ack(word: &[u8]) -> bool {
    word.eq_ignore_ascii_case(b"ack")
}
