//! Pops, blocking or not.

use std::task::Poll;
use std::time::Duration;

use zstore::{End, Mode, Popped, Store};

use super::parse;
use crate::blocked::Blocked;
use crate::call::Call;
use crate::failure::{Failure, Outcome};
use crate::peers::Blocking;
use crate::resp::{Args, number};

pub fn zpop<M: Mode>(call: &mut Call<'_>, store: &Store<M>, end: End) -> Outcome {
    if call.args.len() > 3 {
        return Err(Failure::SYNTAX);
    }
    let count = call.args.get(2).map(|count| parse::count(count, 0, "ERR value is out of range, must be positive"));
    let count = count.transpose()?;
    spend(call, store, call.args.slice(1..2).iter(), count)?;
    let members = store.zpop(&call.args[1], end, count.unwrap_or(1));
    if count.is_some() {
        call.reply_members(&members, true)
    } else {
        call.reply_flat(&members)
    }
    Ok(())
}

/// A pop from the first of several keys.
struct Request<'a> {
    keys: Args<'a>,
    end: End,
    /// BZPOPMIN and BZPOPMAX have none.
    count: Option<usize>,
}

impl<'a> Request<'a> {
    /// `args` starts with the number of keys.
    fn parse(args: Args<'a>) -> Outcome<Self> {
        let len = parse::count(&args[0], 1, "ERR numkeys should be greater than 0")?;
        let (keys, mut options) = parse::keys_and_options(args.tail(1), len)?;
        let end = match &*parse::keyword(parse::value(&mut options)?) {
            b"min" => End::Min,
            b"max" => End::Max,
            _ => return Err(Failure::SYNTAX),
        };
        let mut count = None;
        while let Some(option) = options.shift() {
            if count.is_some() || !option.eq_ignore_ascii_case(b"count") {
                return Err(Failure::SYNTAX);
            }
            count = Some(parse::count(parse::value(&mut options)?, 1, "ERR count should be greater than 0")?);
        }
        Ok(Self { keys, end, count: count.or(Some(1)) })
    }

    fn pop<M: Mode>(&self, call: &Call<'_>, store: &Store<M>) -> Outcome<Option<Popped>> {
        spend(call, store, self.keys.iter(), self.count)?;
        Ok(store.zmpop(self.keys.iter(), self.end, self.count.unwrap_or(1)))
    }

    fn pop_or_block<M: Mode>(&self, call: &mut Call<'_>, store: &Store<M>, timeout: Option<Duration>) -> Outcome {
        let popped = self.pop(call, store)?;
        if popped.is_some() || call.in_exec {
            reply(call, popped, self.count);
        } else {
            let pop = call.server.store.bzmpop_async(self.keys.iter(), self.end, self.count.unwrap_or(1), timeout);
            let keys = self.keys.iter().map(<[u8]>::to_vec).collect();
            let peer = call.client.peer.clone();
            call.client.blocked = Some(Blocked::new(pop, keys, self.count, peer, &call.server.handover));
        }
        Ok(())
    }
}

pub fn zmpop<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let request = Request::parse(call.args.tail(1))?;
    let popped = request.pop(call, store)?;
    reply(call, popped, request.count);
    Ok(())
}

pub fn bzmpop<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let request = Request::parse(call.args.tail(2))?;
    request.pop_or_block(call, store, timeout(&call.args[1], store)?)
}

pub fn bzpop<M: Mode>(call: &mut Call<'_>, store: &Store<M>, end: End) -> Outcome {
    let last = call.args.len() - 1;
    let request = Request { keys: call.args.slice(1..last), end, count: None };
    request.pop_or_block(call, store, timeout(&call.args[last], store)?)
}

/// Replies to the client's blocking pop, if its wait is over.
pub(crate) fn poll_blocked(call: &mut Call<'_>) -> Outcome {
    let Some(blocked) = &call.client.blocked else { return Ok(()) };
    let count = blocked.count;
    let keys = || blocked.keys.iter().map(Vec::as_slice);
    call.work.spend(blocked.keys.len())?;
    call.work.avoid_reserved(keys())?;
    spend(call, &call.server.store, keys(), count)?;

    let blocking = call.client.peer.details().blocking;
    let poll = match (blocking, &mut call.client.blocked) {
        (Blocking::Waiting, Some(blocked)) => blocked.poll().map(Ok),
        (Blocking::ToFail, _) => Poll::Ready(Err("UNBLOCKED client unblocked via CLIENT UNBLOCK")),
        (Blocking::ToBeDemoted, _) => Poll::Ready(Err("UNBLOCKED the server has become a replica")),
        _ => Poll::Ready(Ok(None)),
    };
    if let Poll::Ready(result) = poll {
        call.client.blocked = None;
        let popped = result?;
        call.client.changes += u64::from(popped.is_some());
        reply(call, popped, count);
    }
    Ok(())
}

fn spend<'k, M: Mode>(
    call: &Call<'_>,
    store: &Store<M>,
    keys: impl Iterator<Item = &'k [u8]>,
    count: Option<usize>,
) -> Outcome {
    call.work.spend_on_writing(count.unwrap_or(1), || keys.map(|key| store.zcard(key)).max().unwrap_or(0))
}

fn reply(call: &mut Call<'_>, popped: Option<Popped>, count: Option<usize>) {
    let Some(Popped { key, members }) = popped else { return call.out.null_array() };
    call.out.array(if count.is_some() { 2 } else { 3 });
    call.out.bulk(key);
    match (count, members.first()) {
        (None, Some((member, score))) => {
            call.out.bulk(member);
            call.out.score(score);
        }
        _ => call.reply_pairs(&members),
    }
}

/// Seconds, rounded up to whole milliseconds. Zero is for ever.
fn timeout<M: Mode>(arg: &[u8], store: &Store<M>) -> Outcome<Option<Duration>> {
    let seconds = number::parse_float(arg).ok_or("ERR timeout is not a float or out of range")?;
    let millis = (seconds * 1000.0).ceil() as i64;
    if millis < 0 {
        Err("ERR timeout is negative".into())
    } else if millis.checked_add(super::expiry::unix_millis(store.now())).is_none() {
        Err("ERR timeout is out of range".into())
    } else {
        Ok((millis > 0).then(|| Duration::from_millis(millis.unsigned_abs())))
    }
}
