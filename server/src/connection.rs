//! One client's socket. It feeds the session, sends its replies and waits for what it needs.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::task::coop::unconstrained;
use tokio::task::{AbortHandle, spawn_blocking, yield_now};
use tokio::time::{sleep, timeout};

use crate::buffers;
use crate::failure::NOT_LOGGED;
use crate::limits::STALL_LIMIT;
use crate::peers::Peer;
use crate::replication::state::Wait;
use crate::replication::{serve, waits};
use crate::server::Server;
use crate::session::{Session, Step};
use crate::sockets::{Accepted, Stream};

/// The most handed to the system in one call, which bounds the time that the call takes.
const WRITE_LEN: usize = 256 << 10;
/// How often a paused session looks whether it may go on.
const PAUSE: Duration = Duration::from_millis(20);

pub(crate) fn spawn(accepted: Accepted, server: &'static Server, peer: Arc<Peer>) -> AbortHandle {
    let session = Box::new(Session::new(server, peer.clone()));
    let task = tokio::spawn(async move {
        let served = match accepted.open().await {
            Ok(stream) => Connection { stream, server, input_ended: false, unflushed: false }.serve(session).await,
            Err(error) => Err(error),
        };
        if let Err(error) = served {
            tracing::debug!("lost the connection from {}: {error}", peer.address);
        }
    });
    task.abort_handle()
}

struct Connection {
    stream: Box<dyn Stream>,
    server: &'static Server,
    input_ended: bool,
    /// TLS can take bytes that the socket has no room for yet.
    unflushed: bool,
}

impl Connection {
    async fn serve(mut self, mut session: Box<Session>) -> io::Result<()> {
        loop {
            if session.is_blocked() && !self.is_listening(&mut session).await? {
                session.unblock();
                return self.close(&mut session).await;
            }
            buffers::borrow_output(&mut session.output);
            let mut step = session.run_on_event_loop();
            if let Step::NeedsWorker = step {
                // Replies that are held wait for the rest of their batch, to share its sync.
                if session.held_from.is_none() {
                    self.send_some(&mut session).await?;
                }
                (session, step) = on_worker(session, Session::run_on_worker).await?;
            }
            match step {
                Step::NeedsWorker | Step::Yield => yield_now().await,
                Step::NeedsInput if self.input_ended => return self.close(&mut session).await,
                Step::NeedsInput | Step::Backlogged | Step::Blocked => {
                    self.send_some(&mut session).await?;
                    if session.input.is_slow_to_grow() {
                        (session, _) = on_worker(session, |session| session.input.buffer().len()).await?;
                    }
                    self.wait(&mut session).await?;
                }
                Step::HandOver(keys) => self.server.handover.served(&self.server.store, keys).await,
                Step::Paused => {
                    self.send_all(&mut session).await?;
                    sleep(PAUSE).await;
                }
                Step::Shutdown(shutdown) => {
                    self.send_some(&mut session).await?;
                    if let Err(error) = Box::pin(waits::shut_down(self.server, shutdown)).await {
                        let text = format!("ERR Errors trying to SHUTDOWN. Check logs. ({error:#})");
                        session.output.error(text.as_bytes());
                    }
                }
                // Boxed, or every connection's task would have room for them.
                Step::Wait(wait) => Box::pin(self.wait_for(wait, &mut session)).await?,
                Step::Sync(request) => {
                    self.send_all(&mut session).await?;
                    let (peer, input) = (session.client.peer.clone(), &mut session.input);
                    return Box::pin(serve::run(self.server, &mut self.stream, input, peer, *request)).await;
                }
                Step::Close => return self.close(&mut session).await,
                Step::Drop => return Ok(()),
            }
        }
    }

    async fn wait_for(&mut self, wait: Wait, session: &mut Session) -> io::Result<()> {
        // WAIT may never end, so it watches for the client to leave.
        let is_endless = matches!(wait, Wait::Replicas { timeout: None, .. });
        if let Wait::Replicas { .. } = wait {
            self.send_some(session).await?;
        }
        let mut ended = pin!(waits::wait(self.server, wait));
        while !(is_endless && self.input_ended) {
            let listens = is_endless && session.has_room_for_input();
            tokio::select! {
                reply = &mut ended => {
                    session.output.encoded(reply.unsent());
                    return Ok(());
                }
                received = poll_fn(|context| self.poll_receive(context, session)), if listens => received?,
            }
        }
        Err(ErrorKind::UnexpectedEof.into())
    }

    /// Whether a blocked client is still there to receive a member. The end of its input hides
    /// behind any commands that it sent ahead, so those are read first.
    async fn is_listening(&mut self, session: &mut Session) -> io::Result<bool> {
        while !self.input_ended {
            if !session.has_room_for_input() {
                session.output.error(b"ERR too many commands are waiting behind a blocked one");
                break;
            } else if try_once(|context| self.poll_receive(context, session)).await?.is_pending() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Waits until the session may be able to go on.
    async fn wait(&mut self, session: &mut Session) -> io::Result<()> {
        let sending = self.has_unsent(session);
        if session.is_blocked() {
            if !self.input_ended {
                let peer = session.client.peer.clone();
                tokio::select! {
                    exchanged = self.exchange(session, sending, true) => exchanged?,
                    () = peer.woken() => {}
                }
            }
            return Ok(());
        }
        if sending || !session.needs_input() {
            // A fast reader keeps the socket writable, and would otherwise keep the event loop.
            yield_now().await;
            if !sending {
                return Ok(());
            }
        }
        if session.has_room_for_input() {
            let (peer, receiving) =
                (session.client.subscriber.as_ref().map(|_| session.client.peer.clone()), !self.input_ended);
            let Some(subscriber) = peer else { return self.exchange(session, sending, receiving).await };
            return tokio::select! {
                exchanged = self.exchange(session, sending, receiving) => exchanged,
                () = subscriber.woken() => Ok(()),
            };
        }
        // A client that reads nothing until it has sent everything would now wait for ever.
        timeout(STALL_LIMIT, self.exchange(session, true, false)).await.unwrap_or_else(|_| {
            let (address, limit) = (&session.client.peer.address, session.read_ahead());
            tracing::warn!(
                "closing the connection from {address}: it reads no replies, \
                 and its waiting commands have reached the limit of {limit} bytes (max-pipeline-size)"
            );
            Err(ErrorKind::TimedOut.into())
        })
    }

    /// Waits until something has been sent or received.
    async fn exchange(&mut self, session: &mut Session, sending: bool, receiving: bool) -> io::Result<()> {
        session.client.peer.set_idle(!session.is_blocked() && session.client.subscriber.is_none());
        let exchanged = poll_fn(|context| match sending.then(|| self.poll_send(context, session)) {
            Some(Poll::Ready(sent)) => Poll::Ready(sent),
            _ if receiving => self.poll_receive(context, session),
            _ => Poll::Pending,
        });
        let result = exchanged.await;
        session.client.peer.set_idle(false);
        result
    }

    fn poll_receive(&mut self, context: &mut Context<'_>, session: &mut Session) -> Poll<io::Result<()>> {
        buffers::borrow_input(&mut session.input);
        let polled = pin!(self.stream.read_buf(session.input.buffer())).poll(context);
        let len = match polled {
            Poll::Pending => {
                buffers::release_input(&mut session.input);
                return Poll::Pending;
            }
            // Many TLS clients leave without a farewell. A request that was cut short never runs.
            Poll::Ready(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => 0,
            Poll::Ready(received) => received?,
        };
        self.server.stats.local().input_bytes += len as u64;
        self.input_ended = len == 0;
        Poll::Ready(Ok(()))
    }

    fn has_unsent(&self, session: &Session) -> bool {
        self.unflushed || !session.output.unsent().is_empty()
    }

    /// Ready once more of the replies have been taken, or all are out.
    fn poll_send(&mut self, context: &mut Context<'_>, session: &mut Session) -> Poll<io::Result<()>> {
        let (mut stream, unsent) = (Pin::new(&mut self.stream), session.output.unsent());
        let writing = !unsent.is_empty();
        if writing {
            let len = ready!(stream.as_mut().poll_write(context, &unsent[..unsent.len().min(WRITE_LEN)]))?;
            session.output.consume(len);
            self.server.stats.local().output_bytes += len as u64;
        }
        buffers::release_output(&mut session.output);
        self.unflushed = stream.poll_flush(context)?.is_pending();
        if self.unflushed && !writing { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    /// All sending after a turn starts here, so this is where replies wait for the disk.
    async fn send_some(&mut self, session: &mut Session) -> io::Result<()> {
        if let Some(first_reply) = session.held_from.take()
            && let Err(error) = self.server.store.sync_async().await
        {
            // One error stands for all of those replies, so no later one could be matched to its request.
            session.output.rewind(first_reply);
            session.output.error(NOT_LOGGED.as_bytes());
            _ = try_once(|context| self.poll_send(context, session)).await?;
            return Err(error);
        }
        try_once(|context| self.poll_send(context, session)).await.map(drop)
    }

    async fn send_all(&mut self, session: &mut Session) -> io::Result<()> {
        self.send_some(session).await?;
        while self.has_unsent(session) {
            yield_now().await;
            self.exchange(session, true, false).await?;
        }
        Ok(())
    }

    async fn close(&mut self, session: &mut Session) -> io::Result<()> {
        self.send_all(session).await?;
        try_once(|context| Pin::new(&mut self.stream).poll_shutdown(context)).await.map(drop)
    }
}

/// Never waits. Pending then means that the socket is not ready, and not that the task has had its turn.
async fn try_once(mut poll: impl FnMut(&mut Context<'_>) -> Poll<io::Result<()>>) -> io::Result<Poll<()>> {
    unconstrained(poll_fn(|context| Poll::Ready(Ok(poll(context)?)))).await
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
