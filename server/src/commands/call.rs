//! What a command is given, and how it can fail.

use std::borrow::Cow;

use zstore::Members;

use crate::client::Client;
use crate::resp::{Args, Reply};
use crate::server::Server;
use crate::work::Work;

/// The most bytes of a client's argument that an error repeats.
pub(super) const MAX_ECHO_LEN: usize = 128;

pub(crate) struct Call<'a> {
    /// The command's name is the first.
    pub args: Args<'a>,
    pub out: &'a mut Reply,
    pub client: &'a mut Client,
    pub server: &'static Server,
    pub work: &'a Work<'a>,
    /// Inside EXEC a command must not block, nor use any store but the one that it is given.
    pub in_exec: bool,
    /// Where the reply starts; inside EXEC, the reply of the whole transaction.
    pub reply_start: usize,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(
        args: Args<'a>,
        out: &'a mut Reply,
        client: &'a mut Client,
        server: &'static Server,
        work: &'a Work<'a>,
    ) -> Self {
        Self { args, reply_start: out.mark(), out, client, server, work, in_exec: false }
    }

    /// The command's name, in lower case.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.args[0]).to_lowercase()
    }

    #[inline]
    pub fn check_memory(&self) -> Outcome {
        if self.server.is_over_maxmemory() {
            return Err("OOM command not allowed when used memory > 'maxmemory'.".into());
        }
        Ok(())
    }

    /// Writes a list of members, with their scores or without.
    pub fn reply_members(&mut self, members: &Members, with_scores: bool) {
        if !with_scores {
            self.out.bulks(members.iter().map(|(member, _)| member));
        } else if self.out.is_resp3() {
            self.reply_pairs(members);
        } else {
            self.reply_flat(members);
        }
    }

    /// Writes members and scores by turns, in one array.
    pub fn reply_flat(&mut self, members: &Members) {
        self.out.array(members.len() * 2);
        for (member, score) in members {
            self.out.bulk(member);
            self.out.score(score);
        }
    }

    /// Writes an array for each member and its score.
    pub fn reply_pairs(&mut self, members: &Members) {
        self.out.array(members.len());
        for (member, score) in members {
            self.out.array(2);
            self.out.bulk(member);
            self.out.score(score);
        }
    }
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

/// Whatever a failed command wrote to its reply is dropped.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The text of an error reply, starting with its code.
    Error(Cow<'static, [u8]>),
    /// The command has changed nothing, and is to run again as heavy work.
    Heavy,
}

impl Failure {
    pub const SYNTAX: Self = Self::Error(Cow::Borrowed(b"ERR syntax error"));

    pub fn arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }

    /// An error that repeats one of the client's arguments.
    pub fn echoing(before: &str, arg: &[u8], after: &str) -> Self {
        Self::Error([before.as_bytes(), echo(arg, MAX_ECHO_LEN), after.as_bytes()].concat().into())
    }
}

/// As much of `arg` as an error repeats. Redis stops at a NUL too.
pub(super) fn echo(arg: &[u8], most: usize) -> &[u8] {
    &arg[..arg.iter().take(most).take_while(|&&byte| byte != 0).count()]
}

impl From<&'static str> for Failure {
    fn from(text: &'static str) -> Self {
        Self::Error(text.as_bytes().into())
    }
}

impl From<String> for Failure {
    fn from(text: String) -> Self {
        Self::Error(text.into_bytes().into())
    }
}

impl From<zstore::Error> for Failure {
    fn from(error: zstore::Error) -> Self {
        match error {
            zstore::Error::SameKey => "ERR source and destination objects are the same".into(),
            _ => format!("ERR {error}").into(),
        }
    }
}
