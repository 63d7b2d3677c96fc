//! The log's files, and what the system has to say about them.
#![allow(unsafe_code)]

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::frame::{Frame, HEADER_BYTES, Offset, Status, hash};

/// The folder inside a store's folder that holds the whole log.
pub const LOG_FOLDER: &str = "zstore-log";
const SEGMENT_SUFFIX: &str = ".segment";

pub fn control_path(log_folder: &Path) -> PathBuf {
    log_folder.join("control")
}

pub fn segment_path(log_folder: &Path, start: Offset) -> PathBuf {
    log_folder.join(format!("{start:016x}{SEGMENT_SUFFIX}"))
}

/// The start of each segment that has a file, in order.
pub fn segment_starts(log_folder: &Path) -> io::Result<Vec<Offset>> {
    let mut starts = Vec::new();
    for entry in fs::read_dir(log_folder)? {
        let name = entry?.file_name();
        let digits = name.to_str().and_then(|name| name.strip_suffix(SEGMENT_SUFFIX));
        starts.extend(digits.and_then(|digits| Offset::from_str_radix(digits, 16).ok()));
    }
    starts.sort_unstable();
    Ok(starts)
}

pub fn remove_segments(log_folder: &Path, is_unwanted: impl Fn(Offset) -> bool) -> io::Result<()> {
    let mut unwanted = segment_starts(log_folder)?.into_iter().filter(|&start| is_unwanted(start));
    unwanted.try_for_each(|start| fs::remove_file(segment_path(log_folder, start)))
}

/// Without the zeros at the end, which were never written to.
pub fn written_len(bytes: &[u8]) -> u64 {
    bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last as u64 + 1)
}

/// Gives back the unused rest of the segment that ends at `end`. Nothing reads or writes a segment past its last header.
pub fn shrink_segment(log_folder: &Path, end: Offset) -> io::Result<()> {
    let start = segment_starts(log_folder)?.into_iter().rfind(|&start| start < end).ok_or(io::ErrorKind::NotFound)?;
    let path = segment_path(log_folder, start);
    let bytes = fs::read(&path)?;
    let last = written_len(&bytes).saturating_sub(1) as usize / HEADER_BYTES * HEADER_BYTES;
    match Frame::parse(&bytes[last..], start + last as u64) {
        Some(frame) if frame.status == Status::End => open(&path)?.set_len((last + HEADER_BYTES) as u64),
        _ => Ok(()),
    }
}

/// Opens a file as it is, or creates one that is private to its owner.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true).truncate(false).open(path)
}

/// One thread at a time writes to each file.
pub fn write_at(mut file: &File, bytes: &[u8], at: u64) -> io::Result<()> {
    #[cfg(unix)]
    if cfg!(unix) {
        return std::os::unix::fs::FileExt::write_all_at(file, bytes, at);
    }
    file.seek(SeekFrom::Start(at))?;
    file.write_all(bytes)
}

/// Makes the files that were created, renamed or removed in a folder stay so.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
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

/// Gives a file `len` bytes, and tells whether that guarantees every later write to them.
///
/// It does only on filesystems that overwrite in place. Elsewhere a store to a mapping could meet a full disk.
#[cfg(target_os = "linux")]
pub fn preallocate(file: &File, len: usize) -> io::Result<bool> {
    use std::os::fd::AsRawFd;
    const EXT4_XFS_AND_TMPFS: [u32; 3] = [0xef53, 0x5846_5342, 0x0102_1994];
    // SAFETY: the descriptor is open.
    if unsafe { libc::fallocate(file.as_raw_fd(), 0, 0, len as libc::off_t) } != 0 {
        return match io::Error::last_os_error() {
            error if error.kind() == io::ErrorKind::Interrupted => preallocate(file, len),
            error if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Ok(false),
            error => Err(error),
        };
    }
    Ok(filesystem(file).is_some_and(|filesystem| EXT4_XFS_AND_TMPFS.contains(&(filesystem.f_type as u32))))
}

#[cfg(target_os = "linux")]
fn filesystem(file: &File) -> Option<libc::statfs> {
    use std::os::fd::AsRawFd;
    // SAFETY: the descriptor is open, and zeros are a valid `statfs`.
    unsafe {
        let mut filesystem: libc::statfs = std::mem::zeroed();
        (libc::fstatfs(file.as_raw_fd(), &raw mut filesystem) == 0).then_some(filesystem)
    }
}

/// The room on the filesystem that has `file`, where the system says.
#[cfg(target_os = "linux")]
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between targets")]
pub fn free_bytes(file: &File) -> Option<u64> {
    // A filesystem without a size reports no blocks at all.
    let filesystem = filesystem(file).filter(|filesystem| filesystem.f_blocks > 0)?;
    Some((filesystem.f_bavail as u64).saturating_mul(filesystem.f_frsize as u64))
}

#[cfg(not(target_os = "linux"))]
pub fn free_bytes(_: &File) -> Option<u64> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn preallocate(_: &File, _: usize) -> io::Result<bool> {
    Ok(false)
}

/// Differs from one start of the system to the next. Zero where the system does not say.
pub fn boot() -> u64 {
    fs::read("/proc/sys/kernel/random/boot_id").map_or(0, |id| hash(&id))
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
