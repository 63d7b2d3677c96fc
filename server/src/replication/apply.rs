//! Runs a primary's commands on its replica.
//!
//! Each command or transaction either takes effect and counts towards the offset, or does neither.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use zstore::Transaction;

use crate::call::{Call, Command};
use crate::client::Client;
use crate::commands::TABLE;
use crate::failure::{Failure, MAX_ECHO_LEN, echo};
use crate::limits::{KEPT_BUFFER_LEN, Limits};
use crate::peers::Peer;
use crate::resp::{Args, Reply, RequestReader, Requests};
use crate::server::Server;
use crate::spec::Flags;
use crate::work::{Lane, Work};

const BATCH_LEN: usize = 32;
/// A list of requests must stay below 4 GiB.
const MAX_TRANSACTION_BYTES: usize = 2 << 30;

/// Why a link ends.
pub(super) enum Break {
    /// It is worth another try.
    Lost(String),
    /// The primary has something that cannot be kept here.
    Refused(String),
}

impl From<io::Error> for Break {
    fn from(error: io::Error) -> Self {
        Self::Lost(error.to_string())
    }
}

pub(super) struct Applier {
    input: RequestReader,
    /// The bytes that are not in the backlog yet.
    pending: Vec<u8>,
    runner: Runner,
    pub owes_ack: bool,
}

struct Runner {
    server: &'static Server,
    client: Client,
    /// Nobody reads them.
    replies: Reply,
    /// The commands since MULTI.
    queue: Option<Requests>,
}

impl Applier {
    pub fn new(server: &'static Server, peer: Arc<Peer>) -> Self {
        let mut client = Client::new(peer, true);
        client.is_primary = true;
        let runner = Runner { server, client, replies: Reply::default(), queue: None };
        Self { input: RequestReader::default(), pending: Vec::new(), runner, owes_ack: false }
    }

    /// Takes the next bytes of the stream.
    pub fn apply(&mut self, bytes: &[u8]) -> Result<(), Break> {
        let server = self.runner.server;
        self.input.buffer().extend_from_slice(bytes);
        self.pending.extend_from_slice(bytes);
        // A full sync of this server's own replicas must find the data and the offset in step.
        let _in_step = (server.running.read(), server.replication.source.lock());
        let mut applied = 0;
        let outcome = server.store.as_primary(|| self.run_all(&mut applied));
        server.replication.append(&self.pending[..applied]);
        self.pending.drain(..applied);
        if self.pending.is_empty() && self.pending.capacity() > KEPT_BUFFER_LEN {
            (self.input, self.pending, self.runner.replies) = Default::default();
        }
        server.saver.note_changes(std::mem::take(&mut self.runner.client.changes));
        outcome
    }

    fn run_all(&mut self, applied: &mut usize) -> Result<(), Break> {
        let (server, work) = (self.runner.server, Work::new(self.runner.server, Lane::HeavyWorker));
        loop {
            let parsed = self.input.next_batch(BATCH_LEN, &Limits::TRUSTED);
            parsed.map_err(|error| Break::Refused(format!("its stream cannot be read: {error}")))?;
            let batch = self.input.batch();
            if batch.is_empty() {
                return Ok(());
            }
            server.store.prefetch(batch.iter().filter_map(|args| TABLE.find(args)?.member_lookup(args)));
            for args in batch.iter() {
                self.owes_ack |= args[0].eq_ignore_ascii_case(b"replconf");
                self.runner.run(args, &work)?;
                if self.runner.queue.is_none() {
                    *applied = self.pending.len() - args.bytes_after();
                }
            }
        }
    }
}

fn describe(args: Args<'_>) -> String {
    let words: Vec<_> = args.iter().take(2).map(|word| echo(word, MAX_ECHO_LEN).escape_ascii().to_string()).collect();
    words.join(" ")
}

impl Runner {
    fn run(&mut self, args: Args<'_>, work: &Work) -> Result<(), Break> {
        let refuse = |cause: &str| Err(Break::Refused(format!("it sent {}, {cause}", describe(args))));
        let Some(command) = TABLE.find(args).filter(|command| command.accepts_len(args.len())) else {
            return refuse("which zstore does not have");
        };
        let elsewhere = &self.server.replication.is_in_other_database;
        self.replies.rewind(0);
        match (command.name, &mut self.queue) {
            ("ping" | "replconf" | "script|load" | "script|flush" | "function|flush", _) => {}
            ("select", _) => elsewhere.store(&args[1] != b"0", Relaxed),
            ("publish", _) => _ = self.server.pubsub.publish(&args[1], &args[2]),
            ("multi", queue @ None) => *queue = Some(Requests::default()),
            ("exec", queue @ Some(_)) => {
                let queue = queue.take().unwrap_or_default();
                return self.run_transaction(&queue, work);
            }
            _ if !command.has(Flags::WRITE) || command.has(Flags::BLOCKS) => return refuse("which is not an effect"),
            (name, _) if elsewhere.load(Relaxed) && name != "flushall" => return refuse("outside database 0"),
            (_, Some(queue)) if queue.size() > MAX_TRANSACTION_BYTES => {
                return refuse("in a transaction of over 2 GiB");
            }
            (_, Some(queue)) => queue.push(args),
            (_, None) => {
                let call = &mut Call::new(args, &mut self.replies, &mut self.client, self.server, &TABLE, work);
                call.client.changes += 1;
                // Not `run_directly`, which can report an error for a removal that has taken effect.
                return (command.action.directly)(call, &self.server.store)
                    .map_err(|failure| failed(self.server, args, &failure));
            }
        }
        Ok(())
    }

    fn run_transaction(&mut self, queue: &Requests, work: &Work) -> Result<(), Break> {
        let server = self.server;
        let commands = queue.iter().map(|args| (TABLE.find(args).expect("only known commands are queued"), args));
        let keys = commands.clone().flat_map(|(command, args)| command.keys(args));
        let body = |transaction: &Transaction<'_>| {
            commands.clone().try_for_each(|(command, args)| {
                let call = &mut Call::new(args, &mut self.replies, &mut self.client, server, &TABLE, work);
                let outcome = command.run_in_transaction(&mut call.nested(args), transaction);
                outcome.map_err(|failure| (args, failure))
            })
        };
        let outcome = match commands.clone().any(|(command, _)| Command::writes_all_keys(command)) {
            true => server.store.flushing_transaction(keys, body),
            false => server.store.transaction(keys, body),
        };
        outcome.map_err(|(args, failure)| failed(server, args, &failure))
    }
}

fn failed(server: &Server, args: Args<'_>, failure: &Failure) -> Break {
    let cause = match failure {
        Failure::Error(text) | Failure::Rollback(text) => text.escape_ascii().to_string(),
        Failure::Heavy => unreachable!("it ran as heavy work"),
    };
    let text = format!("it sent {}, which failed with {cause}", describe(args));
    let is_own_disk = server.store.log_status().is_some_and(|log| log.failure.is_some());
    if is_own_disk { Break::Lost(text) } else { Break::Refused(text) }
}
