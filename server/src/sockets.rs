//! The sockets that the server listens on: plain TCP, TLS and Unix.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, os};

use anyhow::Context;
use socket2::{Domain, SockAddr, SockRef, Socket, TcpKeepalive, Type};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::options::Options;

const ACCEPT_BACKLOG: i32 = 4096;
/// Silence after which the system checks that a client's host is still there.
const KEEPALIVE: Duration = Duration::from_secs(300);
/// A connection takes one of the `maxclients` places even before it has shown a certificate.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) enum Listener {
    Tcp { socket: TcpListener, address: SocketAddr, tls: Option<TlsAcceptor> },
    Unix { socket: UnixListener, path: PathBuf },
}

/// A new connection, of which nothing has been read.
pub(crate) enum Accepted {
    Tcp(TcpStream, Option<TlsAcceptor>),
    Unix(UnixStream),
}

/// The two ends of a connection, as CLIENT LIST shows them.
pub(crate) struct Addresses {
    pub remote: String,
    pub local: String,
}

/// Opens every socket that `options` asks for.
pub(crate) fn listen(options: &Options) -> anyhow::Result<Vec<Listener>> {
    let mut ports = Vec::from_iter(options.plain_port().map(|port| (port, None)));
    if let Some(port) = options.tls.tls_port {
        ports.push((port, Some(options.tls.acceptor()?)));
    }
    // By itself `::` takes IPv4 too, which would leave no room for an IPv4 address beside it.
    let only_v6 = options.bind.iter().any(IpAddr::is_ipv4);
    let mut listeners = Vec::new();
    for (mut port, tls) in ports {
        for &ip in &options.bind {
            let wanted = SocketAddr::new(ip, port);
            let socket = listen_on_tcp(wanted, only_v6).with_context(|| format!("cannot listen on {wanted}"))?;
            let address = socket.local_addr()?;
            // A port that the system picked for the first address goes for the others too.
            port = address.port();
            listeners.push(Listener::Tcp { socket, address, tls: tls.clone() });
        }
    }
    if let Some(path) = &options.unixsocket {
        let socket = listen_on_unix(path, options.unixsocketperm);
        let socket = socket.with_context(|| format!("cannot listen on {}", path.display()))?;
        listeners.push(Listener::Unix { socket, path: path.clone() });
    }
    Ok(listeners)
}

fn listen_on_tcp(address: SocketAddr, only_v6: bool) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if only_v6 && address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(ACCEPT_BACKLOG)?;
    TcpListener::from_std(socket.into())
}

fn listen_on_unix(path: &Path, mode: u32) -> io::Result<UnixListener> {
    // Only the socket of a server that has died is replaced.
    if path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
        && os::unix::net::UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    {
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SockAddr::unix(path)?)?;
    // Before `listen`, so that nobody connects under wider permissions.
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    socket.listen(ACCEPT_BACKLOG)?;
    UnixListener::from_std(os::fd::OwnedFd::from(socket).into())
}

impl Listener {
    /// The TCP port, if `with_tls` says how it is spoken to.
    pub fn port(&self, with_tls: bool) -> Option<u16> {
        match self {
            Self::Tcp { address, tls, .. } if tls.is_some() == with_tls => Some(address.port()),
            _ => None,
        }
    }

    pub async fn accept(&self) -> io::Result<(Accepted, Addresses)> {
        Ok(match self {
            Self::Tcp { socket, tls, .. } => {
                let (stream, remote) = socket.accept().await?;
                let addresses = Addresses { remote: remote.to_string(), local: stream.local_addr()?.to_string() };
                (Accepted::Tcp(stream, tls.clone()), addresses)
            }
            Self::Unix { socket, path } => {
                let address = format!("{}:0", path.display());
                (Accepted::Unix(socket.accept().await?.0), Addresses { remote: address.clone(), local: address })
            }
        })
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { address, tls: None, .. } => write!(f, "{address}"),
            Self::Tcp { address, .. } => write!(f, "{address} (TLS)"),
            Self::Unix { path, .. } => write!(f, "{}", path.display()),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix { path, .. } = self {
            _ = fs::remove_file(path);
        }
    }
}

impl Accepted {
    pub async fn open(self) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Unix(stream) => Ok(Box::new(stream)),
            Self::Tcp(stream, tls) => {
                stream.set_nodelay(true)?;
                SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
                match tls {
                    // Boxed, or every connection's task would have room for a handshake.
                    Some(tls) => Ok(Box::new(Box::pin(timeout(HANDSHAKE_LIMIT, tls.accept(stream))).await??)),
                    None => Ok(Box::new(stream)),
                }
            }
        }
    }

    /// Closes the connection, with `reply` unless that would take a handshake.
    pub fn turn_away(self, reply: &[u8]) -> io::Result<()> {
        match self {
            Self::Tcp(stream, None) => stream.into_std()?.write_all(reply),
            Self::Tcp(..) => Ok(()),
            Self::Unix(stream) => stream.into_std()?.write_all(reply),
        }
    }
}
