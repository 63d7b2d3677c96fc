//! Replacing a file so that a crash leaves either the old one or the new one.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use tempfile::NamedTempFile;

use super::{Progress, Result, Totals, join_all, save_to};
use crate::Store;
use crate::log::files::sync_folder;

const UNFINISHED_SUFFIX: &str = ".unfinished";
const RANDOM_CHARACTERS: usize = 8;
/// The disk is set to work after this many bytes, so that it runs beside the
/// encoding and not after it.
const SYNC_STEP: usize = 8 << 20;

/// Saves the store as it was at one point in time during the call, while other
/// threads go on reading and writing.
///
/// The data goes to a temporary file in the same folder, which is synced and then
/// renamed, and the folder is synced. Whenever the process or the machine stops,
/// `path` holds either the previous file or the new one, whole. The new file keeps
/// the permissions of the previous one; a first file is private to its owner.
///
/// Of two saves to one path at once, the one that finishes last wins, which may be
/// the older. It waits as [`save_to`] does, and has the same rule for `progress`.
///
/// # Errors
///
/// [`Error::Io`](super::Error::Io), for a full disk for example. The previous file
/// is still in place, unless only the last step, the folder's sync, failed.
pub fn save(store: &Store, path: impl AsRef<Path>, progress: impl FnMut(Progress)) -> Result<Totals> {
    let mut file = Unfinished::create(path.as_ref())?;
    let totals = file.write(|writer| Ok(save_to(store, writer, progress)))??;
    file.install()?;
    Ok(totals)
}

/// A temporary file beside the one that it is to replace. Dropping it deletes it.
pub(crate) struct Unfinished<'p> {
    file: NamedTempFile,
    path: &'p Path,
}

impl<'p> Unfinished<'p> {
    pub fn create(path: &'p Path) -> io::Result<Self> {
        let (folder, prefix) = folder_and_prefix(path)?;
        let mut builder = tempfile::Builder::new();
        let file =
            builder.prefix(&prefix).rand_bytes(RANDOM_CHARACTERS).suffix(UNFINISHED_SUFFIX).tempfile_in(folder)?;
        if let Ok(previous) = fs::metadata(path) {
            file.as_file().set_permissions(previous.permissions())?;
        }
        Ok(Unfinished { file, path })
    }

    /// Lets `fill` write the file, and syncs it.
    pub fn write<R>(&mut self, fill: impl FnOnce(&mut dyn Write) -> io::Result<R>) -> io::Result<R> {
        let file = self.file.as_file();
        let filled = thread::scope(|scope| {
            let (request_sync, requests) = mpsc::sync_channel(1);
            // Without this thread no request is taken, and the last sync does all the work.
            let syncer = thread::Builder::new()
                .name("zstore-sync".into())
                .spawn_scoped(scope, move || requests.iter().try_for_each(|()| file.sync_data()));
            let filled = fill(&mut Syncing { file, unsynced: 0, request_sync });
            // The system reports a failed write-back only once, so a later sync could hide it.
            join_all(syncer.into_iter().collect()).into_iter().collect::<io::Result<()>>()?;
            filled
        })?;
        file.sync_all()?;
        Ok(filled)
    }

    /// The caller has yet to sync the folder.
    pub fn rename(self) -> io::Result<()> {
        Ok(self.file.persist(self.path).map(drop)?)
    }

    pub fn install(self) -> io::Result<()> {
        let (folder, _) = folder_and_prefix(self.path)?;
        self.rename()?;
        sync_folder(folder)
    }
}

struct Syncing<'f> {
    file: &'f File,
    unsynced: usize,
    request_sync: SyncSender<()>,
}

impl Write for Syncing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= SYNC_STEP && self.request_sync.try_send(()).is_ok() {
            self.unsynced = 0;
        }
        self.file.write(bytes).inspect(|len| self.unsynced += len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Deletes the temporary files that killed saves to `path` left behind, and
/// returns how many there were. A save to `path` that is running would fail, so
/// call this at start-up.
pub fn remove_unfinished(path: impl AsRef<Path>) -> io::Result<usize> {
    let (folder, prefix) = folder_and_prefix(path.as_ref())?;
    let mut removed = 0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if is_unfinished(&entry.file_name(), &prefix) {
            fs::remove_file(entry.path())?;
            removed += 1;
        }
    }
    Ok(removed)
}

fn is_unfinished(name: &OsStr, prefix: &OsStr) -> bool {
    name.as_encoded_bytes()
        .strip_prefix(prefix.as_encoded_bytes())
        .and_then(|rest| rest.strip_suffix(UNFINISHED_SUFFIX.as_bytes()))
        .is_some_and(|random| random.len() == RANDOM_CHARACTERS)
}

/// The folder of `path`, and how the names of its temporary files begin.
fn folder_and_prefix(path: &Path) -> io::Result<(&Path, OsString)> {
    let no_file = || io::Error::new(io::ErrorKind::InvalidInput, "the path names no file");
    let mut prefix = path.file_name().ok_or_else(no_file)?.to_owned();
    prefix.push(".");
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    Ok((folder.unwrap_or(Path::new(".")), prefix))
}
