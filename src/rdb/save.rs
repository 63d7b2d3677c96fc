//! Writing one point in time of a store, key by key.

use std::fmt;
use std::io::{self, Write};

use crc_fast::Digest;

use super::format::{CHECKSUM, WRITTEN_VERSION, opcode, put_length, put_string};
use super::{Progress, Result, Totals, set};
use crate::clock::Millis;
use crate::engine::{Capture, Engine, Purpose, Stats};
use crate::sync::MutexGuard;
use crate::{Store, Subscription};

/// Writes the store as it was at one point in time during the call, while other
/// threads go on reading and writing. The writer need not be buffered.
///
/// It waits as [`Store::snapshot_all`] does, and the store's next save or
/// `snapshot_all` waits for it. Until it ends it keeps the old version of whatever
/// is changed, so give it a file and not a slow connection. Neither `writer` nor
/// `progress` may save this store or take all its snapshots, which would wait for ever.
///
/// # Errors
///
/// [`Error::Io`](super::Error::Io), after which the writer holds part of a file.
/// [`save`](super::save()) replaces a file safely.
pub fn save_to(store: &Store, writer: impl Write, progress: impl FnMut(Progress)) -> Result<Totals> {
    let engine = store.scope().engine();
    Ok(write_capture(engine, &mut Capture::start(engine, Purpose::Snapshot), writer, progress)?)
}

/// As [`save_to`], and subscribes to all that comes after the save, with no gap and no repeat.
///
/// A key whose deadline has only just passed may be in the save. Its expiry is then in the subscription.
pub fn save_and_subscribe(store: &Store, writer: impl Write) -> Result<(Totals, Subscription)> {
    let (save, subscription) = SaveTurn::wait(store).start();
    Ok((save.write(writer)?, subscription))
}

/// The right to start a store's next save.
///
/// It takes [`save_and_subscribe`] in steps, for a caller that has something to do at the save's very instant.
/// Until the save is written or dropped, other saves wait.
pub struct SaveTurn<'s>(&'s Engine, MutexGuard<'s, ()>);

/// A save that has its instant, and has yet to be written.
pub struct StartedSave<'s>(&'s Engine, Capture<'s>);

impl<'s> SaveTurn<'s> {
    /// Waits for the saves of `store` that came first.
    pub fn wait(store: &'s Store) -> Self {
        let engine = store.scope().engine();
        SaveTurn(engine, Capture::await_turn(engine))
    }

    /// Fixes the save's instant, and subscribes to all that comes after it. It waits for the calls that are running.
    pub fn start(self) -> (StartedSave<'s>, Subscription) {
        let mut capture = Capture::start_in(self.1, self.0, Purpose::Feed);
        let subscription = Subscription::after(&mut capture);
        (StartedSave(self.0, capture), subscription)
    }
}

impl StartedSave<'_> {
    /// Writes the save, as [`save_to`] does.
    pub fn write(mut self, writer: impl Write) -> Result<Totals> {
        Ok(write_capture(self.0, &mut self.1, writer, |_| ())?)
    }
}

impl fmt::Debug for SaveTurn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SaveTurn").finish_non_exhaustive()
    }
}

impl fmt::Debug for StartedSave<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StartedSave").finish_non_exhaustive()
    }
}

struct Output<W, P> {
    writer: W,
    progress: P,
    bytes: Vec<u8>,
    digest: Digest,
    done: Totals,
    /// As counted near the save's instant.
    all_members: u64,
}

impl<W: Write, P: FnMut(Progress)> Output<W, P> {
    /// Writes the first `len` of the bytes.
    fn write(&mut self, len: usize) -> io::Result<()> {
        self.digest.update(&self.bytes[..len]);
        self.writer.write_all(&self.bytes[..len])?;
        self.done.bytes += len as u64;
        self.bytes.drain(..len);
        Ok(())
    }
}

pub(crate) fn write_capture(
    engine: &Engine,
    capture: &mut Capture<'_>,
    writer: impl Write,
    progress: impl FnMut(Progress),
) -> io::Result<Totals> {
    let stats = Stats::of(engine);
    let (bytes, digest) = (header(stats, engine.clock.now()), Digest::new(CHECKSUM));
    let mut out =
        Output { writer, progress, bytes, digest, done: Totals::default(), all_members: stats.members as u64 };
    for (key, set) in capture {
        if set.deadline != Millis::NEVER {
            out.bytes.push(opcode::DEADLINE_MILLISECONDS);
            out.bytes.extend(set.deadline.0.to_le_bytes());
        }
        out.bytes.push(set::WRITTEN_TYPE);
        put_string(&mut out.bytes, &key);
        put_length(&mut out.bytes, set.len() as u64);
        out.done.keys += 1;
        // From the highest down, which is the order that Redis loads fastest.
        for (member, score) in set.iter(0..set.len()).rev() {
            set::put_member(&mut out.bytes, member, score);
            out.done.members += 1;
            while out.bytes.len() >= Progress::STEP {
                out.write(Progress::STEP)?;
                (out.progress)(Progress::new(out.done, out.done.members, Some(out.all_members)));
            }
        }
    }
    out.bytes.push(opcode::END);
    out.write(out.bytes.len())?;
    out.bytes.extend(out.digest.finalize().to_le_bytes());
    out.write(out.bytes.len())?;
    out.writer.flush()?;
    (out.progress)(Progress::new(out.done, 1, Some(1)));
    Ok(out.done)
}

fn header(stats: Stats, now: Millis) -> Vec<u8> {
    let mut out = format!("REDIS{WRITTEN_VERSION:04}").into_bytes();
    for (name, value) in [("zstore-ver", env!("CARGO_PKG_VERSION")), ("ctime", &(now.0 / 1000).to_string())] {
        out.push(opcode::AUXILIARY_FIELD);
        put_string(&mut out, name.as_bytes());
        put_string(&mut out, value.as_bytes());
    }
    // The sizes are only a hint to the loader.
    out.extend([opcode::SELECT_DATABASE, 0, opcode::DATABASE_SIZES]);
    put_length(&mut out, stats.keys as u64);
    put_length(&mut out, stats.expiring_keys as u64);
    out
}
