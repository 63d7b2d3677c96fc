//! EVAL and SCRIPT. A script is a transaction over the keys that it declares.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use smallvec::SmallVec;
use zstore::{Mode, Store, Transaction};

use super::{parse, unknown};
use crate::call::{Call, Command};
use crate::failure::{Failure, LOG_FAILED, Outcome};
use crate::resp::{Args, Reply};
use crate::scripting::{self, Budget, Digest, Host, Origin, Script, Stop};
use crate::spec::Flags;

/// About the time that one unit of work stands for.
const NANOS_PER_UNIT: u128 = 250;
/// The commands that scripts may call beside those that read or write keys.
const HARMLESS: [&str; 6] = ["echo", "info", "lastsave", "ping", "select", "time"];
const NO_SCRIPT: &str = "NOSCRIPT No matching script. Please use EVAL.";

/// What a request's first argument is.
#[derive(Clone, Copy, PartialEq)]
pub enum Given {
    Text,
    Digest,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    ReadOnly,
    ReadWrite,
}

pub fn eval(call: &mut Call<'_>, store: &Store, given: Given, access: Access) -> Outcome {
    let request = Request::parse(call, store, given, access)?;
    // A script's own error keeps its writes, so only the outer result rolls back.
    let outcome = store.transaction(request.keys.iter(), |transaction| request.run(call, transaction));
    outcome.unwrap_or_else(|failure| Err(failure.outside_transaction()))
}

pub fn eval_in(call: &mut Call<'_>, transaction: &Transaction<'_>, given: Given, access: Access) -> Outcome {
    Request::parse(call, transaction, given, access)?.run(call, transaction)?
}

struct Request<'a> {
    script: Arc<Script>,
    keys: Args<'a>,
    args: Args<'a>,
    access: Access,
}

impl<'a> Request<'a> {
    fn parse<M: Mode>(call: &Call<'a>, store: &Store<M>, given: Given, mut access: Access) -> Outcome<Self> {
        let digest = match given {
            Given::Text => Digest::of(&call.args[1]),
            Given::Digest => Digest::parse(&call.args[1]).ok_or(NO_SCRIPT)?,
        };
        let count = usize::try_from(parse::integer(&call.args[2])?);
        let count = count.map_err(|_| "ERR Number of keys can't be negative")?;
        let (keys, args) = parse::keys_and_options(call.args.tail(3), count)
            .map_err(|_| "ERR Number of keys can't be greater than number of args")?;
        let script = match call.server.scripts.get(&digest) {
            Some(script) => script,
            None if given == Given::Text => add(call, &call.args[1], Origin::Eval)?,
            None => return Err(NO_SCRIPT.into()),
        };
        match script.declared {
            Some(declared) if declared.no_writes => access = Access::ReadOnly,
            Some(_) if access == Access::ReadOnly => {
                return Err("ERR Can not execute a script with write flag using *_ro command.".into());
            }
            Some(declared) if !declared.allow_oom => call.check_memory(store)?,
            _ => {}
        }
        Ok(Self { script, keys, args, access })
    }

    /// The outer failure calls for a rollback. The inner one is an error that the script raised.
    fn run(&self, call: &mut Call<'_>, transaction: &Transaction<'_>) -> Outcome<Outcome> {
        let (budget, changes) = (budget(call), call.client.changes);
        let mut declared_keys: SmallVec<_> = self.keys.iter().collect();
        declared_keys.sort_unstable();
        let mut host = ScriptHost { call, transaction, request: self, declared_keys, has_written: false };
        let ended = scripting::run(&self.script, self.keys, self.args, budget, &mut host);
        drop(host);
        let ended = ended.map_err(|error| failure(error, budget));
        match ended.and_then(|()| call.check_reply_len().map_err(Failure::rolled_back)) {
            Err(failure @ (Failure::Heavy | Failure::Rollback(_))) => {
                call.client.changes = changes;
                Err(failure)
            }
            outcome => Ok(outcome),
        }
    }
}

fn budget(call: &Call<'_>) -> Budget {
    let settings = &call.server.settings;
    Budget {
        time: Duration::from_millis(settings.script_time_limit.load(Relaxed).into()),
        memory: settings.script_memory_limit.load(Relaxed),
        is_light: call.work.heavy().is_err(),
    }
}

fn failure(error: scripting::Error, Budget { time, memory, .. }: Budget) -> Failure {
    let cause = match error {
        scripting::Error::Script(text) => return Failure::Error(text.into()),
        scripting::Error::Stopped(stop) => match stop {
            Stop::Heavy => return Failure::Heavy,
            Stop::Time => format!("ERR the script needs more than {} ms (script-time-limit)", time.as_millis()),
            Stop::Memory => format!("ERR the script needs more than {memory} bytes (script-memory-limit)"),
            Stop::Killed => "ERR Script killed by user with SCRIPT KILL".into(),
            Stop::ServerFull => "OOM the script's writes passed 'maxmemory'".into(),
            Stop::LogFailed => LOG_FAILED.into(),
        },
    };
    Failure::from(cause).rolled_back()
}

/// Caches a script, if it compiles.
fn add(call: &Call<'_>, text: &[u8], origin: Origin) -> Outcome<Arc<Script>> {
    let (script, budget) = (Arc::new(Script::new(text)?), budget(call));
    call.work.spend(50 + text.len() / 8)?;
    scripting::compile(&script, budget).map_err(|error| failure(error, budget).outside_transaction())?;
    call.server.scripts.insert(script.clone(), origin);
    Ok(script)
}

struct ScriptHost<'a, 'c, 't> {
    call: &'a mut Call<'c>,
    transaction: &'a Transaction<'t>,
    request: &'a Request<'a>,
    /// Sorted.
    declared_keys: SmallVec<[&'a [u8]; 4]>,
    has_written: bool,
}

impl Host for ScriptHost<'_, '_, '_> {
    fn out(&mut self) -> &mut Reply {
        self.call.out
    }

    fn execute(&mut self, args: Args<'_>) -> Result<(), Stop> {
        let mark = self.call.out.mark();
        match self.run_command(args) {
            Ok(()) => {}
            Err(Failure::Heavy) => return Err(Stop::Heavy),
            Err(Failure::Rollback(text)) if *text == *LOG_FAILED.as_bytes() => return Err(Stop::LogFailed),
            Err(Failure::Rollback(_)) => return Err(Stop::ServerFull),
            Err(Failure::Error(text)) => {
                self.call.out.rewind(mark);
                self.call.out.error(&text);
            }
        }
        Ok(())
    }

    fn note_time(&mut self, time: Duration) {
        // This only brings on the other clients' turn: the script has ended, and need not run again.
        _ = self.call.work.spend((time.as_nanos() / NANOS_PER_UNIT) as usize);
    }
}

impl ScriptHost<'_, '_, '_> {
    fn run_command(&mut self, args: Args<'_>) -> Outcome {
        self.call.work.spend_on_request(args)?;
        let command = self.admit(args)?;
        // Replicas may fall out of touch meanwhile, which must not leave a script half done.
        if command.has(Flags::WRITE) && !self.has_written {
            self.call.server.replication.check_writable()?;
        }
        let call = &mut self.call.nested(args);
        if command.has(Flags::GROWS) && !self.request.script.declared.is_some_and(|declared| declared.allow_oom) {
            // The others add little at a time, and each is checked.
            if !command.has(Flags::FAST) {
                call.work.try_turn_to_grow()?;
            }
            // An error after a write would leave the script half done. Redis lets it grow without limit instead.
            call.check_memory(self.transaction)
                .map_err(|full| if self.has_written { full.rolled_back() } else { full })?;
        }
        command.run_in_transaction(call, self.transaction)?;
        self.has_written |= command.has(Flags::WRITE);
        Ok(())
    }

    fn admit(&self, args: Args<'_>) -> Outcome<&'static Command> {
        let Some(command) = self.call.table.find(args) else {
            const UNKNOWN: &str = "ERR Unknown Redis command called from script";
            let reason = unknown::reason_for_leaving_out(&args[0]);
            return Err(reason.map_or(UNKNOWN.into(), |reason| format!("{UNKNOWN}: {reason}").into()));
        };
        let uses_keys = command.has(Flags::READ.and(Flags::WRITE)) && !command.writes_all_keys();
        if !command.accepts_len(args.len()) {
            Err("ERR Wrong number of args calling Redis command from script".into())
        } else if !uses_keys && !HARMLESS.contains(&command.name) {
            Err("ERR This Redis command is not allowed from script".into())
        } else if command.has(Flags::WRITE) && self.request.access == Access::ReadOnly {
            Err("ERR Write commands are not allowed from read-only scripts.".into())
        } else if let Some(key) = command.keys(args).find(|key| self.declared_keys.binary_search(key).is_err()) {
            Err(Failure::echoing("ERR the script uses the key '", key, "', which is not among its KEYS"))
        } else {
            Ok(command)
        }
    }
}

pub fn load(call: &mut Call<'_>) -> Outcome {
    let script = add(call, &call.args[2], Origin::Load)?;
    call.out.bulk(script.digest);
    Ok(())
}

pub fn exists(call: &mut Call<'_>) -> Outcome {
    let names = call.args.tail(2);
    call.out.array(names.len());
    for name in names.iter() {
        call.out.count(Digest::parse(name).is_some_and(|digest| call.server.scripts.get(&digest).is_some()));
    }
    Ok(())
}

pub fn flush(call: &mut Call<'_>) -> Outcome {
    if !parse::is_flush_mode(call.args.tail(2)) {
        return Err("ERR SCRIPT FLUSH only support SYNC|ASYNC option".into());
    }
    call.work.spend(call.server.scripts.len())?;
    call.server.scripts.clear();
    call.out.ok();
    Ok(())
}

pub fn kill(call: &mut Call<'_>) -> Outcome {
    if !scripting::kill_all() {
        return Err("NOTBUSY No scripts in execution right now.".into());
    }
    call.out.ok();
    Ok(())
}
