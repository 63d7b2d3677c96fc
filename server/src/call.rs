//! What a command is given, and how it is run.

use std::sync::atomic::Ordering::Relaxed;

use zstore::{Members, Mode, Store, Transaction};

use crate::client::Client;
use crate::failure::{Failure, NOT_LOGGED, Outcome};
use crate::resp::{Args, Reply};
use crate::server::Server;
use crate::spec::{Flags, Spec, Table};
use crate::work::Work;

pub(crate) type Command = Spec<Action>;

/// One function, compiled for each of the store's modes.
#[derive(Clone, Copy)]
pub(crate) struct Action {
    pub directly: fn(&mut Call<'_>, &Store) -> Outcome,
    pub in_transaction: fn(&mut Call<'_>, &Transaction<'_>) -> Outcome,
}

pub(crate) struct Call<'a> {
    /// The command's name is the first.
    pub args: Args<'a>,
    pub out: &'a mut Reply,
    pub client: &'a mut Client,
    pub server: &'static Server,
    /// Commands that run or describe others find them here, as the table imports them all.
    pub table: &'static Table<Action>,
    pub work: &'a Work,
    /// Inside EXEC a command must not block, nor use any store but the one that it is given.
    pub in_exec: bool,
    /// Where the reply starts; inside EXEC, the reply of the whole transaction.
    pub reply_start: usize,
    /// A read of one key sets this if its result shows that the key exists, which spares a look for INFO.
    pub found_key: bool,
    /// What the store said before the command, as it cannot be asked inside a transaction.
    has_lost_writes: bool,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(
        args: Args<'a>,
        out: &'a mut Reply,
        client: &'a mut Client,
        server: &'static Server,
        table: &'static Table<Action>,
        work: &'a Work,
    ) -> Self {
        Self {
            args,
            reply_start: out.mark(),
            out,
            client,
            server,
            table,
            work,
            in_exec: false,
            found_key: false,
            has_lost_writes: false,
        }
    }

    /// The call of a command that this one runs inside its transaction.
    #[inline]
    pub fn nested<'b>(&'b mut self, args: Args<'b>) -> Call<'b> {
        let call = Call::new(args, self.out, self.client, self.server, self.table, self.work);
        Call { in_exec: true, reply_start: self.reply_start, has_lost_writes: self.has_lost_writes, ..call }
    }

    /// The command's name, in lower case.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.args[0]).to_lowercase()
    }

    #[inline]
    pub fn check_memory<M: Mode>(&self, store: &Store<M>) -> Outcome {
        if self.server.is_over_maxmemory(store) {
            return Err("OOM command not allowed when used memory > 'maxmemory'.".into());
        }
        Ok(())
    }

    #[inline]
    pub fn check_reply_len(&self) -> Outcome {
        let limit = self.server.settings.max_reply_len.load(Relaxed);
        if self.out.mark() - self.reply_start > limit {
            return Err(format!("ERR reply is longer than the limit of {limit} bytes (max-reply-size)").into());
        }
        Ok(())
    }

    /// Writes a list of members, with their scores or without.
    pub fn reply_members(&mut self, members: &Members, with_scores: bool) {
        if !with_scores {
            self.out.bulks(members.iter().map(|(member, _)| member));
        } else if self.out.is_resp3() {
            self.reply_pairs(members);
        } else {
            self.reply_flat(members);
        }
    }

    /// Writes members and scores by turns, in one array.
    pub fn reply_flat(&mut self, members: &Members) {
        self.out.array(members.len() * 2);
        for (member, score) in members {
            self.out.bulk(member);
            self.out.score(score);
        }
    }

    /// Writes an array for each member and its score.
    pub fn reply_pairs(&mut self, members: &Members) {
        self.out.array(members.len());
        for (member, score) in members {
            self.out.array(2);
            self.out.bulk(member);
            self.out.score(score);
        }
    }
}

impl Command {
    #[inline]
    pub fn run_directly(&self, call: &mut Call<'_>) -> Outcome {
        let store = &call.server.store;
        call.has_lost_writes =
            self.has(Flags::WRITE.and(Flags::SCRIPT).and(Flags::UNQUEUED)) && store.has_lost_writes();
        self.check_log(call)?;
        (self.action.directly)(call, store)?;
        self.note_awaited_keys(call.args, call);
        // A pop keeps its reply even so: an error would lose the members, and a crash only brings them back.
        if self.has(Flags::WRITE) && store.has_lost_writes() && !self.name.contains("pop") {
            return Err(NOT_LOGGED.into());
        }
        self.finish(call, store)
    }

    /// The store refuses additions by itself, and sooner. It cannot refuse removals.
    #[inline]
    fn check_log(&self, call: &Call<'_>) -> Outcome {
        if self.has(Flags::WRITE) && call.has_lost_writes {
            return Err(zstore::Error::LogFailed.into());
        }
        Ok(())
    }

    pub fn run_in_transaction(&self, call: &mut Call<'_>, transaction: &Transaction<'_>) -> Outcome {
        self.check_log(call)?;
        let outcome = (self.action.in_transaction)(call, transaction).and_then(|()| self.finish(call, transaction));
        let counts = call.client.nested.command(self.name);
        counts.calls += 1;
        if let Err(Failure::Error(text)) = &outcome {
            counts.failed += 1;
            call.client.nested.note_error(text);
        }
        outcome
    }

    /// Once its writes have committed, notes the keys on which blocked clients are to go first.
    #[inline]
    pub fn note_awaited_keys(&self, args: Args<'_>, call: &mut Call<'_>) {
        let Server { handover, store, .. } = call.server;
        if self.has(Flags::WRITE.and(Flags::SCRIPT)) && handover.is_needed() && call.client.blocked.is_none() {
            call.client.awaited_keys.extend(self.keys(args).filter(|key| store.has_waiters(key)).map(<[u8]>::to_vec));
        }
    }

    #[inline]
    fn finish<M: Mode>(&self, call: &mut Call<'_>, store: &Store<M>) -> Outcome {
        if self.has(Flags::WRITE) {
            call.client.lap.known_key = None;
            call.client.changes += u64::from(call.client.blocked.is_none());
        } else if !self.has(Flags::UNQUEUED.and(Flags::SCRIPT)) {
            // The replies of writes and of EXEC are exempt: dropping one would lose popped members.
            call.check_reply_len()?;
        }
        if self.has(Flags::READ) {
            self.count_hits(call, store);
        }
        Ok(())
    }

    #[inline]
    fn count_hits<M: Mode>(&self, call: &mut Call<'_>, store: &Store<M>) {
        let Client { lap, nested, .. } = &mut *call.client;
        let counts = if call.in_exec { nested } else { &mut lap.counts };
        if call.found_key {
            counts.hits += 1;
            return;
        }
        for key in self.keys(call.args) {
            if lap.known_key.as_deref() == Some(key) {
                counts.hits += 1;
            } else if store.exists(key) {
                counts.hits += 1;
                lap.known_key = key.try_into().ok();
            } else {
                counts.misses += 1;
            }
        }
    }
}
