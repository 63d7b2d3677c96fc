//! Runs one client's requests in order, and makes the checks that all commands share.
//!
//! A session does no I/O and never awaits. It runs until it needs something, and says what.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::call::{Call, Command};
use crate::client::{Client, Ending, Replies};
use crate::commands::{self, TABLE};
use crate::failure::{Failure, Outcome};
use crate::limits::Limits;
use crate::peers::Peer;
use crate::replication::state::{Paused, SyncRequest, Wait};
use crate::resp::{Args, Reply, RequestReader};
use crate::server::{Server, Shutdown};
use crate::spec::Flags;
use crate::work::{LIGHT_COST, Lane, Work};

/// Requests parsed and prefetched together: enough to overlap their cache misses, and few enough
/// that what was fetched is still in the cache when its turn comes.
const BATCH_LEN: usize = 32;

/// What a session needs before it can go on.
pub(crate) enum Step {
    NeedsInput,
    /// The next command is too heavy for an event loop.
    NeedsWorker,
    /// Other clients are due a turn.
    Yield,
    /// The client has to read some replies.
    Backlogged,
    Blocked,
    /// Clients that are blocked on these keys go first.
    HandOver(Vec<Vec<u8>>),
    /// A shutdown or a change of role is under way, or CLIENT PAUSE holds the next command back.
    Paused,
    Shutdown(Shutdown),
    Wait(Wait),
    Sync(Box<SyncRequest>),
    /// Send the replies, then close.
    Close,
    /// Close at once.
    Drop,
}

pub(crate) struct Session {
    pub input: RequestReader,
    pub output: Reply,
    pub client: Client,
    /// Where the replies start that may not go out until the log has been synced.
    pub held_from: Option<usize>,
    server: &'static Server,
    /// The command of each request in the input's batch.
    commands: Vec<Option<&'static Command>>,
    /// The first request in the batch that has not run.
    next: usize,
    /// Whether the last turn ran out of requests.
    needs_input: bool,
    cost_since_yield: usize,
    /// Whether each command in this turn is a lap of its own.
    times_each: bool,
}

impl Session {
    pub fn new(server: &'static Server, peer: Arc<Peer>) -> Self {
        Self {
            input: RequestReader::default(),
            output: Reply::default(),
            client: Client::new(peer, !server.settings.has_password()),
            held_from: None,
            server,
            commands: Vec::new(),
            next: 0,
            needs_input: true,
            cost_since_yield: 0,
            times_each: false,
        }
    }

    pub fn is_blocked(&self) -> bool {
        self.client.blocked.is_some()
    }

    pub fn unblock(&mut self) {
        self.client.blocked = None;
    }

    pub fn needs_input(&self) -> bool {
        self.needs_input
    }

    pub fn has_room_for_input(&self) -> bool {
        self.needs_input || self.input.unparsed_len() < self.read_ahead()
    }

    /// The most bytes of commands that may wait. Many clients send a whole pipeline before they read.
    pub fn read_ahead(&self) -> usize {
        match self.is_trusted() && !self.is_blocked() {
            true => self.server.settings.max_pipeline_len.load(Relaxed),
            false => self.limits().read_ahead,
        }
    }

    fn is_trusted(&self) -> bool {
        self.client.authenticated || !self.server.settings.has_password()
    }

    fn limits(&self) -> &'static Limits {
        if self.is_trusted() { &Limits::TRUSTED } else { &Limits::BEFORE_AUTH }
    }

    pub fn run_on_event_loop(&mut self) -> Step {
        self.run(Lane::EventLoop)
    }

    pub fn run_on_worker(&mut self) -> Step {
        self.run(Lane::Worker)
    }

    fn run(&mut self, lane: Lane) -> Step {
        let Some(_running) = self.server.running.try_read() else {
            return Step::Paused;
        };
        let (commands_before, first_reply) = (self.client.commands, self.output.mark());
        self.needs_input = false;
        // On a worker even a cheap command can wait for long.
        self.times_each = !matches!(lane, Lane::EventLoop) || self.server.slowlog.needs_each_time();
        self.client.lap.start();
        let step = loop {
            if let Err(step) = self.advance(lane) {
                break step;
            }
        };
        self.end_lap();
        if self.client.commands > commands_before {
            self.client.publish(self.output.protocol);
        }
        self.client.report_changes(self.server);
        if mem::take(&mut self.client.wants_sync) {
            self.held_from.get_or_insert(first_reply);
        }
        step
    }

    /// Runs one command, or tells why not.
    #[inline]
    fn advance(&mut self, lane: Lane) -> Result<(), Step> {
        if let Some(ending) = self.client.ending.take() {
            return Err(match ending {
                Ending::Close => Step::Close,
                Ending::Drop => Step::Drop,
                Ending::Shutdown(shutdown) => Step::Shutdown(shutdown),
                Ending::Wait(wait) => Step::Wait(wait),
                Ending::Sync(request) => Step::Sync(request),
            });
        } else if self.client.peer.is_killed() {
            return Err(Step::Drop);
        } else if !self.client.awaited_keys.is_empty() {
            return Err(Step::HandOver(mem::take(&mut self.client.awaited_keys)));
        } else if self.is_blocked() {
            if self.server.replication.pause.current().is_some() {
                return Err(Step::Paused);
            }
            self.attempt(lane, Self::poll_blocked)?;
            return if self.is_blocked() { Err(Step::Blocked) } else { Ok(()) };
        } else if self.cost_since_yield > LIGHT_COST {
            self.cost_since_yield = 0;
            return Err(Step::Yield);
        } else if self.output.unsent().len() >= self.limits().backlog {
            return Err(Step::Backlogged);
        }
        if let Some(subscriber) = &self.client.subscriber {
            subscriber.deliver(&mut self.output);
        }
        if self.next == self.commands.len() {
            self.next_batch()?;
        }
        if self.server.replication.pause.current().is_some_and(|paused| self.is_held_back(paused)) {
            return Err(Step::Paused);
        }
        if self.commands[self.next].is_some_and(|command| command.has(Flags::STATISTICS)) {
            self.end_lap();
        }
        self.attempt(lane, Self::run_next)?;
        self.next += 1;
        self.client.commands += 1;
        if self.times_each || self.client.lap.is_full() {
            self.end_lap();
        }
        if mem::take(&mut self.client.wants_save) {
            self.client.report_changes(self.server);
            self.server.saver.request();
        }
        Ok(())
    }

    /// Whether the next command has to wait for the end of a pause.
    #[cold]
    fn is_held_back(&self, paused: Paused) -> bool {
        let may_write =
            |command: &Command| command.has(Flags::WRITE.and(Flags::SCRIPT)) && !command.name.ends_with("_ro");
        match (self.commands[self.next], &self.client.transaction) {
            _ if paused == Paused::All => true,
            (Some(command), Some(queue)) if command.name == "exec" => {
                queue.requests.iter().filter_map(|args| TABLE.find(args)).any(may_write)
            }
            (command, _) => command.is_some_and(may_write),
        }
    }

    fn end_lap(&mut self) {
        if let Some((time, place)) = self.client.lap.end(&self.server.stats)
            && self.server.slowlog.is_slow(time)
        {
            self.server.slowlog.record(self.input.batch().get(place), time, &self.client.peer);
        }
    }

    fn next_batch(&mut self) -> Result<(), Step> {
        self.end_lap();
        // AUTH lifts the limits for the very next request, so until then none is parsed ahead.
        let most = if self.is_trusted() { BATCH_LEN } else { 1 };
        self.next = 0;
        self.commands.clear();
        if let Err(error) = self.input.next_batch(most, self.limits()) {
            tracing::debug!("closing the connection from {}: {error:?}", self.client.peer.address);
            self.output.error(format!("ERR {error}").as_bytes());
            return Err(Step::Close);
        }
        let batch = self.input.batch();
        self.commands.extend(batch.iter().map(|args| TABLE.find(args)));
        if batch.len() > 1 {
            let requests = self.commands.iter().zip(batch.iter());
            self.server.store.prefetch(requests.filter_map(|(command, args)| (*command)?.member_lookup(args)));
        }
        self.needs_input = batch.is_empty();
        if self.needs_input { Err(Step::NeedsInput) } else { Ok(()) }
    }

    /// Runs `job` as light work, and then as heavy work if it asks for that and `lane` allows.
    #[inline]
    fn attempt(&mut self, lane: Lane, job: impl Fn(&mut Self, &Work) -> Outcome) -> Result<(), Step> {
        let mark = self.output.mark();
        let work = Work::new(self.server, lane);
        let mut outcome = work.without_stalling(|| job(self, &work));
        self.cost_since_yield = self.cost_since_yield.saturating_add(work.cost());
        let mut was_heavy = false;
        while let Err(Failure::Heavy) = outcome {
            self.output.rewind(mark);
            self.client.nested.clear();
            if let Lane::EventLoop = lane {
                self.cost_since_yield = 0;
                return Err(Step::NeedsWorker);
            }
            let work = Work::new(self.server, Lane::HeavyWorker);
            // Heavy work asks to run again only if it found the turn to grow taken.
            if mem::replace(&mut was_heavy, true) {
                work.await_turn_to_grow();
            }
            outcome = job(self, &work);
        }
        if let Err(Failure::Error(text) | Failure::Rollback(text)) = outcome {
            self.output.rewind(mark);
            self.output.error(&text);
            self.client.lap.counts.note_error(&text);
        }
        if !self.client.nested.commands.is_empty() {
            self.client.lap.counts.take_from(&mut self.client.nested);
        }
        if self.client.replies != Replies::On && self.client.take_muted() {
            self.output.rewind(mark);
        }
        Ok(())
    }

    fn poll_blocked(&mut self, work: &Work) -> Outcome {
        let (out, client) = (&mut self.output, &mut self.client);
        commands::poll_blocked(&mut Call::new(Args::default(), out, client, self.server, &TABLE, work))
    }

    #[inline]
    fn run_next(&mut self, work: &Work) -> Outcome {
        let trusted = self.is_trusted();
        let args = self.input.batch().get(self.next);
        let call = &mut Call::new(args, &mut self.output, &mut self.client, self.server, &TABLE, work);
        work.spend_on_request(args)?;
        let Some(command) = self.commands[self.next] else {
            call.client.spoil_transaction();
            return commands::unknown(call);
        };
        call.client.last_command = command.name;
        if let Err(failure) = admit(command, call, trusted) {
            call.client.lap.counts.command(command.name).rejected += 1;
            return Err(commands::refuse(command, call.client, failure));
        }
        if call.client.transaction.is_some() && !command.has(Flags::UNQUEUED) {
            return commands::enqueue(call);
        }
        if command.may_reserve_keys() {
            work.avoid_reserved(command.keys(args))?;
        }
        if let Err(failure) = command.run_directly(call) {
            if !matches!(failure, Failure::Heavy) {
                call.client.lap.note_call(command.name, work.cost(), self.next).failed += 1;
            }
            return Err(failure);
        }
        call.client.lap.note_call(command.name, work.cost(), self.next);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.server.peers.remove(&self.client.peer);
    }
}

/// The checks before a command runs or is queued, in Redis's order.
#[inline]
fn admit(command: &Command, call: &Call<'_>, trusted: bool) -> Outcome {
    if !command.accepts_len(call.args.len()) {
        Err(Failure::arity(command.name))
    } else if !trusted && !command.has(Flags::NO_AUTH) {
        Err("NOAUTH Authentication required.".into())
    } else if command.has(Flags::NO_MULTI) && call.client.transaction.is_some() {
        Err("ERR Command not allowed inside a transaction".into())
    } else if call.client.subscriber.is_some() && !call.out.is_resp3() {
        commands::check_subscriber(command)
    } else if command.has(Flags::GROWS) {
        call.server.replication.check_writable()?;
        call.work.await_turn_to_grow();
        call.check_memory(&call.server.store)
    } else if command.has(Flags::WRITE) {
        call.server.replication.check_writable()
    } else {
        Ok(())
    }
}
