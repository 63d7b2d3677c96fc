//! The log: one order of all committed changes, for the disk, for subscribers and for saves.
//!
//! It knows keys and members only as bytes. `docs/log-format.md` has the format.

mod chain;
mod control;
mod disk;
mod event;
pub mod files;
mod follower;
pub mod frame;
mod journal;
mod order;
mod record;
mod segment;

pub use control::{Control, Cut, Save};
pub use disk::Disk;
pub use event::{Decoder, Event};
pub use follower::{Follower, Lagged};
pub use frame::Offset;
pub use journal::{Journal, Logging, Pinned, Stamp};
pub use order::{FIRST_OFFSET, Log};
pub use record::{Receipt, Record};
