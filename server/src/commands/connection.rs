//! Commands about the connection itself.

use super::info::REDIS_VERSION;
use super::{clients, parse};
use crate::call::Call;
use crate::client::{Ending, Replies};
use crate::failure::{Failure, Outcome};
use crate::resp::{Protocol, number};

fn authenticate(call: &mut Call<'_>, user: &[u8], password: &[u8]) -> Outcome {
    // Not `&&`: a wrong user takes as long as a wrong password.
    if !(call.server.settings.accepts_password(password) & (user == b"default")) {
        return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
    }
    call.client.authenticated = true;
    Ok(())
}

pub fn auth(call: &mut Call<'_>) -> Outcome {
    let args = call.args;
    match args.len() {
        2 if !call.server.settings.has_password() => {
            return Err("ERR AUTH <password> called without any password configured for the default user. \
                Are you sure your configuration is correct?"
                .into());
        }
        2 => authenticate(call, b"default", &args[1])?,
        3 => authenticate(call, &args[1], &args[2])?,
        _ => return Err(Failure::SYNTAX),
    }
    call.out.ok();
    Ok(())
}

pub fn hello(call: &mut Call<'_>) -> Outcome {
    let mut options = call.args.tail(1);
    let protocol = match options.shift().map(number::parse_integer) {
        None => call.out.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err("NOPROTO unsupported protocol version".into()),
        Some(None) => return Err("ERR Protocol version is not an integer or out of range".into()),
    };
    let (mut credentials, mut name) = (None, None);
    while let Some(option) = options.shift() {
        match &*parse::keyword(option) {
            b"auth" if options.len() >= 2 => credentials = options.shift().zip(options.shift()),
            b"setname" if !options.is_empty() => name = Some(clients::name(parse::value(&mut options)?)?),
            _ => return Err(Failure::echoing("ERR Syntax error in HELLO option '", option, "'")),
        }
    }
    if let Some((user, password)) = credentials {
        authenticate(call, user, password)?;
    }
    if !call.client.authenticated && call.server.settings.has_password() {
        return Err("NOAUTH HELLO must be called with the client already authenticated, otherwise the \
            HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP \
            protocol version at the same time"
            .into());
    }
    if let Some(name) = name {
        call.client.peer.details().name = name;
    }

    let out = &mut *call.out;
    out.protocol = protocol;
    out.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|text| out.bulk(text));
    out.integer(protocol as i64);
    out.bulk("id");
    out.integer(call.client.peer.id as i64);
    let role = if call.server.replication.is_replica() { "replica" } else { "master" };
    ["mode", "standalone", "role", role, "modules"].iter().for_each(|text| out.bulk(text));
    out.array(0);
    Ok(())
}

pub fn ping(call: &mut Call<'_>) -> Outcome {
    match call.args.len() {
        1 | 2 if call.client.subscriber.is_some() && !call.out.is_resp3() => {
            call.out.bulks([b"pong", call.args.get(1).unwrap_or_default()].iter());
        }
        1 => call.out.status("PONG"),
        2 => call.out.bulk(&call.args[1]),
        _ => return Err(Failure::arity("ping")),
    }
    Ok(())
}

pub fn echo(call: &mut Call<'_>) -> Outcome {
    call.out.bulk(&call.args[1]);
    Ok(())
}

pub fn select(call: &mut Call<'_>) -> Outcome {
    parse::database(&call.args[1])?;
    call.out.ok();
    Ok(())
}

pub fn reset(call: &mut Call<'_>) -> Outcome {
    call.client.discard_transaction();
    call.client.subscriber = None;
    call.client.authenticated = !call.server.settings.has_password();
    call.client.replies = Replies::On;
    call.client.peer.details().name.clear();
    call.out.protocol = Protocol::Resp2;
    call.out.status("RESET");
    Ok(())
}

pub fn quit(call: &mut Call<'_>) -> Outcome {
    call.client.ending = Some(Ending::Close);
    call.out.ok();
    Ok(())
}
