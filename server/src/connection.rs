//! One client's socket. It feeds the session, sends its replies and waits for what it needs.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::task::{AbortHandle, spawn_blocking, yield_now};

use crate::peers::Peer;
use crate::server::Server;
use crate::session::{Session, Step};

/// The most handed to the system in one call, which bounds the time that the call takes.
const WRITE_LEN: usize = 256 << 10;
/// How often a paused session looks whether the shutdown has failed.
const PAUSE: Duration = Duration::from_millis(20);

pub(crate) fn spawn(stream: TcpStream, server: &'static Server, peer: Arc<Peer>) -> AbortHandle {
    let address = peer.address;
    let session = Box::new(Session::new(server, peer));
    let task = tokio::spawn(async move {
        if let Err(error) = (Connection { stream, input_ended: false }).serve(session, server).await {
            tracing::debug!("lost the connection from {address}: {error}");
        }
    });
    task.abort_handle()
}

struct Connection {
    stream: TcpStream,
    input_ended: bool,
}

impl Connection {
    async fn serve(mut self, mut session: Box<Session>, server: &'static Server) -> io::Result<()> {
        loop {
            if session.is_blocked() && !self.is_listening(&mut session)? {
                session.unblock();
                return self.send_all(&mut session).await;
            }
            let mut step = session.run_on_event_loop();
            if let Step::NeedsWorker = step {
                self.send_some(&mut session)?;
                (session, step) = on_worker(session, Session::run_on_worker).await?;
            }
            match step {
                Step::NeedsWorker | Step::Yield => yield_now().await,
                Step::NeedsInput if self.input_ended => return self.send_all(&mut session).await,
                Step::NeedsInput | Step::Backlogged | Step::Blocked => {
                    self.send_some(&mut session)?;
                    if session.input.is_slow_to_grow() {
                        (session, _) = on_worker(session, |session| session.input.buffer().len()).await?;
                    }
                    self.wait(&mut session).await?;
                }
                Step::HandOver(keys) => server.waiters.served(&server.store, keys).await,
                Step::Paused => {
                    self.send_all(&mut session).await?;
                    tokio::time::sleep(PAUSE).await;
                }
                Step::Shutdown(shutdown) => {
                    self.send_some(&mut session)?;
                    if let Err(error) = spawn_blocking(move || server.shut_down(shutdown)).await? {
                        let text = format!("ERR Errors trying to SHUTDOWN. Check logs. ({error:#})");
                        session.output.error(text.as_bytes());
                    }
                }
                Step::Close => return self.send_all(&mut session).await,
                Step::Drop => return Ok(()),
            }
        }
    }

    /// Whether a blocked client is still there to receive a member. The end of its input hides
    /// behind any commands that it sent ahead, so those are read first.
    fn is_listening(&mut self, session: &mut Session) -> io::Result<bool> {
        while !self.input_ended {
            if !session.has_room_for_input() {
                session.output.error(b"ERR too many commands are waiting behind a blocked one");
                break;
            }
            match self.stream.try_read_buf(session.input.buffer()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(true),
                received => self.input_ended = received? == 0,
            }
        }
        Ok(false)
    }

    /// Waits until the session may be able to go on.
    async fn wait(&mut self, session: &mut Session) -> io::Result<()> {
        if let Some(buffer) = session.input.take_oversized() {
            spawn_blocking(|| drop(buffer));
        }
        let sending = !session.output.unsent().is_empty();
        if !sending && !session.is_blocked() && session.needs_input() {
            self.input_ended = self.stream.read_buf(session.input.buffer()).await? == 0;
            return Ok(());
        }
        if !session.is_blocked() {
            // A fast reader keeps the socket writable, and would otherwise keep the event loop.
            yield_now().await;
            if !sending {
                return Ok(());
            }
        } else if self.input_ended {
            return Ok(());
        }
        let receiving = !self.input_ended && session.has_room_for_input();
        let (mut reader, writer) = self.stream.split();
        tokio::select! {
            received = reader.read_buf(session.input.buffer()), if receiving => {
                self.input_ended = received? == 0;
            }
            ready = writer.writable(), if sending => ready?,
            () = session.client.peer.woken() => {}
        }
        Ok(())
    }

    fn send_some(&self, session: &mut Session) -> io::Result<()> {
        let unsent = session.output.unsent();
        if unsent.is_empty() {
            return Ok(());
        }
        match self.stream.try_write(&unsent[..unsent.len().min(WRITE_LEN)]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            sent => session.output.consume(sent?),
        }
        if let Some(buffer) = session.output.take_oversized() {
            spawn_blocking(|| drop(buffer));
        }
        Ok(())
    }

    async fn send_all(&self, session: &mut Session) -> io::Result<()> {
        self.send_some(session)?;
        while !session.output.unsent().is_empty() {
            yield_now().await;
            self.stream.writable().await?;
            self.send_some(session)?;
        }
        Ok(())
    }
}

/// Lends the whole session to a worker thread, which spares copying its request or its reply.
async fn on_worker<T: Send + 'static>(
    mut session: Box<Session>,
    job: fn(&mut Session) -> T,
) -> io::Result<(Box<Session>, T)> {
    let finished = spawn_blocking(move || {
        let result = job(&mut session);
        (session, result)
    });
    Ok(finished.await?)
}
