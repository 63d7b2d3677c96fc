//! The sizes and times that trade speed against memory, and that more than one step of an algorithm depends on.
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

/// Members beyond the packed limits still share one array while they have this many bytes in all.
pub const PACKED_BYTES: usize = sized(8192, 160);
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

/// A change weighs one, and one more for each this many bytes of its member. A commit is about this large.
pub const WEIGHT_BYTES: usize = 128;
/// The weight that a writer lets pile up before it applies it to the tree.
pub const ORDER_BATCH: usize = sized(32, 2);
/// The backlog that an ordered read corrects for. Beyond it, it catches up first.
pub const READ_BACKLOG: usize = sized(64, 3);
/// One hold of the order lock applies whole commits until it has applied this weight.
pub const CATCH_UP_STEP: usize = sized(128, 4);
/// Beyond this backlog, a writer waits for the order lock,
pub const BACKLOG_LIMIT: usize = sized(8192, 5);
/// or beyond this one if the set is being read in order, so that readers are not left with the writers' work,
pub const BACKLOG_LIMIT_WITH_READERS: usize = sized(1024, 5);
/// for this long at most while the tree stands still.
pub const ORDER_PATIENCE: Duration = Duration::from_micros(sized(50_000, 200) as u64);

// A write pays more for each change beyond each of these three. They lie apart, so that no step is steep.
/// A larger write reserves its key.
pub const UNRESERVED_CHANGES: usize = sized(512, 8);
/// A larger write copies its buckets, and is installed by one swap, so that no reader waits for it.
pub const PATCHED_CHANGES: usize = sized(2048, 8);
/// A larger write brings its own tree, so that the order lock is not held for long.
pub const REPLAYED_CHANGES: usize = sized(8192, 8);
/// Longer range reads work from a snapshot, outside the order lock.
pub const SHORT_RANGE: usize = sized(512, 8);
/// Records that a scan examines under one pin.
pub const SCAN_STEP: usize = sized(2048, 16);

/// Marks in which a leaderboard keeps its tickets, a power of two. A set with fewer members gets none.
pub const TICKET_MARKS: usize = sized(1024, 4);

/// Lost races after which a multi-member write reserves its key.
pub const OPTIMISTIC_ATTEMPTS: usize = sized(4, 1);
/// Renames under an ordered read after which it reserves its key.
pub const READ_ATTEMPTS: usize = sized(8, 2);
/// The most spins between two attempts of a write.
pub const MOST_BACKOFF: usize = sized(1024, 0);
/// Spins granted to a writer to finish its own commit before others help.
pub const PATIENCE: usize = sized(64, 0);

/// Garbage is sealed and freed in batches of this size. Models free at the first chance.
pub const GARBAGE_BATCH_BYTES: usize = if cfg!(zstore_loom) { 1 } else { sized(32 << 10, 1 << 10) };
/// A larger batch is freed by the janitor instead of by a passing call.
pub const HEAVY_GARBAGE_BYTES: usize = sized(256 << 10, 16 << 10);
/// Writers pay beyond this much garbage in its grace period,
pub const GARBAGE_LIMIT: usize = if cfg!(zstore_loom) { 1 } else { 4 << 20 };
/// or this much in their own seat. An allocator's heap for each thread keeps the most that it ever had.
pub const SEAT_GARBAGE_LIMIT: usize = 512 << 10;
/// Those who add to the landfill empty it once it holds this much.
pub const LANDFILL_LIMIT: usize = if cfg!(zstore_loom) { 1 } else { 2 << 20 };
/// How long they wait for a pinned thread that holds the epoch back.
pub const EPOCH_PATIENCE: Duration = Duration::from_millis(if cfg!(zstore_loom) { 0 } else { 500 });
/// Whether freed memory is kept for reuse. Test builds free at once, for the sanitizers to see.
pub const REUSES_MEMORY: bool = sized(1, 0) == 1;
/// Freed blocks that a seat keeps for reuse.
pub const SPARE_BLOCK_BYTES: usize = 160 << 10;
/// The largest result whose buffers a thread keeps for its next one.
pub const SPARE_RESULT_BYTES: usize = 32 << 10;

/// A larger record is written in parts.
pub const PART_BYTES: usize = sized(16 << 10, 48);
/// The size of a segment of a log in memory, and of one with files.
pub const MEMORY_SEGMENT_BYTES: usize = sized(128 << 10, 160);
pub const FILE_SEGMENT_BYTES: usize = sized(4 << 20, 16 << 10);
/// Writers that have outrun the disk by this much wait for it.
pub const UNSYNCED_LIMIT: usize = 256 << 20;
/// A durable store saves by itself once its log is larger than this, and than twice its data.
pub const LEAST_LOG_BEFORE_SAVE: usize = sized(32 << 20, 128 << 10);

/// The janitor's least rest between rounds.
pub const JANITOR_REST: Duration = Duration::from_millis(50);
/// Reports of a backlog, of 32 bytes each, that may wait for the janitor beyond two for each key.
pub const REPORT_LIMIT: usize = sized(1 << 18, 8);
/// Entries of the index of deadlines that a sweep handles under one hold of its lock.
pub const SWEEP_STEP: usize = sized(128, 2);

/// Set algebra takes in at least this many members at a time.
pub const MERGE_ROUND_LEN: usize = sized(1 << 16, 16);
/// Smaller bulk jobs are not worth starting threads for.
pub const PARALLEL_FROM_LEN: usize = sized(16_384, 2048);
