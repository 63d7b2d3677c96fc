//! Writing one point in time of a store.
//!
//! The snapshots are cut into parts of equal size, across keys and within them.
//! Threads encode the parts in turn, and the caller's thread checksums and writes
//! the results in order.

use std::io::{self, Write};
use std::mem;
use std::sync::mpsc::{self, SendError, SyncSender};
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use crc_fast::Digest;

use super::format::{CHECKSUM, WRITTEN_VERSION, opcode, put_length, put_string};
use super::{Progress, Result, Totals, join_all, set, worker_count};
use crate::{Member, Query, RankRange, Snapshot, Store};

const PART_MEMBERS: usize = 32 << 10;
const QUEUED_CHUNKS: usize = 2;

type Sets = [(Member, Snapshot)];

/// Where a part starts: in which set, and how far down from its highest member.
#[derive(Clone, Copy)]
struct PartStart {
    set: usize,
    rank: usize,
}

/// Encoded bytes. A part of long members comes in several, to bound memory.
#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    keys: u64,
    members: u64,
    ends_part: bool,
}

/// Writes the store as it was at one point in time during the call, while other
/// threads go on reading and writing. The writer need not be buffered.
///
/// Waits for running transactions, so it must not be called from inside one.
///
/// # Errors
///
/// [`Error::Io`](super::Error::Io), after which the writer holds part of a file.
/// [`save`](super::save()) replaces a file safely.
pub fn save_to(store: &Store, mut writer: impl Write, mut progress: impl FnMut(Progress)) -> Result<Totals> {
    let sets = &store.snapshot_all()[..];
    let (parts, all_members) = plan(sets);
    let mut digest = Digest::new(CHECKSUM);
    let mut done = Totals::default();

    let header = header(sets, store.now());
    digest.update(&header);
    writer.write_all(&header)?;
    done.bytes += header.len() as u64;

    encode_in_order(sets, &parts, |chunk| {
        digest.update(&chunk.bytes);
        writer.write_all(&chunk.bytes)?;
        done.keys += chunk.keys;
        done.members += chunk.members;
        done.bytes += chunk.bytes.len() as u64;
        progress(Progress::new(done, done.members, Some(all_members)));
        Ok(())
    })?;

    digest.update(&[opcode::END]);
    let footer = [&[opcode::END][..], &digest.finalize().to_le_bytes()].concat();
    writer.write_all(&footer)?;
    writer.flush()?;
    done.bytes += footer.len() as u64;
    progress(Progress::new(done, done.members, Some(all_members)));
    Ok(done)
}

/// Returns the start of each part, and the number of members in all of them.
fn plan(sets: &Sets) -> (Vec<PartStart>, u64) {
    let mut parts = Vec::new();
    let mut before: usize = 0;
    for (set, (_, snapshot)) in sets.iter().enumerate() {
        let first = before.next_multiple_of(PART_MEMBERS) - before;
        let ranks = (first..snapshot.zcard()).step_by(PART_MEMBERS);
        parts.extend(ranks.map(|rank| PartStart { set, rank }));
        before += snapshot.zcard();
    }
    (parts, before as u64)
}

fn header(sets: &Sets, now: SystemTime) -> Vec<u8> {
    let mut out = format!("REDIS{WRITTEN_VERSION:04}").into_bytes();
    let seconds = (unix_milliseconds(now) / 1000).to_string();
    for (name, value) in [("zstore-ver", env!("CARGO_PKG_VERSION")), ("ctime", &seconds)] {
        out.push(opcode::AUXILIARY_FIELD);
        put_string(&mut out, name.as_bytes());
        put_string(&mut out, value.as_bytes());
    }
    out.extend([opcode::SELECT_DATABASE, 0, opcode::DATABASE_SIZES]);
    let expiring = sets.iter().filter(|(_, set)| set.deadline().is_some());
    put_length(&mut out, sets.len() as u64);
    put_length(&mut out, expiring.count() as u64);
    out
}

/// Encodes the parts on other threads, and gives `write` their chunks in order.
fn encode_in_order(
    sets: &Sets,
    parts: &[PartStart],
    mut write: impl FnMut(&Chunk) -> io::Result<()>,
) -> io::Result<()> {
    thread::scope(|scope| {
        let workers = worker_count().min(parts.len());
        let (mut queues, mut threads) = (Vec::new(), Vec::new());
        for worker in 0..workers {
            let (queue, chunks) = mpsc::sync_channel(QUEUED_CHUNKS);
            let mut own_parts = parts[worker..].iter().step_by(workers);
            let encode_all = move || own_parts.try_for_each(|&start| encode(sets, start, &queue));
            threads.push(thread::Builder::new().name("zstore-save".into()).spawn_scoped(scope, encode_all)?);
            queues.push(chunks);
        }
        let written = queues.iter().cycle().take(parts.len()).try_for_each(|chunks| {
            // A queue ends early only if its thread panicked, which the join passes on.
            for chunk in chunks {
                write(&chunk)?;
                if chunk.ends_part {
                    break;
                }
            }
            Ok(())
        });
        drop(queues);
        join_all(threads);
        written
    })
}

/// Encodes one part. Fails if the caller has stopped taking chunks.
fn encode(sets: &Sets, start: PartStart, queue: &SyncSender<Chunk>) -> std::result::Result<(), SendError<Chunk>> {
    const SETS_AHEAD: usize = 8;
    let mut chunk = Chunk::default();
    chunk.bytes.reserve(Progress::STEP);
    let mut rank = start.rank;
    let mut left = PART_MEMBERS;
    let mut ahead = sets[start.set..].iter().skip(SETS_AHEAD);
    for (key, snapshot) in &sets[start.set..] {
        ahead.next().inspect(|(_, coming)| coming.prefetch());
        if rank == 0 {
            put_key(&mut chunk.bytes, key, snapshot);
            chunk.keys += 1;
        }
        let count = left.min(snapshot.zcard() - rank);
        let ranks = RankRange::new(rank as isize, (rank + count - 1) as isize);
        for (member, score) in snapshot.iter_by(Query::new(ranks).rev()) {
            set::put_member(&mut chunk.bytes, member, score);
            chunk.members += 1;
            if chunk.bytes.len() >= Progress::STEP {
                queue.send(mem::take(&mut chunk))?;
            }
        }
        rank = 0;
        left -= count;
        if left == 0 {
            break;
        }
    }
    chunk.ends_part = true;
    queue.send(chunk)
}

/// Writes all that comes before a set's members.
fn put_key(out: &mut Vec<u8>, key: &[u8], snapshot: &Snapshot) {
    if let Some(deadline) = snapshot.deadline() {
        out.push(opcode::DEADLINE_MILLISECONDS);
        out.extend(unix_milliseconds(deadline).to_le_bytes());
    }
    out.push(set::WRITTEN_TYPE);
    put_string(out, key);
    put_length(out, snapshot.zcard() as u64);
}

fn unix_milliseconds(time: SystemTime) -> i64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_millis().try_into().unwrap_or(i64::MAX)
}
