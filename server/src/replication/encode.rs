//! Turns the store's changes into commands that any Redis can apply.
//!
//! They carry effects, so a replica needs no clock, no random numbers and no scripts to agree.

use std::time::UNIX_EPOCH;

use zstore::Event;

use crate::resp::Reply;

/// One ZADD or ZREM takes members until it has this many, or this many bytes.
const RUN_LEN: usize = 256;
const RUN_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Encoder {
    out: Reply,
    /// Additions to one key, or removals, that follow each other. They become one command.
    run: Reply,
    key: Vec<u8>,
    removes: bool,
    members: usize,
}

/// Whether the events of one command or transaction fit in one command.
fn is_one_command(events: &[Event]) -> bool {
    let (key, removes) = match events {
        [Event::Replaced { .. }] => return false,
        [_] => return true,
        [Event::Member { key, new, .. }, ..] if events.len() <= RUN_LEN => (key, new.is_none()),
        _ => return false,
    };
    events.iter().all(|event| {
        matches!(event, Event::Member { key: other, member, new, .. }
            if other == key && new.is_none() == removes && member.len() <= RUN_BYTES)
    })
}

impl Encoder {
    /// Adds the events of one command or transaction, so that they take effect together.
    pub fn add(&mut self, events: &[Event]) {
        if is_one_command(events) {
            self.end_full_run();
            return events.iter().for_each(|event| self.event(event));
        }
        self.command(&[b"MULTI"]);
        for event in events {
            self.event(event);
            self.end_full_run();
        }
        self.command(&[b"EXEC"]);
    }

    fn event(&mut self, event: &Event) {
        match event {
            Event::Member { key, member, new, .. } => self.member(key, member, *new),
            Event::Replaced { key, members } => {
                self.command(&[b"UNLINK", key]);
                for (member, score) in members {
                    self.member(key, member, Some(score));
                    self.end_full_run();
                }
            }
            Event::Deleted { key } | Event::Expired { key } => self.command(&[b"UNLINK", key]),
            Event::Deadline { key, deadline: Some(deadline) } => {
                let millis = deadline.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
                self.command(&[b"PEXPIREAT", key, itoa::Buffer::new().format(millis).as_bytes()]);
            }
            Event::Deadline { key, deadline: None } => self.command(&[b"PERSIST", key]),
            Event::Renamed { from, to } => self.command(&[b"RENAME", from, to]),
            Event::Flushed => self.command(&[b"FLUSHALL", b"ASYNC"]),
            _ => unreachable!("the server is built with the library, and knows all its events"),
        }
    }

    fn member(&mut self, key: &[u8], member: &[u8], score: Option<f64>) {
        if self.key != key || self.removes != score.is_none() {
            self.end_run();
            key.clone_into(&mut self.key);
            self.removes = score.is_none();
        }
        score.inspect(|&score| self.run.score_as_bulk(score));
        self.run.bulk(member);
        self.members += 1;
    }

    fn end_full_run(&mut self) {
        if self.members >= RUN_LEN || self.run.mark() >= RUN_BYTES {
            self.end_run();
        }
    }

    fn end_run(&mut self) {
        if let members @ 1.. = std::mem::take(&mut self.members) {
            let (name, words) = if self.removes { ("ZREM", members) } else { ("ZADD", 2 * members) };
            self.out.array(2 + words);
            self.out.bulk(name);
            self.out.bulk(&self.key);
            self.out.encoded(self.run.unsent());
            self.run.rewind(0);
        }
    }

    fn command(&mut self, words: &[&[u8]]) {
        self.end_run();
        self.out.bulks(words.iter());
    }

    pub fn is_full(&self) -> bool {
        self.out.mark() >= RUN_BYTES
    }

    /// Hands all that has been added to `append`.
    pub fn flush(&mut self, append: impl FnOnce(&[u8])) {
        self.end_run();
        append(self.out.unsent());
        self.out.rewind(0);
    }
}
