//! The saves of a durable store, each of which lets the log before it go.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use xxhash_rust::xxh3::Xxh3Default;

use crate::engine::{Capture, Engine, Purpose, Stats};
use crate::log::{Cut, Disk, Log, Save, files};
use crate::rdb::{self, Totals};
use crate::sync::Mutex;

pub const SAVE_NAME: &str = "dump.rdb";

/// How the saves of a durable store have gone since it was opened, its own and those that were asked for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SaveStatus {
    /// Whether one is running.
    pub is_running: bool,
    /// How many have succeeded.
    pub count: u64,
    /// When the last of those ended.
    pub last_success: Option<SystemTime>,
    /// The size of its file.
    pub last_bytes: u64,
    /// How long the last attempt took.
    pub last_duration: Option<Duration>,
    /// Why it failed, if it did.
    pub last_error: Option<String>,
}

/// Hashes what passes through it, because the log names its save by that.
pub struct Hashing<T>(T, Xxh3Default);

impl<T> Hashing<T> {
    pub fn new(inner: T) -> Self {
        Hashing(inner, Xxh3Default::new())
    }

    pub fn hash(&self) -> u64 {
        self.1.digest().max(Save::NO_FILE + 1)
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&len| self.1.update(&buffer[..len]))
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&len| self.1.update(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub struct Saver {
    pub engine: Arc<Engine>,
    pub path: PathBuf,
    /// Held for the length of a save. True while a save has been renamed into place, but the log has not adopted it.
    pub turn: Mutex<bool>,
    /// What the data of the last save took in memory.
    pub saved_memory: Mutex<usize>,
    status: Mutex<SaveStatus>,
}

impl Saver {
    pub fn new(engine: Arc<Engine>, path: PathBuf, saved_memory: usize) -> Self {
        Saver {
            engine,
            path,
            turn: Mutex::new(false),
            saved_memory: Mutex::new(saved_memory),
            status: Mutex::default(),
        }
    }

    pub fn log(&self) -> &Log {
        self.engine.keyspace.journal.log().expect("a durable store has a log")
    }

    pub fn disk(&self) -> &Disk {
        self.log().disk.as_ref().expect("a durable store has a disk")
    }

    pub fn status(&self) -> SaveStatus {
        self.status.lock().clone()
    }

    pub fn saved_memory(&self) -> usize {
        *self.saved_memory.lock()
    }

    pub fn save(&self) -> io::Result<Totals> {
        let (mut is_renamed, started) = (self.turn.lock(), Instant::now());
        self.status.lock().is_running = true;
        let result = self.write(&mut is_renamed);
        let mut status = self.status.lock();
        (status.is_running, status.last_duration) = (false, Some(started.elapsed()));
        status.last_error = result.as_ref().err().map(io::Error::to_string);
        if let Ok(totals) = result {
            (status.count, status.last_success) = (status.count + 1, Some(SystemTime::now()));
            status.last_bytes = totals.bytes;
        }
        self.disk().wake();
        result
    }

    fn write(&self, is_renamed: &mut bool) -> io::Result<Totals> {
        // The log can name two saves, so the last one must be settled before there is a third.
        self.settle(is_renamed)?;
        let (mut file, memory) = (rdb::Unfinished::create(&self.path)?, Stats::of(&self.engine).bytes);
        let mut cut = Cut::default();
        let written = file.write(|writer| {
            let (mut capture, mut writer) = (Capture::start(&self.engine, Purpose::Checkpoint), Hashing::new(writer));
            cut = capture.cut;
            Ok((rdb::write_capture(&self.engine, &mut capture, &mut writer, |_| ())?, writer.hash()))
        });
        let renamed = written.and_then(|(totals, hash)| {
            self.disk().announce(Save { hash, cut })?;
            file.rename().map(|()| totals)
        });
        // Each attempt ends a segment, so attempts that keep failing would fill the disk.
        let totals = renamed.inspect_err(|_| {
            self.log().decided(cut.offset);
            let _ = files::shrink_segment(&self.disk().folder, cut.offset);
        })?;
        *is_renamed = true;
        self.settle(is_renamed)?;
        *self.saved_memory.lock() = memory;
        Ok(totals)
    }

    pub fn settle(&self, is_renamed: &mut bool) -> io::Result<()> {
        if *is_renamed {
            files::sync_folder(self.path.parent().expect("a save is in a folder"))?;
            self.disk().adopt()?;
            *is_renamed = false;
        }
        Ok(())
    }
}
