//! Every size that trades speed against memory.
//!
//! Test builds shrink them, so that a handful of members already splits
//! buckets, deepens trees and fills batches.

use std::time::Duration;

const fn sized(normal: usize, tiny: usize) -> usize {
    if cfg!(any(zstore_tiny, zstore_loom)) { tiny } else { normal }
}

/// Significant bits of a position. 53 keeps cursors exact in an `f64`.
pub const POSITION_BITS: u8 = sized(53, 20) as u8;
/// Position bits that choose a keyspace shard.
pub const SHARD_BITS: u8 = sized(6, 1) as u8;
/// Position bits that one directory level consumes.
pub const LEVEL_BITS: u8 = sized(8, 2) as u8;
/// A bucket splits beyond this many records, which is 64 at most,
pub const BUCKET_RECORDS: usize = sized(64, 4);
/// or beyond this many bytes of names.
pub const BUCKET_NAME_BYTES: usize = sized(1536, 192);
/// A bucket that is copied to make room gets one spare slot for this many records,
pub const SPARE_SHARE_GROWING: usize = sized(10, 2);
/// or for this many if it has also lost some.
pub const SPARE_SHARE_CHURNING: usize = sized(4, 2);
/// A growing bucket this deep gets none: in so large a table, memory and the speed of scans count for more.
pub const FRUGAL_FROM_DEPTH: u8 = 13;
/// A lookup fetches this much of a bucket at once, so that its two dependent cache misses overlap.
pub const LOOKUP_PREFETCH_BYTES: usize = 1152;
/// Shallower tables stay in cache, where prefetching only costs.
pub const PREFETCH_FROM_DEPTH: u8 = 8;
/// Longer names live outside their bucket.
pub const BUCKET_INLINE_LEN: usize = 64;

/// How much of a packed set is fetched before its size is known.
pub const TYPICAL_PACKED_BYTES: usize = 256;

/// Entries in a node of the order tree. A multiple of `NODE_GROUP`.
pub const NODE_ENTRIES: usize = sized(48, 6);
/// A node is searched in two steps: for the group, then within it.
pub const NODE_GROUP: usize = sized(8, 2);
/// A full node passes entries to one this many places away rather than split.
pub const SHARING_DISTANCE: usize = 5;
/// Smaller sets stay in cache, where prefetching only costs.
pub const PREFETCH_FROM_LEN: usize = sized(16_384, 16);

/// Changes that a writer lets pile up before it applies them to the tree.
pub const ORDER_BATCH: usize = sized(32, 2);
/// Changes that an ordered read corrects for. Beyond them it catches up first.
pub const READ_BACKLOG: usize = sized(64, 3);
/// One hold of the order lock applies whole commits until it has applied this many changes.
pub const CATCH_UP_STEP: usize = sized(128, 4);
/// Beyond this backlog, writers pause for whoever holds the order lock.
pub const BACKLOG_LIMIT: usize = sized(8192, 1024);
/// How long they pause for each multiple of that limit, once in each batch.
pub const BACKLOG_PAUSE: Duration = Duration::from_micros(100);
/// A larger write brings its own tree instead of a list of changes.
/// At least `READ_BACKLOG`, so that no read corrects across such a write.
pub const LOGGED_CHANGES: usize = sized(512, 8);
/// A larger write is planned as one swap.
pub const PATCHED_CHANGES: usize = LOGGED_CHANGES;
/// Longer range reads work from a snapshot, outside the order lock.
pub const SHORT_RANGE: usize = sized(512, 8);
/// Records that a scan examines under one pin.
pub const SCAN_STEP: usize = sized(2048, 16);

/// Lost races after which a multi-member write reserves its key.
pub const OPTIMISTIC_ATTEMPTS: usize = sized(4, 1);
/// The most spins between two attempts of a write.
pub const MOST_BACKOFF: usize = sized(1024, 0);
/// Spins granted to a writer to finish its own commit before others help.
pub const PATIENCE: usize = sized(64, 0);

/// A thread hands its garbage to the collector in batches of this size. Models free at the first chance.
pub const GARBAGE_BATCH_BYTES: usize = if cfg!(zstore_loom) { 1 } else { sized(32 << 10, 1 << 10) };
/// Whether threads keep freed memory for reuse. Test builds free at once, for the sanitizers to see.
pub const REUSES_MEMORY: bool = sized(1, 0) == 1;
/// Batches that can wait for their thread to free them.
pub const RETURNED_BATCHES: usize = 3;
/// Freed blocks that a thread keeps for reuse.
pub const SPARE_BLOCK_BYTES: usize = 160 << 10;
/// The largest result whose buffers a thread keeps for its next one.
pub const SPARE_RESULT_BYTES: usize = 32 << 10;
/// Larger garbage is freed by the janitor instead of by a passing call.
pub const HEAVY_GARBAGE_BYTES: usize = sized(256 << 10, 16 << 10);
/// Uncollected garbage that never slows a writer, however small the store.
pub const GARBAGE_ALLOWANCE: usize = 2 << 20;

/// The janitor's least rest between sweeps for expired keys. Models must not depend on real time.
pub const SWEEP_INTERVAL: Duration =
    if cfg!(zstore_loom) { Duration::from_hours(24) } else { Duration::from_millis(100) };

/// Set algebra takes in at least this many members at a time.
pub const MERGE_ROUND_LEN: usize = sized(1 << 16, 16);
/// Smaller bulk jobs are not worth starting threads for.
pub const PARALLEL_FROM_LEN: usize = sized(16_384, 2048);
