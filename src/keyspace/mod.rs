//! Keys: finding, creating and removing them, and running reads, writes and transactions on them.

mod blocking;
mod capture;
mod cell;
mod claim;
mod draft;
mod engine;
mod expiry;
mod janitor;
mod read;
mod scope;
#[cfg(feature = "rdb")]
mod seed;
mod shard;
mod transaction;
mod watch;
mod write;

pub use blocking::Ticket;
pub use engine::Engine;
pub use janitor::Janitor;
pub use scope::{Census, Retries, Scope};
#[cfg(feature = "rdb")]
pub use seed::Seed;
pub use transaction::Txn;
pub use watch::Watched;
