//! A replica's connection to its primary. It blocks the replication thread, until that gets another order.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_rustls::rustls::pki_types::ServerName;

use super::options::Address;
use super::state::Order;
use crate::peers::{Kind, Peer};
use crate::resp::Reply;
use crate::server::Server;
use crate::sockets::Stream;

const BUFFER_LEN: usize = 256 << 10;
const MAX_LINE_LEN: u64 = 1024;
const MARK_LEN: usize = 40;

pub(super) type Link<'a> = BufReader<Socket<'a>>;

pub(super) struct Socket<'a> {
    stream: Box<dyn Stream>,
    waiter: Waiter<'a>,
    pub peer: Arc<Peer>,
    /// How long a read may wait.
    pub patience: Duration,
}

struct Waiter<'a> {
    server: &'static Server,
    runtime: &'a Handle,
    order: &'a Order,
}

impl Waiter<'_> {
    fn wait<T>(&self, limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.server.replication.next_order(self.order) => Err(io::Error::other("the role has changed")),
                done = timeout(limit, work) => done?,
            }
        })
    }
}

pub(super) fn connect<'a>(
    server: &'static Server,
    runtime: &'a Handle,
    order: &'a Order,
    Address { host, port }: &Address,
) -> io::Result<Link<'a>> {
    let (waiter, patience) = (Waiter { server, runtime, order }, server.replication.settings.timeout());
    let (stream, remote, local) = waiter.wait(patience, async {
        let plain = TcpStream::connect((host.as_str(), *port)).await?;
        plain.set_nodelay(true)?;
        let (remote, local) = (plain.peer_addr()?, plain.local_addr()?);
        let stream: Box<dyn Stream> = match &server.replication.tls {
            None => Box::new(plain),
            Some(tls) => {
                Box::new(tls.connect(ServerName::try_from(host.clone()).map_err(io::Error::other)?, plain).await?)
            }
        };
        Ok((stream, remote, local))
    })?;
    let peer = server.peers.add(remote.to_string(), local.to_string());
    peer.details().kind = Kind::Primary;
    Ok(BufReader::with_capacity(BUFFER_LEN, Socket { stream, waiter, peer, patience }))
}

impl Socket<'_> {
    pub fn send(&mut self, words: &[&[u8]]) -> io::Result<()> {
        let mut command = Reply::default();
        command.bulks(words.iter());
        self.waiter.wait(self.waiter.server.replication.settings.timeout(), async {
            self.stream.write_all(command.unsent()).await?;
            self.stream.flush().await
        })
    }
}

impl Read for Socket<'_> {
    /// The end of the connection is an error, as a primary never has said all.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.waiter.wait(self.patience, async {
            tokio::select! {
                biased;
                () = self.peer.woken() => Err(io::Error::other("CLIENT KILL closed the connection")),
                read = self.stream.read(buffer) => match read? {
                    0 => Err(io::Error::new(ErrorKind::ConnectionAborted, "the primary closed the connection")),
                    len => Ok(len),
                },
            }
        })
    }
}

impl Drop for Socket<'_> {
    fn drop(&mut self) {
        self.waiter.server.peers.remove(&self.peer);
    }
}

/// The next line, as text that is safe to log. A primary that is busy sends empty ones.
pub(super) fn line(link: &mut Link<'_>) -> io::Result<String> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        link.take(MAX_LINE_LEN).read_until(b'\n', &mut line)?;
    }
    Ok(line.trim_ascii().escape_ascii().to_string())
}

/// The file of a full sync, which follows its length or ends with a mark.
pub(super) fn file<'l>(link: &'l mut Link<'_>) -> io::Result<Box<dyn Read + 'l>> {
    let header = line(link)?;
    if let Some(mark) = header.strip_prefix("$EOF:").filter(|mark| mark.len() == MARK_LEN) {
        return Ok(Box::new(UntilMark { link, mark: mark.into(), held: Vec::new() }));
    }
    let len = header.strip_prefix('$').and_then(|len| len.parse().ok());
    Ok(Box::new(link.take(len.ok_or_else(|| io::Error::other(format!("the primary sent {header}, and no file")))?)))
}

/// After the mark, a primary sends nothing until it is answered.
struct UntilMark<R> {
    link: R,
    mark: Vec<u8>,
    /// The last bytes so far, which may be the mark.
    held: Vec<u8>,
}

impl<R: BufRead> Read for UntilMark<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.held.len() <= MARK_LEN && self.held != self.mark {
            let arrived = self.link.fill_buf()?;
            let len = arrived.len().min(buffer.len().max(1));
            self.held.extend_from_slice(&arrived[..len]);
            self.link.consume(len);
        }
        let len = buffer.len().min(self.held.len() - MARK_LEN);
        buffer[..len].copy_from_slice(&self.held[..len]);
        self.held.drain(..len);
        Ok(len)
    }
}
