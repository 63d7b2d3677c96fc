use std::io;

use super::format::{NEWEST_REDIS_VERSION, VALKEY_VERSION};
use super::skipped::{Kind, Quoted};

/// Why a save, a load or a restore failed. Offsets count bytes from the start
/// of the file or payload.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),

    /// The file does not start with an RDB header.
    #[error("not an RDB file: no REDIS or VALKEY header at offset 0")]
    NotRdb,

    /// The data is in a version of the format that this release does not know.
    #[error(
        "unsupported RDB version {version} at offset {offset}: this release reads Redis's \
         versions up to {NEWEST_REDIS_VERSION} and Valkey's version {VALKEY_VERSION}"
    )]
    Version {
        /// Where the version is stored.
        offset: u64,
        /// The version found.
        version: u16,
    },

    /// The data has a type of record or value that this release does not know, and so cannot pass over.
    #[error("unsupported type {record_type} at offset {offset}: this release does not know that type of record")]
    UnsupportedType {
        /// Where the record starts.
        offset: u64,
        /// The byte that gives its type.
        record_type: u8,
    },

    /// The data does not match its checksum, or a payload is too short to have one.
    #[error("damaged: the data does not match the checksum at offset {offset}")]
    Checksum {
        /// Where the checksum is stored.
        offset: u64,
    },

    /// The data ends too early, or a damaged length points past its end.
    #[error("truncated: the data ends at offset {offset}, before it is complete")]
    Truncated {
        /// The length of the data.
        offset: u64,
    },

    /// The data breaks a rule of the format.
    #[error("damaged at offset {offset}: {cause}")]
    Damaged {
        /// Where the item at fault starts.
        offset: u64,
        /// The rule that it breaks.
        cause: &'static str,
    },

    /// The data holds something that a store cannot keep, and that saving over
    /// the file would lose. [`import`](super::import) skips such things.
    #[error(
        "found {} of type {kind} in database {database} at offset {offset}, but a store keeps \
         only the sorted sets of database 0",
        Quoted(key)
    )]
    Foreign {
        /// Where the item starts.
        offset: u64,
        /// What it is.
        kind: Kind,
        /// The database that it is in.
        database: u64,
        /// Its key, or its name if it is not a key. Empty for a `DUMP` payload.
        key: Vec<u8>,
    },

    /// A key, a member or a set is past one of the store's limits.
    #[error("the store refused the data at offset {offset}: {source}")]
    Store {
        /// Where the key starts.
        offset: u64,
        /// The store's reason.
        source: crate::Error,
    },
}

impl Error {
    pub(super) fn damaged(offset: u64, cause: &'static str) -> Self {
        Self::Damaged { offset, cause }
    }
}
