//! Pub/Sub: who listens to which channel, and the messages on their way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use zstore::Pattern;

use crate::limits::MAX_UNREAD_MESSAGE_BYTES;
use crate::peers::{Kind, Peer};
use crate::resp::Reply;

/// How a subscription names its channels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum By {
    Name,
    Pattern,
}

#[derive(Default)]
pub(crate) struct PubSub {
    /// Indexed by [`By`].
    topics: RwLock<[HashMap<Vec<u8>, Topic>; 2]>,
}

struct Topic {
    pattern: Option<Pattern>,
    /// By the ids of their peers.
    mailboxes: BTreeMap<u64, Arc<Mailbox>>,
}

struct Mailbox {
    peer: Arc<Peer>,
    /// In RESP2, and shared by all who get them; and their bytes.
    messages: Mutex<(Vec<Arc<[u8]>>, usize)>,
}

impl Mailbox {
    fn post(&self, message: &Arc<[u8]>) {
        let (messages, bytes) = &mut *self.messages.lock();
        if *bytes + message.len() <= MAX_UNREAD_MESSAGE_BYTES && !self.peer.is_killed() {
            messages.push(message.clone());
            *bytes += message.len();
            self.peer.wake_up();
        } else if !self.peer.is_killed() {
            let address = &self.peer.address;
            tracing::warn!("closing the subscriber at {address}: it is {MAX_UNREAD_MESSAGE_BYTES} bytes behind");
            self.peer.kill();
        }
    }
}

fn matching<'t>(
    [channels, patterns]: &'t [HashMap<Vec<u8>, Topic>; 2],
    channel: &'t [u8],
) -> impl Iterator<Item = (&'t Vec<u8>, &'t Topic)> {
    let matches = |(_, topic): &(_, &Topic)| topic.pattern.as_ref().is_some_and(|pattern| pattern.matches(channel));
    channels.get_key_value(channel).into_iter().chain(patterns.iter().filter(matches))
}

impl PubSub {
    /// Returns how many subscriptions get the message.
    pub fn publish(&self, channel: &[u8], text: &[u8]) -> usize {
        let post = |(name, topic): (&Vec<u8>, &Topic)| {
            let mut message = Reply::default();
            match topic.pattern {
                None => message.bulks([b"message", channel, text].iter()),
                Some(_) => message.bulks([b"pmessage", &name[..], channel, text].iter()),
            }
            let message = message.unsent().into();
            topic.mailboxes.values().for_each(|mailbox| mailbox.post(&message));
            topic.mailboxes.len()
        };
        matching(&self.topics.read(), channel).map(post).sum()
    }

    /// What [`publish`](Self::publish) would return.
    pub fn audience(&self, channel: &[u8]) -> usize {
        matching(&self.topics.read(), channel).map(|(_, topic)| topic.mailboxes.len()).sum()
    }

    /// Counts those who have subscribed to `channel` by its name.
    pub fn subscribers(&self, channel: &[u8]) -> usize {
        self.topics.read()[By::Name as usize].get(channel).map_or(0, |topic| topic.mailboxes.len())
    }

    pub fn count(&self, by: By) -> usize {
        self.topics.read()[by as usize].len()
    }

    pub fn channels(&self) -> Vec<Vec<u8>> {
        self.topics.read()[By::Name as usize].keys().cloned().collect()
    }
}

/// One client's subscriptions, which end when it is dropped.
pub(crate) struct Subscriber {
    pubsub: &'static PubSub,
    mailbox: Arc<Mailbox>,
    /// Indexed by [`By`].
    names: [BTreeSet<Vec<u8>>; 2],
}

impl Subscriber {
    pub fn new(pubsub: &'static PubSub, peer: Arc<Peer>) -> Self {
        peer.details().kind = Kind::Subscriber;
        Self { pubsub, mailbox: Arc::new(Mailbox { peer, messages: Mutex::default() }), names: Default::default() }
    }

    pub fn len(&self) -> usize {
        self.names.iter().map(BTreeSet::len).sum()
    }

    pub fn names(&self, by: By) -> &BTreeSet<Vec<u8>> {
        &self.names[by as usize]
    }

    pub fn subscribe(&mut self, by: By, name: &[u8]) {
        let new = || Topic { pattern: (by == By::Pattern).then(|| Pattern::new(name)), mailboxes: BTreeMap::new() };
        let topics = &mut self.pubsub.topics.write()[by as usize];
        topics.entry(name.to_vec()).or_insert_with(new).mailboxes.insert(self.mailbox.peer.id, self.mailbox.clone());
        self.names[by as usize].insert(name.to_vec());
    }

    /// Once it returns, the mailbox has every message that the subscription will ever get.
    pub fn unsubscribe(&mut self, by: By, name: &[u8]) {
        let topics = &mut self.pubsub.topics.write()[by as usize];
        if let Some(topic) = topics.get_mut(name).filter(|_| self.names[by as usize].remove(name)) {
            topic.mailboxes.remove(&self.mailbox.peer.id);
            if topic.mailboxes.is_empty() {
                topics.remove(name);
            }
        }
    }

    /// Moves the messages that have come to `out`.
    pub fn deliver(&self, out: &mut Reply) {
        let (messages, _) = std::mem::take(&mut *self.mailbox.messages.lock());
        for message in messages {
            out.encoded(if out.is_resp3() { b">" } else { b"*" });
            out.encoded(&message[1..]);
        }
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        for by in [By::Name, By::Pattern] {
            self.names(by).clone().iter().for_each(|name| self.unsubscribe(by, name));
        }
        self.mailbox.peer.details().kind = Kind::Normal;
    }
}
