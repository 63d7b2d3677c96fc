//! The store's policy: how reads, writes and transactions run, and what follows them. None of it is `unsafe`.

mod alarms;
mod aside;
mod capture;
mod commit;
mod context;
mod dues;
mod expiry;
mod fill;
mod janitor;
mod publish;
mod queues;
mod read;
mod scope;
mod shared;
mod stats;
mod transaction;
mod watch;
mod write;

pub use alarms::Alarm;
pub use capture::{Capture, Purpose, follow};
pub use context::{WouldWait, shielding, without_waiting};
pub use expiry::{start_clock, sweep_soon};
pub use fill::{FillError, LoadedKey, fill, replace};
pub use janitor::Tended;
#[cfg(zstore_loom)]
pub use janitor::janitor_round;
pub use queues::Ticket;
#[cfg(zstore_loom)]
pub use read::backlog;
pub use read::{has_waiters, is_reserved, read};
pub use scope::{Retries, Scope};
pub use shared::Engine;
pub use stats::Stats;
pub use transaction::{Txn, transact, transact_flushing};
pub use watch::Watched;
