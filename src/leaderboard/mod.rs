#![doc = include_str!("../../docs/leaderboards.md")]

mod board;
mod entry;
mod id;
mod snapshot;

pub use board::Leaderboard;
pub use entry::{Bookmark, Entries, Entry, Export, Page};
pub use id::PlayerId;
pub use snapshot::Snapshot;
