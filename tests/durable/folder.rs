//! A store's files, as `docs/log-format.md` describes them.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fs, io};

use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;
use zstore::{ManualClock, OpenError, Recovery, Store};

use crate::support::mirror::Mirror;
use crate::support::threads::eventually;

pub const SEGMENT_BYTES: usize = if cfg!(zstore_tiny) { 16 << 10 } else { 4 << 20 };
pub const LEAST_LOG_BEFORE_SAVE: usize = if cfg!(zstore_tiny) { 128 << 10 } else { 32 << 20 };

/// The indices of words of the control file.
pub const SYNCED_WORD: usize = 8;
const BOOT_WORD: usize = 9;

pub fn new_folder() -> TempDir {
    tempfile::tempdir().unwrap()
}

/// For the copies that are opened by the hundred, whose syncs prove nothing.
pub fn scratch_folder() -> TempDir {
    tempfile::tempdir_in("/dev/shm").unwrap_or_else(|_| new_folder())
}

/// Every file in and below `folder`, in order.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

fn try_copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() {
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir_all(to)?;
    // The control file comes before the segments, so that it claims no more than they have.
    let mut names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort_by_key(|name| name != "control");
    names.iter().try_for_each(|name| try_copy(&from.join(name), &to.join(name)))
}

/// What a kill would leave, provided that no save is running.
pub fn copy_of(folder: &Path) -> TempDir {
    let copy = scratch_folder();
    try_copy(folder, copy.path()).unwrap();
    copy
}

pub fn is_segment(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "segment")
}

pub fn set_control_word(folder: &Path, index: usize, word: u64) {
    let path = folder.join("zstore-log/control");
    let mut bytes = fs::read(&path).unwrap();
    bytes[8 * index..][..8].copy_from_slice(&word.to_le_bytes());
    let checksum = xxh3_64(&bytes[..80]);
    bytes[80..].copy_from_slice(&checksum.to_le_bytes());
    fs::write(path, bytes).unwrap();
}

/// Makes the log look as if the system had been started again since it was written.
pub fn reboot(folder: &Path) {
    set_control_word(folder, BOOT_WORD, 1);
}

pub fn content(store: &Store) -> Mirror {
    Mirror::of(store.snapshot_all())
}

/// Opens a folder at a time before every deadline, so that only the log can have removed a key.
pub fn recover(folder: &Path) -> Result<(Mirror, Recovery), OpenError> {
    let store = Store::builder().clock(ManualClock::new(UNIX_EPOCH)).open(folder)?;
    Ok((content(&store), store.log_status().unwrap().recovery))
}

/// What a restart would give after a kill now.
pub fn after_a_kill(folder: &Path) -> Mirror {
    recover(copy_of(folder).path()).unwrap().0
}

/// For a store that nobody is writing to, but that may be saving by itself.
#[track_caller]
pub fn assert_survives_a_kill(store: &Store, folder: &Path) {
    let (saves, mut copy) = (|| store.log_status().unwrap().saves, scratch_folder());
    eventually("a copy falls between two saves", || {
        let before = saves();
        copy = scratch_folder();
        let (is_copied, after) = (try_copy(folder, copy.path()).is_ok(), saves());
        is_copied && !after.is_running && before.last_duration == after.last_duration
    });
    assert!(recover(copy.path()).unwrap().0 == content(store), "a kill would lose something");
}

pub fn disk_use(folder: &Path) -> usize {
    // Files come and go meanwhile.
    let entries =
        [folder.into(), folder.join("zstore-log")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    entries.filter_map(|entry| entry.ok()?.metadata().ok().filter(|it| it.is_file())).map(|it| it.len() as usize).sum()
}
