//! Keys: finding, creating and removing them, and running reads, writes and transactions on them.

mod blocking;
mod capture;
mod cell;
mod claim;
mod draft;
mod engine;
mod expiry;
#[cfg(feature = "rdb")]
mod fill;
mod janitor;
mod read;
mod scope;
mod shard;
mod transaction;
mod watch;
mod write;

pub use blocking::Ticket;
pub use engine::Engine;
#[cfg(feature = "rdb")]
pub use fill::LoadedKey;
pub use janitor::Janitor;
pub use scope::{Census, Retries, Scope};
pub use transaction::Txn;
pub use watch::Watched;
