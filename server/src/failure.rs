//! How a command can fail.

use std::borrow::Cow;

/// The most bytes of a client's argument that an error repeats.
pub(crate) const MAX_ECHO_LEN: usize = 128;

pub(crate) const LOG_FAILED: &str =
    "MISCONF Errors writing to the log: the disk is full or has failed; INFO persistence has the cause";
/// For writes that had been made by the time that the log failed.
pub(crate) const NOT_LOGGED: &str =
    "MISCONF Errors writing to the log: the last writes took effect in memory, but a crash may undo them";

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

/// Whatever a failed command wrote to its reply is dropped.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The text of an error reply, starting with its code.
    Error(Cow<'static, [u8]>),
    /// The command has changed nothing, and is to run again as heavy work.
    Heavy,
    /// An error that undoes the whole of the transaction that it arose in.
    Rollback(Cow<'static, [u8]>),
}

impl Failure {
    pub const SYNTAX: Self = Self::Error(Cow::Borrowed(b"ERR syntax error"));

    pub fn arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }

    /// Makes an error undo its transaction.
    pub fn rolled_back(self) -> Self {
        if let Self::Error(text) = self { Self::Rollback(text) } else { self }
    }

    /// What the client is told once the transaction has been undone.
    pub fn outside_transaction(self) -> Self {
        let Self::Rollback(text) = self else { return self };
        Self::Error([&text[..], b"; nothing was written"].concat().into())
    }

    /// An error that repeats one of the client's arguments.
    pub fn echoing(before: &str, arg: &[u8], after: &str) -> Self {
        Self::Error([before.as_bytes(), echo(arg, MAX_ECHO_LEN), after.as_bytes()].concat().into())
    }
}

/// As much of `arg` as an error repeats. Redis stops at a NUL too.
pub(crate) fn echo(arg: &[u8], most: usize) -> &[u8] {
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
            // The removals of a transaction must not go ahead without its additions.
            zstore::Error::LogFailed => Self::from(LOG_FAILED).rolled_back(),
            _ => format!("ERR {error}").into(),
        }
    }
}
