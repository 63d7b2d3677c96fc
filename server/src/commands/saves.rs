//! Saving, waiting for the log, stopping, and moving single keys in Redis's format.

use zstore::{Mode, Store, rdb};

use super::expiry::{self, Origin, Unit};
use super::parse;
use crate::call::Call;
use crate::client::Ending;
use crate::failure::{Failure, Outcome};
use crate::server::Shutdown;

const BUSY: &str = "ERR Background save already in progress";
const KEY_EXISTS: &str = "BUSYKEY Target key name already exists.";

pub fn save(call: &mut Call<'_>) -> Outcome {
    call.work.heavy()?;
    // This client's earlier writes are about to be saved, and should not count as unsaved.
    call.client.report_changes(call.server);
    call.server.saver.save(&call.server.store).map_err(|error| format!("ERR {error:#}"))?;
    call.out.ok();
    Ok(())
}

pub fn bgsave(call: &mut Call<'_>) -> Outcome {
    let schedule = parse::flag(call.args.tail(1), b"schedule")?;
    let busy = call.server.saver.status().is_busy();
    if busy && !schedule {
        return Err(BUSY.into());
    }
    // The session asks for it, once a transaction that this may be part of has committed.
    call.client.wants_save = true;
    call.out.status(if busy || call.in_exec { "Background saving scheduled" } else { "Background saving started" });
    Ok(())
}

/// A save is what lets the log start afresh.
pub fn bgrewriteaof(call: &mut Call<'_>) -> Outcome {
    call.client.wants_save = true;
    let is_later = call.in_exec || call.server.saver.status().is_busy();
    let when = if is_later { "scheduled" } else { "started" };
    call.out.status(&format!("Background append only file rewriting {when}"));
    Ok(())
}

pub fn waitaof(call: &mut Call<'_>) -> Outcome {
    let (local, replicas) = (parse::integer(&call.args[1])?, parse::integer(&call.args[2])?);
    let has_log = call.server.settings.has_log;
    if !(0..=1).contains(&local) {
        return Err("ERR value is out of range, value must between 0 and 1".into());
    } else if parse::integer(&call.args[3])? < 0 {
        return Err("ERR timeout is negative".into());
    } else if replicas != 0 {
        return Err("ERR WAITAOF waits only for this server's disk, so numreplicas must be 0".into());
    } else if local == 1 && !has_log {
        return Err("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.".into());
    }
    call.client.wants_sync = true;
    call.out.array(2);
    call.out.integer(has_log.into());
    call.out.integer(0);
    Ok(())
}

pub fn lastsave(call: &mut Call<'_>) -> Outcome {
    call.out.integer(expiry::unix_millis(call.server.saver.status().last_save) / 1000);
    Ok(())
}

pub fn shutdown(call: &mut Call<'_>) -> Outcome {
    let mut shutdown = Shutdown::default();
    for option in call.args.tail(1).iter() {
        match &*parse::keyword(option) {
            b"save" if shutdown.save != Some(false) => shutdown.save = Some(true),
            b"nosave" if shutdown.save != Some(true) => shutdown.save = Some(false),
            b"force" => shutdown.force = true,
            b"now" => shutdown.now = true,
            b"abort" if call.args.len() == 2 => return Err("ERR No shutdown in progress.".into()),
            _ => return Err(Failure::SYNTAX),
        }
    }
    call.client.ending = Some(Ending::Shutdown(shutdown));
    Ok(())
}

pub fn dump<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let key = &call.args[1];
    call.work.spend_on_reading(usize::MAX, || store.zcard(key))?;
    call.out.optional_bulk(rdb::dump(&store.snapshot(key)));
    Ok(())
}

pub fn restore<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let (key, payload, mut options) = (&call.args[1], &call.args[3], call.args.tail(4));
    let (mut replace, mut origin, mut usage_hint) = (false, Origin::Now, None);
    // IDLETIME and FREQ serve eviction, so they are checked and then ignored. They exclude each other.
    while let Some(option) = options.shift() {
        match &*parse::keyword(option) {
            b"replace" => replace = true,
            b"absttl" => origin = Origin::Epoch,
            b"idletime" if usage_hint.replace("idletime") != Some("freq") => {
                if parse::integer(parse::value(&mut options)?)? < 0 {
                    return Err("ERR Invalid IDLETIME value, must be >= 0".into());
                }
            }
            b"freq" if usage_hint.replace("freq") != Some("idletime") => {
                if !(0..=255).contains(&parse::integer(parse::value(&mut options)?)?) {
                    return Err("ERR Invalid FREQ value, must be >= 0 and <= 255".into());
                }
            }
            _ => return Err(Failure::SYNTAX),
        }
    }
    if !replace && store.exists(key) {
        return Err(KEY_EXISTS.into());
    }
    let deadline = match parse::integer(&call.args[2])? {
        ..0 => return Err("ERR Invalid TTL value, must be >= 0".into()),
        0 => None,
        ttl => Some(expiry::deadline(call, store, ttl, Unit::Milliseconds, origin)?),
    };
    // Compressed, a member can take as little as a byte.
    call.work.spend(payload.len())?;
    let members = rdb::decode_dump(payload).map_err(payload_error)?;
    members.iter().for_each(|(member, _)| call.server.note_member(member));

    if replace || call.in_exec {
        store.zload(key, &members, deadline)?;
    } else {
        // The key may have appeared while the payload was decoded.
        call.server.store.transaction([key], |transaction| match transaction.exists(key) {
            true => Err(Failure::from(KEY_EXISTS)),
            false => Ok(transaction.zload(key, &members, deadline)?),
        })?;
    }
    call.out.ok();
    Ok(())
}

fn payload_error(error: rdb::Error) -> Failure {
    match error {
        rdb::Error::Version { .. } | rdb::Error::Checksum { .. } => {
            "ERR DUMP payload version or checksum are wrong".into()
        }
        rdb::Error::Foreign { kind, .. } => {
            format!("ERR the payload is of type {kind}: zstore stores sorted sets only").into()
        }
        rdb::Error::Store { source, .. } => source.into(),
        _ => "ERR Bad data format".into(),
    }
}
