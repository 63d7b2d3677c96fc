//! Replacing a file so that a crash leaves either the old one or the new one.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use super::{Progress, Result, Totals, join_all, save_to};
use crate::Store;

const UNFINISHED_SUFFIX: &str = ".unfinished";
const RANDOM_CHARACTERS: usize = 8;
/// The disk is set to work after this many bytes, so that it runs beside the
/// encoding and not after it.
const SYNC_STEP: u64 = 8 << 20;

/// Saves the store as it was at one point in time during the call, while other
/// threads go on reading and writing.
///
/// The data goes to a temporary file in the same folder, which is synced and then
/// renamed, and the folder is synced. Whenever the process or the machine stops,
/// `path` holds either the previous file or the new one, whole. The new file keeps
/// the permissions of the previous one; a first file is private to its owner.
///
/// Of two saves to one path at once, the one that finishes last wins, which may be
/// the older. Waits for running transactions, so it must not be called from inside
/// one.
///
/// # Errors
///
/// [`Error::Io`](super::Error::Io), for a full disk for example. The previous file
/// is still in place, unless only the last step, the folder's sync, failed.
pub fn save(store: &Store, path: impl AsRef<Path>, progress: impl FnMut(Progress)) -> Result<Totals> {
    let path = path.as_ref();
    let (folder, prefix) = folder_and_prefix(path)?;
    let unfinished = tempfile::Builder::new()
        .prefix(&prefix)
        .rand_bytes(RANDOM_CHARACTERS)
        .suffix(UNFINISHED_SUFFIX)
        .tempfile_in(folder)?;
    let file = unfinished.as_file();
    if let Ok(previous) = fs::metadata(path) {
        file.set_permissions(previous.permissions())?;
    }
    let totals = write_while_syncing(store, file, progress)?;
    file.sync_all()?;
    unfinished.persist(path).map_err(io::Error::from)?;
    sync_folder(folder)?;
    Ok(totals)
}

/// Makes the names in `folder` survive a power cut, where the system has a way to ask for that.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    // Windows can neither open a folder as a file nor sync one.
    if !cfg!(unix) {
        return Ok(());
    }
    match File::open(folder)?.sync_all() {
        // EINVAL says that the filesystem does not sync folders, as is usual for those shared with a virtual machine.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        synced => synced,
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

fn write_while_syncing(store: &Store, file: &File, mut progress: impl FnMut(Progress)) -> Result<Totals> {
    thread::scope(|scope| {
        let (request_sync, requests) = mpsc::sync_channel(1);
        // Without this thread no request is taken, and the caller's last sync does all the work.
        let syncer = thread::Builder::new()
            .name("zstore-sync".into())
            .spawn_scoped(scope, move || requests.iter().try_for_each(|()| file.sync_data()));
        let mut requested_at = 0;
        let totals = save_to(store, file, move |report| {
            if report.done.bytes - requested_at >= SYNC_STEP && request_sync.try_send(()).is_ok() {
                requested_at = report.done.bytes;
            }
            progress(report);
        });
        // The system reports a failed write-back only once, so a later sync could hide it.
        join_all(syncer.into_iter().collect()).into_iter().collect::<io::Result<()>>()?;
        totals
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_cannot_be_synced_is_no_error_but_a_missing_one_is() {
        let refusal = File::open("/proc").unwrap().sync_all().unwrap_err();
        assert_eq!(refusal.kind(), io::ErrorKind::InvalidInput);
        sync_folder(Path::new("/proc")).unwrap();
        assert_eq!(sync_folder(Path::new("/proc/missing")).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
