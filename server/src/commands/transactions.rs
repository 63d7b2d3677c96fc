//! MULTI, EXEC and WATCH, on top of the store's transactions.

use std::mem;

use foldhash::HashMap;
use zstore::{Transaction, Watch};

use super::pubsub;
use crate::call::{Call, Command};
use crate::client::{Client, Queue};
use crate::failure::{Failure, Outcome};
use crate::limits::{MAX_QUEUED_BYTES, MAX_QUEUED_COMMANDS, MAX_WATCHED_KEYS};
use crate::resp::Args;
use crate::spec::Flags;

pub(crate) fn enqueue(call: &mut Call<'_>) -> Outcome {
    if let Some(queue) = call.client.transaction.as_mut().filter(|queue| !queue.spoiled) {
        if queue.requests.len() >= MAX_QUEUED_COMMANDS
            || queue.requests.size() + call.args.byte_len() > MAX_QUEUED_BYTES
        {
            queue.spoil();
            let limits = format!("{MAX_QUEUED_COMMANDS} commands and {MAX_QUEUED_BYTES} bytes");
            return Err(format!("ERR a transaction holds at most {limits}").into());
        }
        queue.requests.push(call.args);
    }
    call.out.status("QUEUED");
    Ok(())
}

/// Applies to the client's transaction the refusal of a command before it ran or was queued.
pub(crate) fn refuse(command: &Command, client: &mut Client, failure: Failure) -> Failure {
    if command.name == "exec" {
        client.discard_transaction();
        return aborted(failure);
    }
    client.spoil_transaction();
    failure
}

fn aborted(failure: Failure) -> Failure {
    let Failure::Error(text) = &failure else { return failure };
    let cause = text.strip_prefix(b"ERR ").unwrap_or(text);
    Failure::Error([b"EXECABORT Transaction discarded because of: ", cause].concat().into())
}

pub fn multi(call: &mut Call<'_>) -> Outcome {
    if call.client.transaction.is_some() {
        return Err("ERR MULTI calls can not be nested".into());
    }
    call.client.transaction = Some(Queue::default());
    call.out.ok();
    Ok(())
}

pub fn discard(call: &mut Call<'_>) -> Outcome {
    call.client.transaction.as_ref().ok_or("ERR DISCARD without MULTI")?;
    call.work.spend(call.client.watches.len())?;
    call.client.discard_transaction();
    call.out.ok();
    Ok(())
}

pub fn watch(call: &mut Call<'_>) -> Outcome {
    let (keys, watches) = (call.args.tail(1), &mut call.client.watches);
    if call.client.transaction.is_some() {
        return Err("ERR WATCH inside MULTI is not allowed".into());
    } else if watches.len() + keys.len() > MAX_WATCHED_KEYS {
        return Err(format!("ERR a client watches at most {MAX_WATCHED_KEYS} keys").into());
    }
    for key in keys.iter() {
        watches.entry(key.to_vec()).or_insert_with(|| call.server.store.watch(key));
    }
    call.out.ok();
    Ok(())
}

pub fn unwatch(call: &mut Call<'_>) -> Outcome {
    call.work.spend(call.client.watches.len())?;
    call.client.watches.clear();
    call.out.ok();
    Ok(())
}

pub fn exec(call: &mut Call<'_>) -> Outcome {
    let queue = call.client.transaction.take().ok_or("ERR EXEC without MULTI")?;
    let watches = mem::take(&mut call.client.watches);
    // The session does this too, but by then the queue would have been dropped.
    let outcome = call.work.without_stalling(|| run(call, &queue, &watches));
    for (channel, text) in mem::take(&mut call.client.unpublished).into_iter().filter(|_| outcome.is_ok()) {
        pubsub::send(call.server, &channel, &text);
    }
    if let Err(Failure::Heavy) = outcome {
        // The store has rolled back whatever ran.
        (call.client.transaction, call.client.watches) = (Some(queue), watches);
    }
    outcome
}

fn run(call: &mut Call<'_>, queue: &Queue, watches: &HashMap<Vec<u8>, Watch>) -> Outcome {
    if queue.spoiled {
        return Err("EXECABORT Transaction discarded because of previous errors.".into());
    }
    call.work.spend(queue.requests.len() + watches.len())?;
    queue.requests.iter().try_for_each(|args| call.work.spend_on_request(args))?;
    let find = |args| (call.table.find(args).expect("only known commands are queued"), args);
    let queue: Vec<_> = queue.requests.iter().map(find).collect();
    let any = |test: fn(&Command) -> bool| queue.iter().any(|(command, _)| test(command));
    if any(|command| !command.has(Flags::READ.and(Flags::WRITE).and(Flags::SCRIPT))) {
        // What happens outside the store cannot be rolled back, so there must be no second attempt.
        call.work.heavy()?;
    }
    if any(|command| command.has(Flags::WRITE)) {
        call.server.replication.check_writable().map_err(aborted)?;
    }
    if any(|command| command.has(Flags::GROWS.and(Flags::SCRIPT))) {
        call.work.await_turn_to_grow();
    }
    if any(|command| command.has(Flags::GROWS)) {
        call.check_memory(&call.server.store).map_err(aborted)?;
    }

    let keys = || queue.iter().flat_map(|&(command, args)| command.keys(args)).chain(watches.keys().map(Vec::as_slice));
    let (store, flushes) = (&call.server.store, any(Command::writes_all_keys));
    call.work.avoid_reserved(keys())?;
    let body = |transaction: &Transaction<'_>| {
        if !watches.values().all(|watch| transaction.is_unchanged(watch)) {
            call.out.null_array();
            return Ok(());
        }
        call.out.array(queue.len());
        queue.iter().try_for_each(|&(command, args)| run_queued(call, command, args, transaction))
    };
    let outcome = if flushes { store.flushing_transaction(keys(), body) } else { store.transaction(keys(), body) };
    outcome.map_err(|failure| aborted(failure.outside_transaction()))?;
    queue.iter().for_each(|&(command, args)| command.note_awaited_keys(args, call));
    Ok(())
}

/// An error becomes that command's reply, and the transaction goes on.
fn run_queued(exec: &mut Call<'_>, command: &Command, args: Args<'_>, transaction: &Transaction<'_>) -> Outcome {
    let mark = exec.out.mark();
    let call = &mut exec.nested(args);
    match command.run_in_transaction(call, transaction) {
        Err(Failure::Error(text)) => {
            call.out.rewind(mark);
            call.out.error(&text);
            Ok(())
        }
        outcome => outcome,
    }
}
