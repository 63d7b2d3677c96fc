//! A lock-free, in-memory store of Redis-style sorted sets.
//!
//! Any number of ZSCAN cursors run beside writers, neither waits for the
//! other, and every member that is present throughout a scan comes back
//! exactly once.
//!
//! # Usage
//!
//! [`Store`] has all the commands, under the names of the `redis` crate.
//!
//! ```
//! use zstore::{Cursor, ScanOptions, Store};
//!
//! let store = Store::new(); // Clone + Send + Sync
//! store.zadd("board", "John", 12.0)?;
//! store.zincr("board", "Jeremy", 15.0)?;
//! assert_eq!(store.zrevrank("board", "John"), Some(1));
//!
//! let options = ScanOptions::new().count(100).pattern("J*");
//! let mut cursor = Cursor::START;
//! loop {
//!     let page = store.zscan("board", cursor, &options);
//!     for (member, score) in page.iter() {
//!         println!("{} {score}", member.escape_ascii());
//!     }
//!     match page.next_cursor() {
//!         Some(next) => cursor = next,
//!         None => break,
//!     }
//! }
//! # Ok::<(), zstore::Error>(())
//! ```
//!
//! Keys and members are arbitrary bytes. Members are ordered by score, then
//! bytewise. A key exists while it has members. Reads and removals never fail.
//!
//! # Consistency
//!
//! Every command and [transaction](Store::transaction) is linearizable, and
//! one that fails changes nothing. Scan pages, [`keys`](Store::keys),
//! [`dbsize`](Store::dbsize) and [`randomkey`](Store::randomkey) need not be
//! one instant's view. For several reads of one instant, take a [`Snapshot`].
//!
//! # Progress
//!
//! | Operations | May wait for |
//! |---|---|
//! | ZSCAN, ZSCORE, ZMSCORE, ZCARD, SCAN, EXISTS of one key | nothing: lock-free |
//! | Single-member ZADD, ZINCRBY and ZREM; creating or deleting one key | only a reservation of that key |
//! | Rank, range and count reads | that set's *order lock*, held for bounded steps |
//! | Multi-member writes, pops, range removals | the same; they reserve the key if they are large or keep losing races |
//! | Transactions and multi-key commands | they *reserve* their keys, in one global order |
//!
//! Lock-free means that an operation completes even if other threads are
//! frozen at any step. The allocator and `parking_lot`'s wake-up queue are
//! outside that claim, and a frozen thread delays the freeing of memory. Writers
//! that outrun the order index by thousands of changes sleep for 0.1 to 10 ms
//! now and then. While [`snapshot_all`](Store::snapshot_all) runs, as at the start of a
//! save, writes are not lock-free: each runs as a transaction, and may wait for another.
#![cfg_attr(not(zstore_loom), warn(missing_docs))]
// The models leave out files, and with them the callers of much that they do compile.
#![cfg_attr(zstore_loom, allow(dead_code, unused_imports))]
#![cfg_attr(not(test), warn(clippy::disallowed_types, clippy::disallowed_methods))]

mod clock;
#[cfg(not(zstore_loom))]
mod durable;
mod engine;
mod error;
mod keyspace;
pub mod leaderboard;
mod log;
mod member;
mod members;
mod order;
mod parallel;
mod pattern;
mod position;
#[cfg(not(zstore_loom))]
pub mod rdb;
mod reclaim;
mod set;
mod store;
mod sync;
mod table;
mod tuning;

pub use clock::ManualClock;
#[cfg(not(zstore_loom))]
pub use durable::{LogStatus, OpenError, Recovery, SaveStatus, SyncFuture};
pub use engine::{Stats, WouldWait};
pub use error::{Error, MAX_KEY_LEN, MAX_MEMBER_LEN, MAX_SAMPLE, MAX_SAMPLE_BYTES, MAX_SET_LEN, Result};
pub use leaderboard::Leaderboard;
pub use log::{Event, Lagged};
pub use member::Member;
pub use members::{Members, MembersIntoIter, MembersIter};
pub use pattern::Pattern;
#[cfg(zstore_hooks)]
pub use reclaim::is_pinned;
pub use reclaim::reclaim;
pub use set::{Encoding, PackedLimits};
pub use store::{
    AddIf, Added, Aggregate, Builder, Cursor, Direct, End, ExpireIf, Expiry, FeedMark, Interval, KeyPage, LexBound,
    LexRange, MAX_POINTS, Mode, Page, PopFuture, Popped, PositionRange, Query, RankRange, Reserved, Scan, ScanOptions,
    ScoreRange, Snapshot, SnapshotIntoIter, SnapshotIter, Sources, Store, Submission, Subscription, SubscriptionStream,
    SyncPolicy, Transaction, Watch, points_of, scores_of,
};
#[cfg(zstore_hooks)]
pub use sync::hooks;

/// What the loom models need beyond the public calls.
#[cfg(zstore_loom)]
pub mod internals {
    pub use crate::engine::janitor_round;
    pub use crate::reclaim::{AtomicArc, CHORES, collect, garbage_bytes, pay, pin};
    pub use crate::tuning::{HEAVY_GARBAGE_BYTES, REPORT_LIMIT};
}
