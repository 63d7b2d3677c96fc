//! The commands of replication and failover.

use std::mem;
use std::time::{Duration, Instant};

use super::parse;
use crate::call::Call;
use crate::client::{Ending, Replies};
use crate::failure::{Failure, Outcome};
use crate::replication::options::{self, Address};
use crate::replication::report;
use crate::replication::state::{Paused, Wait};
use crate::resp::number;

pub fn role(call: &mut Call<'_>) -> Outcome {
    report::role(&call.server.replication, call.out);
    Ok(())
}

pub fn replicaof(call: &mut Call<'_>) -> Outcome {
    call.work.heavy()?;
    let (host, port) = (&call.args[1], &call.args[2]);
    let is_promotion = host.eq_ignore_ascii_case(b"no") && port.eq_ignore_ascii_case(b"one");
    let primary = (!is_promotion).then(|| Address::new(host, port)).transpose();
    let ordered = call.server.replication.give_order(primary.map_err(|cause| format!("ERR {cause}"))?);
    let is_news = ordered.map_err(|error| format!("ERR the new role cannot be written to disk: {error}"))?;
    call.client.ending = Some(Ending::Wait(Wait::Settled));
    call.out.status(if is_news || is_promotion { "OK" } else { "OK Already connected to specified master" });
    Ok(())
}

pub fn replconf(call: &mut Call<'_>) -> Outcome {
    if call.args.len().is_multiple_of(2) {
        return Err(Failure::SYNTAX);
    }
    let request = &mut call.client.sync_request;
    for (option, value) in call.args.tail(1).pairs() {
        match &*parse::keyword(option) {
            b"listening-port" => request.port = parse::integer_in(value, 0..=u16::MAX.into())? as u16,
            b"ip-address" => request.ip = Some(options::host(value).map_err(|cause| format!("ERR {cause}"))?),
            b"rdb-only" => request.wants_only_save = parse::integer_in(value, 0..=1)? == 1,
            // Nothing here depends on what a replica is able to do.
            b"capa" | b"version" => {}
            // They belong to the stream, and have no reply.
            b"ack" | b"getack" => return Ok(()),
            _ => return Err(Failure::echoing("ERR Unrecognized REPLCONF option: ", option, "")),
        }
    }
    call.out.ok();
    Ok(())
}

/// SYNC and PSYNC.
pub fn sync(call: &mut Call<'_>) -> Outcome {
    if call.args.len() > 3 {
        return Err("ERR zstore takes no part in FAILOVER: use CLIENT PAUSE and REPLICAOF".into());
    } else if !call.server.replication.can_serve() {
        return Err("NOMASTERLINK Can't SYNC while not connected with my master".into());
    }
    if let Some(id) = call.args.get(1) {
        // It names the first byte that is wanted, counting from 1.
        let offset = u64::try_from(parse::integer(&call.args[2])?).ok().and_then(|wanted| wanted.checked_sub(1));
        call.client.sync_request.place = Some((id.to_vec(), offset));
    }
    call.client.subscriber = None;
    call.client.ending = Some(Ending::Sync(Box::new(mem::take(&mut call.client.sync_request))));
    Ok(())
}

fn milliseconds(arg: &[u8]) -> Outcome<Duration> {
    let millis = number::parse_integer(arg).ok_or("ERR timeout is not an integer or out of range")?;
    Ok(Duration::from_millis(millis.try_into().map_err(|_| "ERR timeout is negative")?))
}

pub fn wait(call: &mut Call<'_>) -> Outcome {
    if call.server.replication.is_replica() {
        return Err("ERR WAIT cannot be used with replica instances.".into());
    }
    let count = parse::size(parse::integer(&call.args[1])?.max(0));
    let timeout = Some(milliseconds(&call.args[2])?).filter(|timeout| !timeout.is_zero());
    if call.in_exec || call.client.replies != Replies::On {
        // No replica has a transaction that has yet to commit.
        call.out.integer(0);
    } else {
        call.client.ending = Some(Ending::Wait(Wait::Replicas { count, timeout }));
    }
    Ok(())
}

pub fn pause(call: &mut Call<'_>) -> Outcome {
    let paused = match (call.args.get(3).map(parse::keyword).as_deref(), call.args.len()) {
        (_, 5..) => return Err(Failure::SYNTAX),
        (None | Some(b"all"), _) => Paused::All,
        (Some(b"write"), _) => Paused::Writes,
        _ => return Err("ERR CLIENT PAUSE mode must be WRITE or ALL".into()),
    };
    let end = Instant::now().checked_add(milliseconds(&call.args[2])?).ok_or("ERR timeout is out of range")?;
    call.server.replication.pause.extend(paused, end);
    call.client.ending = Some(Ending::Wait(Wait::Settled));
    call.out.ok();
    Ok(())
}

pub fn unpause(call: &mut Call<'_>) -> Outcome {
    call.server.replication.pause.end();
    call.out.ok();
    Ok(())
}
