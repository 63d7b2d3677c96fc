//! What the table says about a command, and how a request finds its entry and runs it.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use zstore::{Store, Transaction};

use super::{Call, Outcome, parse, table};
use crate::resp::{Args, number};

pub(crate) struct Command {
    /// In lower case. A subcommand's has the form `client|id`.
    pub name: &'static str,
    /// The number of words, name included. A negative one is a minimum.
    pub arity: i8,
    pub flags: Flags,
    pub key_positions: Keys,
    pub action: Action,
    pub summary: &'static str,
    /// The arguments, for people to read.
    pub syntax: &'static str,
}

pub(crate) enum Action {
    /// One function, compiled for each of the store's modes.
    Run {
        directly: fn(&mut Call<'_>, &Store) -> Outcome,
        in_transaction: fn(&mut Call<'_>, &Transaction<'_>) -> Outcome,
    },
    /// The second word picks one of these.
    Choose(&'static [Command]),
}

#[derive(Clone, Copy)]
pub(crate) struct Flags(u16);

impl Flags {
    pub const NONE: Self = Self(0);
    pub const READ: Self = Self(1);
    pub const WRITE: Self = Self(1 << 1);
    /// Refused past `maxmemory`.
    pub const GROWS: Self = Self(1 << 2);
    pub const FAST: Self = Self(1 << 3);
    pub const BLOCKS: Self = Self(1 << 4);
    pub const ADMIN: Self = Self(1 << 5);
    pub const NO_AUTH: Self = Self(1 << 6);
    pub const NO_MULTI: Self = Self(1 << 7);
    /// Runs at once, even after MULTI.
    pub const UNQUEUED: Self = Self(1 << 8);
    /// Looks up the member that is its third word.
    pub const MEMBER_FIRST: Self = Self(1 << 9);
    /// Looks up the member that is its last word.
    pub const MEMBER_LAST: Self = Self(1 << 10);

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Which words of a request are keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keys {
    None,
    /// From `first` to `last`, which counts from the end if negative.
    Range {
        first: u8,
        last: i8,
    },
    /// As many as the word at `count` says, right after it.
    Counted {
        count: u8,
    },
    /// A destination, a count and that many sources.
    Stored,
}

impl Command {
    pub const fn takes(self, syntax: &'static str) -> Self {
        Self { syntax, ..self }
    }

    /// Whether it has any of `flags`.
    #[inline]
    pub fn has(&self, flags: Flags) -> bool {
        self.flags.0 & flags.0 != 0
    }

    #[inline]
    pub fn accepts_len(&self, len: usize) -> bool {
        let words = usize::from(self.arity.unsigned_abs());
        len == words || self.arity < 0 && len > words
    }

    pub fn subcommands(&self) -> &'static [Command] {
        match self.action {
            Action::Choose(subcommands) => subcommands,
            Action::Run { .. } => &[],
        }
    }

    /// The name without that of its parent.
    pub fn own_name(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(_, own)| own)
    }

    pub fn subcommand(&self, name: &[u8]) -> Option<&'static Command> {
        self.subcommands().iter().find(|subcommand| name.eq_ignore_ascii_case(subcommand.own_name().as_bytes()))
    }

    /// The keys of a request of the right length. A bad count of keys gives none of them.
    #[inline]
    pub fn keys<'a>(&self, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let counted = |at: usize| {
            let count = number::parse_integer(&args[at])?.try_into().ok()?;
            parse::keys_and_options(args.tail(at + 1), count).ok().map(|(keys, _)| keys)
        };
        let (destination, keys) = match self.key_positions {
            Keys::None => (None, None),
            Keys::Range { first, last } => {
                let base = if last < 0 { args.len() + 1 } else { 1 };
                (None, Some(args.slice(first.into()..base.wrapping_add_signed(last.into()))))
            }
            Keys::Counted { count } => (None, counted(count.into())),
            Keys::Stored => (args.get(1), counted(2)),
        };
        destination.into_iter().chain(keys.unwrap_or_default().iter())
    }

    /// Writes and commands on several keys can wait for a reserved key. Other reads never do.
    #[inline]
    pub fn may_reserve_keys(&self) -> bool {
        match self.key_positions {
            _ if self.has(Flags::WRITE) => true,
            Keys::None => false,
            Keys::Range { first, last } => i16::from(first) != i16::from(last),
            Keys::Counted { .. } | Keys::Stored => true,
        }
    }

    #[inline]
    pub fn writes_all_keys(&self) -> bool {
        self.has(Flags::WRITE) && self.key_positions == Keys::None
    }

    /// The key and member that the request is about to look up, if it is that kind of command.
    #[inline]
    pub fn member_lookup<'a>(&self, args: Args<'a>) -> Option<(&'a [u8], &'a [u8])> {
        let member = match () {
            () if self.has(Flags::MEMBER_FIRST) => 2,
            () if self.has(Flags::MEMBER_LAST) => args.len() - 1,
            () => return None,
        };
        // Hashing a long member twice would cost more than its cache miss.
        Some((args.get(1)?, args.get(member)?)).filter(|_| args.byte_len() <= 1024)
    }

    #[inline]
    pub fn run_directly(&self, call: &mut Call<'_>) -> Outcome {
        match self.action {
            Action::Run { directly, .. } => directly(call, &call.server.store)?,
            Action::Choose(_) => super::unknown(call)?,
        }
        self.finish(call)
    }

    pub fn run_in_transaction(&self, call: &mut Call<'_>, transaction: &Transaction<'_>) -> Outcome {
        match self.action {
            Action::Run { in_transaction, .. } => in_transaction(call, transaction)?,
            Action::Choose(_) => super::unknown(call)?,
        }
        self.finish(call)
    }

    #[inline]
    fn finish(&self, call: &mut Call<'_>) -> Outcome {
        if self.has(Flags::WRITE) {
            call.client.changes += u64::from(call.client.blocked.is_none());
            let waiters = &call.server.waiters;
            if waiters.len() > 0 && call.client.blocked.is_none() {
                let awaited = self.keys(call.args).filter(|key| waiters.await_key(key));
                call.client.awaited_keys.extend(awaited.map(<[u8]>::to_vec));
            }
        } else if !self.has(Flags::UNQUEUED) {
            // The replies of writes and of EXEC are exempt: dropping one would lose popped members.
            let limit = call.server.settings.max_reply_len.load(Relaxed);
            if call.out.mark() - call.reply_start > limit {
                return Err(format!("ERR reply is longer than the limit of {limit} bytes (max-reply-size)").into());
            }
        }
        Ok(())
    }
}

/// A name as an integer, which is quicker to hash and compare than its bytes.
#[inline]
fn name_key(name: &[u8]) -> Option<(u128, usize)> {
    let mut padded = [0; 16];
    padded.get_mut(..name.len())?.copy_from_slice(name);
    padded.make_ascii_lowercase();
    Some((u128::from_le_bytes(padded), name.len()))
}

static BY_NAME: LazyLock<HashMap<(u128, usize), &Command>> = LazyLock::new(|| {
    let entry = |command: &'static Command| (name_key(command.name.as_bytes()).expect("names are short"), command);
    table::GROUPS.iter().flat_map(|group| group.commands).map(entry).collect()
});

#[inline]
pub(super) fn find_by_name(name: &[u8]) -> Option<&'static Command> {
    BY_NAME.get(&name_key(name)?).copied()
}

/// The command, or subcommand, that a request asks for.
#[inline]
pub(crate) fn find(args: Args<'_>) -> Option<&'static Command> {
    let command = find_by_name(args.get(0)?)?;
    match (&command.action, args.get(1)) {
        (Action::Choose(_), Some(name)) => command.subcommand(name),
        // The one parent that also works alone, as its subcommand INFO.
        (Action::Choose(_), None) if command.arity == -1 => Some(&table::BARE_COMMAND),
        _ => Some(command),
    }
}
