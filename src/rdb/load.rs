//! Loading and importing. Both fill a new store that nobody else can see until
//! the whole file has proved sound.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use super::build::{Builders, Sets};
use super::records::{ForeignRecord, Records};
use super::{Error, Progress, Result, Skipped, Totals};
use crate::{Builder, ManualClock, PackedLimits, Store, engine};

/// Settings of the store that a load creates.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    packed_limits: Option<PackedLimits>,
    clock: Option<ManualClock>,
}

impl LoadOptions {
    /// The settings of [`Store::new`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limits, before any set is loaded, up to which sets are packed.
    #[must_use]
    pub fn packed_limits(mut self, limits: PackedLimits) -> Self {
        self.packed_limits = Some(limits);
        self
    }

    /// Gives the store this clock, which also decides which keys have expired.
    #[must_use]
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.clock = Some(clock);
        self
    }

    fn new_store(&self) -> Result<Store> {
        let builder = self.clock.iter().cloned().fold(Store::builder(), Builder::clock);
        let builder = builder.packed_limits(self.packed_limits.unwrap_or_default());
        Ok(builder.map_err(|reason| io::Error::new(io::ErrorKind::InvalidInput, reason))?.build())
    }
}

/// The result of a load or an import.
#[derive(Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The store that has the file's sorted sets.
    pub store: Store,
    /// The keys and members that were loaded, and the size of the file.
    pub totals: Totals,
    /// How many sets were left out because their deadline had passed.
    pub expired: u64,
    /// For the file of a full sync, the database that the commands after it are for until one selects another.
    pub stream_database: u64,
}

/// Loads a file into a new store. The file is only read.
///
/// # Errors
///
/// Fails, and loads nothing, if the file is missing, truncated, damaged or of a
/// newer version. A file that holds anything but sorted sets in database 0 gives
/// [`Error::Foreign`], because a later save over it would lose that; [`import`]
/// takes such a file.
pub fn load(path: impl AsRef<Path>, options: &LoadOptions, progress: impl FnMut(Progress)) -> Result<Loaded> {
    let (file, len) = open(path.as_ref())?;
    read(file, len, options.new_store()?, progress, refuse)
}

/// As [`load`], from a reader, which is read to its end and need not be buffered.
///
/// ```
/// use zstore::{Store, rdb};
///
/// let store = Store::new();
/// store.zadd("board", "John", 12.0)?;
/// let mut bytes = Vec::new();
/// rdb::save_to(&store, &mut bytes, |_| {})?;
///
/// let loaded = rdb::load_from(&bytes[..], &rdb::LoadOptions::new(), |_| {})?;
/// assert_eq!(loaded.totals.members, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn load_from(reader: impl Read, options: &LoadOptions, progress: impl FnMut(Progress)) -> Result<Loaded> {
    read(reader, None, options.new_store()?, progress, refuse)
}

/// Loads the sorted sets of database 0 into a new store, and reports all else
/// that the file holds. The file is only read.
///
/// ```no_run
/// use zstore::rdb;
///
/// let (loaded, skipped) = rdb::import("from-redis.rdb", &rdb::LoadOptions::new(), |_| {})?;
/// println!("took {} sets and skipped:\n{skipped}", loaded.totals.keys);
/// # Ok::<(), rdb::Error>(())
/// ```
///
/// # Errors
///
/// As [`load`], but never [`Error::Foreign`].
pub fn import(
    path: impl AsRef<Path>,
    options: &LoadOptions,
    progress: impl FnMut(Progress),
) -> Result<(Loaded, Skipped)> {
    let (file, len) = open(path.as_ref())?;
    read_skipping(file, len, options, progress)
}

/// As [`import`], from a reader, which is read to its end and need not be buffered.
pub fn import_from(
    reader: impl Read,
    options: &LoadOptions,
    progress: impl FnMut(Progress),
) -> Result<(Loaded, Skipped)> {
    read_skipping(reader, None, options, progress)
}

/// Loads into `store`, which has not been used yet.
pub(crate) fn load_into(
    store: &Store,
    reader: impl Read,
    len: Option<u64>,
    progress: impl FnMut(Progress),
) -> Result<Totals> {
    read(reader, len, store.clone(), progress, refuse).map(|loaded| loaded.totals)
}

/// Builds the sets of a file for `store`, and leaves its keys as they are.
///
/// Expired sets are among them: a replica needs those, and a log that goes on from the file must tell of their end.
pub(crate) fn read_sets(store: &Store, reader: impl Read) -> Result<(Sets, Loaded)> {
    let mut built = None;
    let keep = |sets| {
        built = Some(sets);
        Ok(())
    };
    let loaded = read_and(reader, None, store.clone(), UNIX_EPOCH, |_| (), refuse, keep)?;
    Ok((built.expect("a load that succeeds places its sets"), loaded))
}

/// Also returns the length, unless the path names something like a pipe.
fn open(path: &Path) -> io::Result<(File, Option<u64>)> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    Ok((file, metadata.is_file().then_some(metadata.len())))
}

fn refuse(record: ForeignRecord) -> Result<()> {
    Err(Error::Foreign {
        offset: record.offset,
        kind: record.kind,
        database: record.database,
        key: record.key.to_vec(),
    })
}

fn read_skipping(
    reader: impl Read,
    len: Option<u64>,
    options: &LoadOptions,
    progress: impl FnMut(Progress),
) -> Result<(Loaded, Skipped)> {
    let mut skipped = Skipped::default();
    let loaded = read(reader, len, options.new_store()?, progress, |record| {
        skipped.add(record.kind, record.database, &record.key);
        Ok(())
    })?;
    Ok((loaded, skipped))
}

fn read(
    reader: impl Read,
    len: Option<u64>,
    store: Store,
    progress: impl FnMut(Progress),
    on_foreign: impl FnMut(ForeignRecord) -> Result<()>,
) -> Result<Loaded> {
    let fill = |sets: Sets| sets.place(|keys, len| engine::fill(store.scope().engine(), keys, len));
    read_and(reader, len, store.clone(), store.now(), progress, on_foreign, fill)
}

fn read_and(
    reader: impl Read,
    len: Option<u64>,
    store: Store,
    now: SystemTime,
    mut progress: impl FnMut(Progress),
    mut on_foreign: impl FnMut(ForeignRecord) -> Result<()>,
    place: impl FnOnce(Sets) -> Result<()>,
) -> Result<Loaded> {
    let (keys, members) = (Cell::new(0), Cell::new(0));
    let mut expired = 0;
    let mut report = |bytes| {
        let done = Totals { keys: keys.get(), members: members.get(), bytes };
        progress(Progress::new(done, bytes, len));
        done
    };
    let mut records = Records::open(Metered { reader, bytes: 0, on_step: &mut report })?;

    thread::scope(|scope| {
        let mut builders = Builders::new(scope, &store);
        let mut read_all = || {
            while let Some(record) = records.next_set(&mut on_foreign)? {
                if record.deadline.is_some_and(|deadline| deadline <= now) {
                    expired += 1;
                } else if record.members.len() > 0 {
                    keys.update(|keys| keys + 1);
                    members.update(|members| members + record.members.len() as u64);
                    if builders.add(record, records.offset())?.is_break() {
                        break;
                    }
                }
            }
            Ok(())
        };
        let outcome = read_all();
        // A builder's error lies earlier in the file.
        builders.finish().and_then(|sets| outcome.and_then(|()| place(sets)))
    })?;

    let (bytes, stream_database) = (records.offset(), records.stream_database);
    Ok(Loaded { totals: report(bytes), store, expired, stream_database })
}

/// Reports from below the parser, so that progress shows inside a large set too.
struct Metered<'a, R> {
    reader: R,
    bytes: u64,
    on_step: &'a mut dyn FnMut(u64) -> Totals,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read(buffer)?;
        let step = self.bytes / Progress::STEP as u64;
        self.bytes += len as u64;
        if self.bytes / Progress::STEP as u64 > step {
            (self.on_step)(self.bytes);
        }
        Ok(len)
    }
}
