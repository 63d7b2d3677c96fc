//! The store's policy: how reads, writes and transactions run, and what follows them. None of it is `unsafe`.

mod alarms;
mod capture;
mod commit;
mod context;
mod dues;
mod expiry;
#[cfg(feature = "rdb")]
mod fill;
mod janitor;
mod queues;
mod read;
mod scope;
mod shared;
mod stats;
mod transaction;
mod watch;
mod write;

pub use alarms::Alarm;
pub use capture::capture;
pub use context::{WouldWait, shielding, without_waiting};
#[cfg(feature = "rdb")]
pub use fill::{LoadedKey, fill};
pub use janitor::Tended;
#[cfg(zstore_loom)]
pub use janitor::janitor_round;
pub use queues::Ticket;
pub use read::{has_waiters, is_reserved, read};
pub use scope::{Retries, Scope};
pub use shared::Engine;
pub use stats::Stats;
pub use transaction::{Txn, transact, transact_flushing};
pub use watch::Watched;
