//! The replication thread's work while the server is a replica.

use std::io::{self, BufRead, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use zstore::rdb;

use super::apply::{Applier, Break};
use super::link::{self, Link};
use super::options::Address;
use super::state::{LinkState, Order};
use crate::persistence::Fsync;
use crate::server::Server;

const RETRY_DELAY: Duration = Duration::from_millis(500);
/// Each full sync costs the primary a save, so the delay doubles, up to this, while they fail.
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(16);
const ACK_INTERVAL: Duration = Duration::from_secs(1);

/// Returns once there is another order.
pub(super) fn run(server: &'static Server, runtime: &Handle, order: &Order, primary: &Address) {
    let replication = &server.replication;
    tracing::info!("this server is a replica of {primary} now");
    let mut delay = RETRY_DELAY;
    while replication.is_current(order) {
        let link = link::connect(server, runtime, order, primary).map_err(Break::from);
        let Err(cause) = link.and_then(|mut link| follow(server, runtime, &mut link));
        if !replication.is_current(order) {
            return;
        }
        let (state, text) = match cause {
            Break::Lost(text) => (LinkState::Connecting, text),
            Break::Refused(text) => (LinkState::Stopped, text),
        };
        if state == LinkState::Stopped {
            tracing::error!("stopped replicating {primary}: {text}; mend that, and send REPLICAOF again");
        } else if replication.status.borrow().error.as_ref() != Some(&text) {
            tracing::warn!("no link to the primary {primary}: {text}");
        }
        // So that no full sync seats a replica between the next two steps.
        let in_step = replication.source.lock();
        if state == LinkState::Stopped {
            // To resume would be to meet the same command again.
            replication.backlog.lock().abandon();
        }
        replication.status.send_modify(|status| {
            delay = if status.link == LinkState::Syncing { LONGEST_RETRY_DELAY.min(2 * delay) } else { RETRY_DELAY };
            if status.link == LinkState::Up {
                status.down_since = Some(Instant::now());
            }
            (status.link, status.error) = (state, Some(text));
        });
        drop(in_step);
        thread::park_timeout(delay);
        while state == LinkState::Stopped && replication.is_current(order) {
            thread::park();
        }
    }
}

fn ask(link: &mut Link<'_>, words: &[&[u8]]) -> io::Result<String> {
    link.get_mut().send(words)?;
    link::line(link)
}

fn introduce(server: &Server, link: &mut Link<'_>) -> Result<(), Break> {
    let (settings, password) = (&server.replication.settings, server.replication.settings.password.lock().clone());
    let mut demand = |words: &[&[u8]]| match ask(link, words)? {
        reply if reply.starts_with('+') => Ok(()),
        reply => {
            // The error for an unknown command repeats its arguments.
            let reply = if words[0] == b"AUTH" { reply.split(' ').next().unwrap_or_default() } else { &reply };
            Err(Break::Lost(format!("the primary answered {} with {reply}", words[0].escape_ascii())))
        }
    };
    match &settings.user {
        _ if password.is_empty() => {}
        Some(user) => demand(&[b"AUTH", user.as_bytes(), &password])?,
        None => demand(&[b"AUTH", &password])?,
    }
    demand(&[b"PING"])?;
    let own_port = if server.replication.tls.is_some() { server.settings.tls_port } else { server.settings.port };
    demand(&[b"REPLCONF", b"listening-port", settings.announced_port.unwrap_or(own_port).to_string().as_bytes()])?;
    if let Some(ip) = &settings.announced_ip {
        demand(&[b"REPLCONF", b"ip-address", ip.as_bytes()])?;
    }
    demand(&[b"REPLCONF", b"capa", b"eof", b"capa", b"psync2"])
}

fn follow(server: &'static Server, runtime: &Handle, link: &mut Link<'_>) -> Result<std::convert::Infallible, Break> {
    let replication = &server.replication;
    introduce(server, link)?;
    // PSYNC names the first byte that is wanted, counting from 1.
    let (id, wanted) = match &*replication.backlog.lock() {
        backlog if backlog.is_live => (backlog.id.clone(), (backlog.end + 1).to_string()),
        _ => ("?".into(), "-1".into()),
    };
    let reply = ask(link, &[b"PSYNC", id.as_bytes(), wanted.as_bytes()])?;
    match reply.split(' ').collect::<Vec<_>>()[..] {
        ["+CONTINUE", new_id] if id != "?" => {
            if new_id != id {
                replication.backlog.lock().branch(new_id.into());
            }
            tracing::info!("resumed the primary's stream");
        }
        ["+FULLRESYNC", id, offset] if offset.parse::<i64>().is_ok_and(|offset| offset >= 0) => {
            let stream_database = load(server, link)?;
            replication.backlog.lock().restart(id.into(), offset.parse().expect("it was checked"));
            replication.is_in_other_database.store(stream_database != 0, Relaxed);
            runtime.spawn_blocking(|| server.note_loaded_members());
        }
        _ => return Err(Break::Lost(format!("the primary answered PSYNC with {reply}"))),
    }
    replication.status.send_modify(|status| {
        (status.link, status.down_since, status.error) = (LinkState::Up, None, None);
        status.last_heard = Some(Instant::now());
    });
    stream(server, link)
}

/// Returns the database that the stream goes on in.
fn load(server: &Server, link: &mut Link<'_>) -> Result<u64, Break> {
    server.replication.status.send_modify(|status| status.link = LinkState::Syncing);
    let started = Instant::now();
    match server.store.replace_from(link::file(link)?) {
        Ok(rdb::Loaded { totals: rdb::Totals { keys, members, bytes }, stream_database, .. }) => {
            tracing::info!(keys, members, bytes, "took a full sync in {:.2?}", started.elapsed());
            server.saver.note_changes(keys.max(1));
            Ok(stream_database)
        }
        Err(error @ rdb::Error::Io(_)) => Err(Break::Lost(format!("the full sync failed: {error}"))),
        Err(error) => Err(Break::Refused(format!("the primary's data cannot be loaded: {error}"))),
    }
}

fn stream(server: &'static Server, link: &mut Link<'_>) -> Result<std::convert::Infallible, Break> {
    let replication = &server.replication;
    let mut applier = Applier::new(server, link.get_ref().peer.clone());
    let (mut heard, mut next_ack) = (Instant::now(), Instant::now());
    loop {
        if std::mem::take(&mut applier.owes_ack) || next_ack <= Instant::now() {
            if server.settings.fsync() == Fsync::Always {
                server.store.sync()?;
            }
            let offset = replication.backlog.lock().end.to_string();
            link.get_mut().send(&[b"REPLCONF", b"ACK", offset.as_bytes()])?;
            next_ack = Instant::now() + ACK_INTERVAL;
        }
        link.get_mut().patience = next_ack.saturating_duration_since(Instant::now());
        match link.fill_buf() {
            Ok(bytes) => {
                let len = bytes.len();
                applier.apply(bytes)?;
                link.consume(len);
                heard = Instant::now();
                replication.status.send_modify(|status| status.last_heard = Some(heard));
            }
            Err(error) if error.kind() != ErrorKind::TimedOut => return Err(error.into()),
            Err(_) if heard.elapsed() > replication.settings.timeout() => {
                return Err(Break::Lost("the primary has been silent for repl-timeout".into()));
            }
            Err(_) => {}
        }
    }
}
