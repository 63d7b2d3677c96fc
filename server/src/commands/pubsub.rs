//! The commands of Pub/Sub.

use zstore::Pattern;

use super::parse;
use crate::call::{Call, Command};
use crate::failure::{Failure, Outcome};
use crate::limits::{MAX_CHANNEL_LEN, MAX_SUBSCRIPTIONS, MAX_UNREAD_MESSAGE_BYTES};
use crate::pubsub::{By, Subscriber};
use crate::resp::Reply;
use crate::server::Server;

/// In RESP2 a reply could be taken for a message, so a subscriber may send little.
pub(crate) fn check_subscriber(command: &Command) -> Outcome {
    match command.name {
        "subscribe" | "psubscribe" | "unsubscribe" | "punsubscribe" | "ping" | "quit" | "reset" => Ok(()),
        name => Err(format!(
            "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in \
             this context"
        )
        .into()),
    }
}

fn channel(name: &[u8]) -> Outcome<&[u8]> {
    if name.len() > MAX_CHANNEL_LEN {
        return Err(format!("ERR a channel's name or pattern has at most {MAX_CHANNEL_LEN} bytes").into());
    }
    Ok(name)
}

fn confirm(out: &mut Reply, command: &str, name: Option<&[u8]>, subscriptions: usize) {
    out.push(3);
    out.bulk(command);
    out.optional_bulk(name);
    out.count(subscriptions);
}

pub fn subscribe(call: &mut Call<'_>, by: By) -> Outcome {
    let (command, names, peer) = (call.name(), call.args.tail(1), call.client.peer.clone());
    names.iter().try_for_each(|name| channel(name).map(drop))?;
    if call.client.subscriber.as_ref().map_or(0, Subscriber::len) + names.len() > MAX_SUBSCRIPTIONS {
        return Err(format!("ERR a client has at most {MAX_SUBSCRIPTIONS} subscriptions").into());
    }
    let subscriber = call.client.subscriber.get_or_insert_with(|| Subscriber::new(&call.server.pubsub, peer));
    for name in names.iter() {
        subscriber.subscribe(by, name);
        confirm(call.out, &command, Some(name), subscriber.len());
    }
    Ok(())
}

pub fn unsubscribe(call: &mut Call<'_>, by: By) -> Outcome {
    call.work.spend(call.client.subscriber.as_ref().map_or(0, Subscriber::len))?;
    let (command, subscriber) = (call.name(), &mut call.client.subscriber);
    let names: Vec<_> = match subscriber {
        Some(subscriber) if call.args.len() == 1 => subscriber.names(by).iter().cloned().collect(),
        _ => call.args.tail(1).iter().map(<[u8]>::to_vec).collect(),
    };
    if names.is_empty() {
        confirm(call.out, &command, None, subscriber.as_ref().map_or(0, Subscriber::len));
    }
    for name in names {
        if let Some(subscriber) = subscriber {
            subscriber.unsubscribe(by, &name);
            subscriber.deliver(call.out);
        }
        confirm(call.out, &command, Some(&name), subscriber.as_ref().map_or(0, Subscriber::len));
    }
    subscriber.take_if(|subscriber| subscriber.len() == 0);
    Ok(())
}

pub fn publish(call: &mut Call<'_>) -> Outcome {
    let (name, text, pubsub) = (channel(&call.args[1])?, &call.args[2], &call.server.pubsub);
    if text.len() > MAX_UNREAD_MESSAGE_BYTES / 2 {
        return Err(Failure::from(format!("ERR a message has at most {} bytes", MAX_UNREAD_MESSAGE_BYTES / 2)));
    }
    call.work.spend(pubsub.subscribers(name) + pubsub.count(By::Pattern) * (1 + (name.len() + text.len()) / 16))?;
    if call.in_exec {
        // Whoever gets the message must find the transaction's writes.
        call.client.unpublished.push((name.to_vec(), text.to_vec()));
        call.out.count(pubsub.audience(name));
    } else {
        call.out.count(send(call.server, name, text));
    }
    Ok(())
}

/// Publishes here and on the replicas.
pub fn send(server: &Server, channel: &[u8], text: &[u8]) -> usize {
    // Sentinels publish all the time, and during a planned switch the offset must stand still.
    if server.replication.pause.current().is_none() {
        server.replication.announce(&[b"PUBLISH", channel, text]);
    }
    server.pubsub.publish(channel, text)
}

pub fn channels(call: &mut Call<'_>) -> Outcome {
    if call.args.len() > 3 {
        return Err(Failure::arity("pubsub|channels"));
    }
    call.work.heavy()?;
    let pattern = Pattern::new(parse::pattern(call.args.get(2).unwrap_or(b"*"))?);
    let mut channels = call.server.pubsub.channels();
    channels.retain(|channel| pattern.matches(channel));
    call.out.bulks(channels.iter());
    Ok(())
}

pub fn numsub(call: &mut Call<'_>) -> Outcome {
    let names = call.args.tail(2);
    call.out.array(2 * names.len());
    for name in names.iter() {
        call.out.bulk(name);
        call.out.count(call.server.pubsub.subscribers(name));
    }
    Ok(())
}

pub fn numpat(call: &mut Call<'_>) -> Outcome {
    call.out.count(call.server.pubsub.count(By::Pattern));
    Ok(())
}
