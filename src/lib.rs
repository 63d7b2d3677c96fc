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
//! | To | Use |
//! |---|---|
//! | keep the data through a crash or a restart | [`Store::open`] instead of [`Store::new`] |
//! | run several commands at one instant | [`Store::transaction`] |
//! | rank players by whole points, with fair ties | [`Leaderboard`] |
//! | follow every change | [`Store::subscribe`] |
//! | move data to or from Redis | [`rdb`] |
//!
//! # Consistency
//!
//! Every command and [transaction](Store::transaction) is linearizable: it takes
//! effect at one instant between its call and its return. One that fails changes
//! nothing. Scan pages, [`keys`](Store::keys), [`dbsize`](Store::dbsize) and
//! [`randomkey`](Store::randomkey) need not be one instant's view. For several
//! reads of one instant, take a [`Snapshot`].
//!
//! # Progress
//!
//! A call is *lock-free* if it completes even when other threads are *frozen*,
//! that is, stopped at any step and for any time. The other calls wait for one
//! of two things. A transaction *reserves* its keys, which keeps other writers
//! out until it ends. A large set has an *order lock*, which guards its tree of
//! ranks and is held for bounded steps.
//!
//! | Calls | May wait for |
//! |---|---|
//! | ZSCAN, ZSCORE, ZMSCORE, ZCARD, TTL, SCAN, EXISTS of one key | Nothing. They are lock-free. |
//! | ZADD, ZINCRBY and ZREM of one member; EXPIRE; DEL of one key | A reservation of that key. Otherwise they are lock-free. |
//! | Reads by rank, range or count; snapshots of one key | The order lock. If the set is renamed under them again and again, they reserve the key. |
//! | Writes of several members | A reservation. They reserve the key themselves beyond 512 members, or if they keep losing races. |
//! | Pops and range removals | The same, and the order lock. |
//! | Transactions, and commands on several keys | Other reservations, and the order lock. All reserve their keys in one order, so they cannot deadlock. |
//! | [`sync`](Store::sync), [`subscribe`](Store::subscribe), [`snapshot_all`](Store::snapshot_all), saves | Calls that are under way. All but `sync` also wait for a transaction that may flush, and the last two take turns. |
//!
//! The allocator, the kernel and `parking_lot`'s wake-up queue are outside the
//! claim, and a frozen thread delays the freeing of memory.
//!
//! A lock-free write may still pause, so that work cannot pile up. Each of these
//! pauses has a time limit, and so ends even if the other thread is frozen.
//!
//! - If a set's tree is thousands of changes behind, its writers wait for the
//!   order lock. They give up once the tree has stood still for about 50 ms.
//! - If too much memory waits to be freed, writers wait for the calls that may
//!   still be reading it. They give up on a call after 500 ms.
//! - To start, a save, a subscription or `snapshot_all` may hold new writes back
//!   until those under way have ended. That is for 1 ms at first, and a second at most.
//!
//! A read that finds its key expired removes the key, and so can meet the last of these pauses.
//!
//! In a store that was [opened](Store::open) from a folder, writes are not lock-free in three cases.
//!
//! - The policy is [`SyncPolicy::EveryWrite`], so each write waits for the disk.
//! - Writers are 256 MiB ahead of the disk, and wait for it to catch up.
//! - The folder is not on Linux's ext4, XFS or tmpfs. Each write then goes to the log's
//!   file under a lock, which a read of that key may have to wait for too.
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
