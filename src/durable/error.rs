//! Why a folder could not be opened.

use std::io;
use std::path::{Path, PathBuf};

use crate::rdb;

/// Why [`Store::open`](crate::Store::open) failed. If the save or the log is at fault, no file has been changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// Another store, in this process or another, has the folder.
    #[error("the folder {} is locked: it is in use by another store", .0.display())]
    Locked(PathBuf),
    /// The save could not be loaded.
    #[error("cannot load {}: {source}", path.display())]
    Save {
        /// The save's file.
        path: PathBuf,
        /// What is wrong with it.
        source: rdb::Error,
    },
    /// The log continues a save that is not there.
    #[error("{} is missing, and the log continues it: put it back, or remove the folder `zstore-log` to start afresh", .0.display())]
    MissingSave(PathBuf),
    /// Part of the log that had reached the disk is missing or has changed.
    #[error("the log is damaged at byte {at} of {}, which had been synced", path.display())]
    Damaged {
        /// The file of the log.
        path: PathBuf,
        /// Where the first record that cannot be used starts in it.
        at: u64,
    },
    /// A file or folder could not be read or written, or the log has a newer format.
    #[error("cannot use {}: {source}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The threads that sync and save could not be started.
    #[error("cannot start a thread for the log: {0}")]
    Thread(#[source] io::Error),
}

impl OpenError {
    pub(super) fn at(path: &Path) -> impl Fn(io::Error) -> OpenError {
        |source| OpenError::Io { path: path.into(), source }
    }
}
