//! The subcommands of CLIENT.

use std::sync::Arc;

use super::parse;
use crate::call::Call;
use crate::client::{Ending, Replies};
use crate::failure::{Failure, Outcome};
use crate::limits::MAX_CLIENT_NAME_LEN;
use crate::peers::{Blocking, Kind, Peer};
use crate::resp::number;

/// Text that cannot break a line of CLIENT LIST.
fn label(arg: &[u8], what: &str) -> Outcome<String> {
    if arg.len() > MAX_CLIENT_NAME_LEN {
        Err(format!("ERR {what} cannot be longer than {MAX_CLIENT_NAME_LEN} bytes.").into())
    } else if !arg.iter().all(u8::is_ascii_graphic) {
        Err(format!("ERR {what} cannot contain spaces, newlines or special characters.").into())
    } else {
        Ok(String::from_utf8_lossy(arg).into_owned())
    }
}

pub fn name(arg: &[u8]) -> Outcome<String> {
    label(arg, "Client names")
}

pub fn id(call: &mut Call<'_>) -> Outcome {
    call.out.integer(call.client.peer.id as i64);
    Ok(())
}

pub fn getname(call: &mut Call<'_>) -> Outcome {
    call.out.optional_bulk(Some(&call.client.peer.details().name).filter(|name| !name.is_empty()));
    Ok(())
}

pub fn setname(call: &mut Call<'_>) -> Outcome {
    call.client.peer.details().name = name(&call.args[2])?;
    call.out.ok();
    Ok(())
}

pub fn setinfo(call: &mut Call<'_>) -> Outcome {
    let (attribute, details) = (&call.args[2], &mut *call.client.peer.details());
    let field = match &*parse::keyword(attribute) {
        b"lib-name" => &mut details.library_name,
        b"lib-ver" => &mut details.library_version,
        _ => return Err(Failure::echoing("ERR Unrecognized option '", attribute, "'")),
    };
    *field = label(&call.args[3], &String::from_utf8_lossy(attribute))?;
    call.out.ok();
    Ok(())
}

fn describe(peer: &Peer) -> String {
    let details = peer.details();
    let activity = &details.activity;
    let flags = match (details.blocking, activity.queued) {
        _ if details.kind == Kind::Primary => 'M',
        _ if details.kind == Kind::Replica => 'S',
        _ if details.kind == Kind::Subscriber => 'P',
        (Blocking::No, None) => 'N',
        (Blocking::No, Some(_)) => 'x',
        _ => 'b',
    };
    format!(
        "id={} addr={} laddr={} name={} age={} idle={} flags={flags} db=0 sub={} psub={} ssub=0 multi={} watch={} \
         cmd={} user=default redir=-1 resp={} lib-name={} lib-ver={} tot-cmds={}\n",
        peer.id,
        peer.address,
        peer.local_address,
        details.name,
        peer.connected.elapsed().as_secs(),
        activity.time.elapsed().as_secs(),
        activity.subscriptions[0],
        activity.subscriptions[1],
        activity.queued.map_or(-1, |queued| queued as i64),
        activity.watched,
        activity.last_command,
        activity.protocol as u8,
        details.library_name,
        details.library_version,
        activity.commands,
    )
}

fn reply_descriptions(call: &mut Call<'_>, peers: &[Arc<Peer>]) -> Outcome {
    call.work.spend(peers.len() * 8)?;
    call.client.publish(call.out.protocol);
    call.out.text(&peers.iter().map(|peer| describe(peer)).collect::<String>());
    Ok(())
}

pub fn info(call: &mut Call<'_>) -> Outcome {
    let own = call.client.peer.clone();
    reply_descriptions(call, &[own])
}

/// Those of `peers` whose type `arg` names.
fn of_type(mut peers: Vec<Arc<Peer>>, arg: &[u8]) -> Outcome<Vec<Arc<Peer>>> {
    let kind = match &*parse::keyword(arg) {
        b"normal" => Kind::Normal,
        b"master" => Kind::Primary,
        b"replica" | b"slave" => Kind::Replica,
        b"pubsub" => Kind::Subscriber,
        _ => return Err(Failure::echoing("ERR Unknown client type '", arg, "'")),
    };
    peers.retain(|peer| peer.details().kind == kind);
    Ok(peers)
}

pub fn list(call: &mut Call<'_>) -> Outcome {
    let (peers, values) = (&call.server.peers, call.args.tail(3));
    let listed = match (call.args.get(2).map(parse::keyword).as_deref(), values.len()) {
        (None, _) => peers.all(),
        (Some(b"type"), 1) => of_type(peers.all(), &values[0])?,
        (Some(b"id"), 1..) => {
            let ids: Option<Vec<_>> = values.iter().map(number::parse_integer).collect();
            ids.ok_or("ERR Invalid client ID")?.into_iter().filter_map(|id| peers.get(id)).collect()
        }
        _ => return Err(Failure::SYNTAX),
    };
    reply_descriptions(call, &listed)
}

pub fn kill(call: &mut Call<'_>) -> Outcome {
    call.work.heavy()?;
    let mut victims = call.server.peers.all();
    let mut filters = call.args.tail(2);
    if filters.len() == 1 {
        let victim = victims.iter().find(|peer| peer.address.as_bytes() == &filters[0]);
        end(call, victim.ok_or("ERR No such client")?);
        call.out.ok();
        return Ok(());
    }
    let mut skip_self = true;
    while let Some(filter) = filters.shift() {
        let value = parse::value(&mut filters)?;
        match (&*parse::keyword(filter), &*parse::keyword(value)) {
            (b"id", _) => {
                let id = parse::count(value, 1, "ERR client-id should be greater than 0")?;
                victims.retain(|peer| peer.id == id as u64);
            }
            (b"maxage", _) => {
                let age = parse::count(value, 1, "ERR maxage should be greater than 0")?;
                victims.retain(|peer| peer.connected.elapsed().as_secs() >= age as u64);
            }
            (b"addr", _) => victims.retain(|peer| peer.address.as_bytes() == value),
            (b"laddr", _) => victims.retain(|peer| peer.local_address.as_bytes() == value),
            (b"type", _) => victims = of_type(victims, value)?,
            (b"user", _) if value == b"default" => {}
            (b"user", _) => return Err(Failure::echoing("ERR No such user '", value, "'")),
            (b"skipme", b"yes") => skip_self = true,
            (b"skipme", b"no") => skip_self = false,
            _ => return Err(Failure::SYNTAX),
        }
    }
    victims.retain(|peer| !(skip_self && peer.id == call.client.peer.id));
    victims.iter().for_each(|victim| end(call, victim));
    call.out.count(victims.len());
    Ok(())
}

/// A client that kills itself still gets its reply.
fn end(call: &mut Call<'_>, victim: &Peer) {
    if victim.id == call.client.peer.id {
        call.client.ending = Some(Ending::Close);
    } else {
        call.server.peers.kill(victim);
    }
}

pub fn unblock(call: &mut Call<'_>) -> Outcome {
    let how = match (call.args.get(3).map(parse::keyword).as_deref(), call.args.len()) {
        (_, 5..) => return Err(Failure::arity("client|unblock")),
        (None | Some(b"timeout"), _) => Blocking::ToTimeOut,
        (Some(b"error"), _) => Blocking::ToFail,
        _ => return Err("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR".into()),
    };
    let peer = call.server.peers.get(parse::integer(&call.args[2])?);
    call.out.count(peer.is_some_and(|peer| peer.unblock(how)));
    Ok(())
}

pub fn reply(call: &mut Call<'_>) -> Outcome {
    call.client.replies = match (&*parse::keyword(&call.args[2]), call.client.replies) {
        (b"on", _) => Replies::On,
        (b"off", _) | (b"skip", Replies::Off) => Replies::Off,
        (b"skip", _) => Replies::SkipThisAndNext,
        _ => return Err(Failure::SYNTAX),
    };
    call.out.ok();
    Ok(())
}

pub fn no_op_switch(call: &mut Call<'_>) -> Outcome {
    if !matches!(&*parse::keyword(&call.args[2]), b"on" | b"off") {
        return Err(Failure::SYNTAX);
    }
    call.out.ok();
    Ok(())
}
