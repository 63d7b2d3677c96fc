//! What the table says about a command, and how a request finds its entry.
//!
//! The types here leave open what an entry runs, so that they need not know what a command is given.

use foldhash::HashMap;

use crate::resp::{Args, number};

#[derive(Clone, Copy)]
pub(crate) struct Spec<A: 'static> {
    /// In lower case. A subcommand's has the form `client|id`.
    pub name: &'static str,
    /// The number of words, name included. A negative one is a minimum.
    pub arity: i8,
    pub flags: Flags,
    pub key_positions: Keys,
    pub action: A,
    /// If there are any, a second word picks one of them.
    pub subcommands: &'static [Self],
    pub summary: &'static str,
    /// The arguments, for people to read.
    pub syntax: &'static str,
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
    /// Runs a script, whose own commands read and write.
    pub const SCRIPT: Self = Self(1 << 11);
    /// Reads or resets statistics, so the commands before it must have been counted.
    pub const STATISTICS: Self = Self(1 << 12);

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

impl<A> Spec<A> {
    pub const fn takes(mut self, syntax: &'static str) -> Self {
        self.syntax = syntax;
        self
    }

    pub const fn with_subcommands(mut self, subcommands: &'static [Self]) -> Self {
        self.subcommands = subcommands;
        self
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

    /// The name without that of its parent.
    pub fn own_name(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(_, own)| own)
    }

    pub fn subcommand(&self, name: &[u8]) -> Option<&'static Self> {
        self.subcommands.iter().find(|subcommand| name.eq_ignore_ascii_case(subcommand.own_name().as_bytes()))
    }

    /// The keys of a request of the right length. A bad count of keys gives none of them.
    #[inline]
    pub fn keys<'a>(&self, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a, A> {
        let counted = |at: usize| {
            let count = number::parse_integer(&args[at])?.try_into().ok()?;
            let rest = args.tail(at + 1);
            (count <= rest.len()).then(|| rest.slice(0..count))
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
            // The first key of a script, if it has any.
            () if self.has(Flags::SCRIPT) => return Some((args.get(3).filter(|key| key.len() <= 1024)?, &[])),
            () => return None,
        };
        // Hashing a long member twice would cost more than its cache miss.
        Some((args.get(1)?, args.get(member)?)).filter(|_| args.byte_len() <= 1024)
    }
}

pub(crate) struct Group<A: 'static> {
    /// Its name in COMMAND DOCS.
    pub name: &'static str,
    /// Its ACL category in COMMAND INFO.
    pub category: Option<&'static str>,
    pub commands: &'static [Spec<A>],
}

pub(crate) struct Table<A: 'static> {
    pub groups: &'static [Group<A>],
    by_name: HashMap<(u128, usize), &'static Spec<A>>,
}

impl<A> Table<A> {
    pub fn new(groups: &'static [Group<A>]) -> Self {
        let entry = |spec: &'static Spec<A>| (name_key(spec.name.as_bytes()).expect("names are short"), spec);
        Self { groups, by_name: groups.iter().flat_map(|group| group.commands).map(entry).collect() }
    }

    #[inline]
    pub fn find_by_name(&self, name: &[u8]) -> Option<&'static Spec<A>> {
        self.by_name.get(&name_key(name)?).copied()
    }

    /// The command, or subcommand, that a request asks for.
    #[inline]
    pub fn find(&self, args: Args<'_>) -> Option<&'static Spec<A>> {
        let spec = self.find_by_name(args.get(0)?)?;
        if spec.subcommands.is_empty() || args.len() == 1 { Some(spec) } else { spec.subcommand(&args[1]) }
    }
}

/// A name as an integer, which is quicker to hash and compare than its bytes.
#[inline]
fn name_key(name: &[u8]) -> Option<(u128, usize)> {
    let key = || name.iter().fold(0, |key, byte| key << 8 | u128::from(byte.to_ascii_lowercase()));
    (name.len() <= size_of::<u128>()).then(|| (key(), name.len()))
}
