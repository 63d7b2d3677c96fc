//! Opening a folder: load its save, replay its log, and make the log fit to go on.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::error::OpenError;
use super::replay::{End, replay};
use super::save::{Hashing, SAVE_NAME};
use crate::log::files::written_len;
use crate::log::frame::{HEADER_BYTES, Header};
use crate::log::{Control, Cut, Disk, FIRST_OFFSET, Offset, Save, files};
use crate::{Store, SyncPolicy, engine, rdb};

const LOCK_NAME: &str = "zstore.lock";

/// What [`Store::open`] found in its folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// What it loaded from `dump.rdb`.
    pub loaded: rdb::Totals,
    /// The commands and transactions that it replayed from the log.
    pub replayed: u64,
    /// The bytes that it cut off the log's end, where a crash had left writes unfinished. None had been synced.
    pub torn_bytes: u64,
    /// Where it moved the log, if `dump.rdb` was not the save that the log continued.
    pub log_moved_to: Option<PathBuf>,
}

pub struct Opened {
    pub lock: File,
    pub save_path: PathBuf,
    /// What the data of the save took in memory.
    pub saved_memory: usize,
    pub recovery: Recovery,
}

/// Fills `store`, which is new, and gives it its log.
pub fn open(
    store: &Store,
    folder: &Path,
    policy: SyncPolicy,
    progress: impl FnMut(rdb::Progress),
) -> Result<Opened, OpenError> {
    // The working directory may change.
    let folder = &create(folder).and_then(|()| folder.canonicalize()).map_err(OpenError::at(folder))?;
    let (lock, save_path, log_folder) = (lock(folder)?, folder.join(SAVE_NAME), folder.join(files::LOG_FOLDER));
    let control = read_control(&log_folder)?;

    // What has expired is for the log to say, and not for the clock.
    let engine = store.shared_engine();
    engine.clock.stop();
    let (hash, loaded) = load(store, &save_path, progress)?;
    let mut recovery = Recovery { loaded, ..Recovery::default() };
    let saved_memory = store.stats().bytes;
    let named =
        control.and_then(|control| [control.next_save, control.save].into_iter().find(|save| save.hash == hash));
    let (save, resume) = match (control, named) {
        (Some(control), Some(save)) => {
            let is_same_boot = control.boot != 0 && control.boot == files::boot();
            let end = replay(store, &log_folder, save.cut, control.synced, is_same_boot)?;
            recovery.replayed = end.records;
            // The save may have been renamed into place just before a crash, and must stay before older segments go.
            files::sync_folder(folder).map_err(OpenError::at(folder))?;
            let (offset, later_bytes) =
                mend(&log_folder, save.cut.offset, control.synced, &end).map_err(OpenError::at(&log_folder))?;
            recovery.torn_bytes = end.torn_bytes + later_bytes;
            (save, Cut { offset, generation: end.generation })
        }
        (Some(_), None) if hash == Save::NO_FILE => return Err(OpenError::MissingSave(save_path)),
        _ => {
            recovery.log_moved_to = start_afresh(folder, &log_folder).map_err(OpenError::at(&log_folder))?;
            let cut = Cut { offset: FIRST_OFFSET, generation: 0 };
            (Save { hash, cut }, cut)
        }
    };
    rdb::remove_unfinished(&save_path).map_err(OpenError::at(folder))?;

    let control = Control { save, next_save: save, synced: resume.offset, boot: files::boot() };
    let disk = Disk::start(log_folder.clone(), control, policy == SyncPolicy::EveryWrite)
        .map_err(OpenError::at(&log_folder))?;
    let generation = engine.keyspace.generation(&engine.keyspace.pin()).number;
    engine.keyspace.journal.make_durable(disk, resume.generation.wrapping_sub(generation));
    engine::start_clock(&engine);
    Ok(Opened { lock, save_path, saved_memory, recovery })
}

/// Creates a folder and those above it, so that they stay.
fn create(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(files::sync_folder)
}

/// A file, because a lock on a folder does not reach the other hosts of a network filesystem.
fn lock(folder: &Path) -> Result<File, OpenError> {
    let path = folder.join(LOCK_NAME);
    let file = files::open(&path).map_err(OpenError::at(&path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OpenError::Locked(folder.into())),
        Err(TryLockError::Error(error)) => Err(OpenError::at(&path)(error)),
    }
}

/// `None` if there is no log, or a crash came before it had any segment.
fn read_control(log_folder: &Path) -> Result<Option<Control>, OpenError> {
    let path = files::control_path(log_folder);
    let is_unused = || {
        files::segment_starts(log_folder)
            .map_or_else(|error| error.kind() == ErrorKind::NotFound, |starts| starts.is_empty())
    };
    match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound && is_unused() => Ok(None),
        Ok(bytes) if written_len(&bytes) == 0 && is_unused() => Ok(None),
        read => read.and_then(|bytes| Control::parse(&bytes)).map(Some).map_err(OpenError::at(&path)),
    }
}

/// Returns the hash of the file, and what it held.
fn load(store: &Store, path: &Path, progress: impl FnMut(rdb::Progress)) -> Result<(u64, rdb::Totals), OpenError> {
    let load = || {
        let file = File::open(path)?;
        let (len, mut reader) = (file.metadata()?.len(), Hashing::new(&file));
        let totals = rdb::load_into(store, &mut reader, Some(len), progress)?;
        // A file that was just copied here may not be on disk yet, and the log is about to depend on it.
        if cfg!(unix) {
            file.sync_all()?;
        }
        Ok((reader.hash(), totals))
    };
    match load() {
        // A dangling link is data that has gone missing, not a fresh start.
        Err(rdb::Error::Io(error)) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
            Ok((Save::NO_FILE, rdb::Totals::default()))
        }
        loaded => loaded.map_err(|source| OpenError::Save { path: path.into(), source }),
    }
}

/// Makes an empty folder for the log, and returns where an earlier one went.
fn start_afresh(folder: &Path, log_folder: &Path) -> io::Result<Option<PathBuf>> {
    let is_used = log_folder.exists() && !files::segment_starts(log_folder)?.is_empty();
    let seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut names = (seconds..).map(|number| folder.join(format!("{}.replaced-{number}", files::LOG_FOLDER)));
    let moved_to = names.find(|name| !name.exists()).filter(|_| is_used);
    moved_to.as_ref().map(|name| fs::rename(log_folder, name)).transpose()?;
    fs::create_dir_all(log_folder)?;
    files::sync_folder(folder)?;
    Ok(moved_to)
}

/// Ends the log where the replay did, and syncs it. A crash at any step leaves a log that ends at the same place.
/// Returns where the next segment starts, and the bytes that later ones held.
fn mend(log_folder: &Path, first: Offset, synced: Offset, end: &End) -> io::Result<(Offset, u64)> {
    let path = |start| files::segment_path(log_folder, start);
    let mut later_bytes = 0;
    for start in files::segment_starts(log_folder)?.into_iter().filter(|&start| start > end.segment) {
        later_bytes += written_len(&fs::read(path(start))?);
    }
    let kept = first..end.segment + u64::from(end.offset > end.segment);
    files::remove_segments(log_folder, |start| !kept.contains(&start))?;
    files::sync_folder(log_folder)?;

    let write = |segment, offset: Offset, header: Header| {
        files::write_at(&files::open(&path(segment))?, &header.0.to_le_bytes(), offset - segment)
    };
    end.abandoned.iter().try_for_each(|&(segment, offset, header)| write(segment, offset, header))?;
    let mut next = end.offset;
    if kept.contains(&end.segment) {
        write(end.segment, end.offset, Header::end(0, end.offset))?;
        next += HEADER_BYTES as u64;
        files::open(&path(end.segment))?.set_len(next - end.segment)?;
    }
    let starts = files::segment_starts(log_folder)?;
    let ends = starts.iter().skip(1).chain([&next]);
    for (&start, _) in starts.iter().zip(ends).filter(|&(_, &end)| end > synced) {
        sync_anew(&path(start), synced.saturating_sub(start))?;
    }
    Ok((next, later_bytes))
}

/// Writes a file's bytes again before it syncs them. If the last process had a sync fail, the system may still show
/// bytes that it has given up writing.
fn sync_anew(path: &Path, from: u64) -> io::Result<()> {
    let (file, bytes) = (files::open(path)?, fs::read(path)?);
    let written = bytes.get(from as usize..written_len(&bytes) as usize).unwrap_or_default();
    files::write_at(&file, written, from)?;
    file.sync_data()
}
