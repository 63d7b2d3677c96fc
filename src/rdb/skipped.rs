//! The report of what an import left out.

use std::collections::BTreeMap;
use std::fmt;

/// A kind of thing that an RDB file can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A sorted set. It is skipped only outside database 0.
    SortedSet,
    /// A string, bitmap or HyperLogLog.
    String,
    /// A list.
    List,
    /// An unsorted set.
    Set,
    /// A hash.
    Hash,
    /// A stream.
    Stream,
    /// An array.
    Array,
    /// A value of a module's type, such as JSON or a vector set.
    Module,
    /// What a module stores beside the keys, or attaches to one.
    ModuleData,
    /// A library of Lua functions.
    Function,
    /// A move of cluster slots into a Valkey node that was still under way.
    SlotImport,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SortedSet => "zset",
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::Hash => "hash",
            Self::Stream => "stream",
            Self::Array => "array",
            Self::Module => "module",
            Self::ModuleData => "module-data",
            Self::Function => "function",
            Self::SlotImport => "slot-import",
        })
    }
}

/// What an import left out, grouped by database and kind. It displays as one
/// line for each group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Skipped {
    groups: BTreeMap<(u64, Kind), SkippedGroup>,
}

/// The skipped items of one kind in one database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SkippedGroup {
    /// What the items are.
    pub kind: Kind,
    /// Their database, which is 0 for items that belong to none.
    pub database: u64,
    /// How many there are.
    pub count: u64,
    /// The key of the first in the file, or its name if it is not a key.
    pub first_key: Vec<u8>,
}

impl Skipped {
    /// Whether the import took everything.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// How many items were skipped.
    pub fn len(&self) -> u64 {
        self.iter().map(|group| group.count).sum()
    }

    /// The groups, by database and then by kind.
    pub fn iter(&self) -> impl Iterator<Item = &SkippedGroup> {
        self.groups.values()
    }

    pub(super) fn add(&mut self, kind: Kind, database: u64, key: &[u8]) {
        let new_group = || SkippedGroup { kind, database, count: 0, first_key: key.to_vec() };
        let group = self.groups.entry((database, kind));
        group.or_insert_with(new_group).count += 1;
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.iter().map(SkippedGroup::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl fmt::Display for SkippedGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, database, count, .. } = self;
        let first = Quoted(&self.first_key);
        write!(f, "{count} of type {kind} in database {database}, first {first}")
    }
}

/// A key as short, plain text that is safe in a log or on a terminal.
pub(super) struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 200;
        let (shown, hidden) = self.0.split_at(self.0.len().min(SHOWN));
        let ellipsis = if hidden.is_empty() { "" } else { "..." };
        write!(f, "\"{}\"{ellipsis}", shown.escape_ascii())
    }
}
