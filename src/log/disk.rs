//! The side of a log that reaches the disk: files for its segments, syncing, and what to do when either fails.
//!
//! | State | Cause | Growth | Ends when |
//! |---|---|---|---|
//! | full | a segment could not be made in advance | refused | one can be made |
//! | broken | some record is not in a file, or a sync failed | refused | a save covers all such records |

use std::fs::File;
use std::io;
use std::path::PathBuf;

use super::chain::Chain;
use super::control::{Control, Save};
use super::files;
use super::frame::{HEADER_BYTES, Header, Offset, Status};
use super::segment::Segment;
use crate::reclaim::{self, Guard};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::statistic::{AtomicBool, AtomicU64};
use crate::sync::{Bell, Inbox, Mutex};
use crate::tuning::FILE_SEGMENT_BYTES;

// The atomics are SeqCst, so that whoever sees a record that is lost also sees that the log is broken.
pub struct Disk {
    pub folder: PathBuf,
    pub syncs_every_write: bool,
    /// Rung by the first write since the log's thread last looked.
    pub written: Bell,
    /// Rung when that thread has something to do before its next sync.
    pub urgent: Bell,
    is_full: AtomicBool,
    /// Records before this may be missing from the files.
    lost_until: AtomicU64,
    /// The cut of the last save.
    saved: AtomicU64,
    synced: AtomicU64,
    /// Failures that have not been moved into `last_error` yet, for which no writer may wait.
    errors: Inbox<io::Error>,
    last_error: Mutex<Option<io::Error>>,
    /// Held for the length of a sync, so that those who queue here share the next one.
    control: Mutex<(Control, File)>,
    copier: Mutex<Copier>,
}

/// How far the segments that are not mapped have been copied to their files.
struct Copier {
    copied: Offset,
    /// Records that were tentative when they were copied.
    undecided: Vec<Offset>,
}

impl Disk {
    /// Starts a log at `control.synced`, in a folder whose earlier segments are synced.
    pub fn start(folder: PathBuf, control: Control, syncs_every_write: bool) -> io::Result<Self> {
        let file = files::open(&files::control_path(&folder))?;
        files::write_at(&file, &control.to_bytes(), 0)?;
        file.sync_all()?;
        files::sync_folder(&folder)?;
        Ok(Disk {
            folder,
            syncs_every_write,
            written: Bell::new(),
            urgent: Bell::new(),
            is_full: false.into(),
            lost_until: 0.into(),
            saved: control.save.cut.offset.into(),
            synced: control.synced.into(),
            errors: Inbox::new(),
            last_error: Mutex::new(None),
            control: Mutex::new((control, file)),
            copier: Mutex::new(Copier { copied: control.synced, undecided: Vec::new() }),
        })
    }

    pub fn synced(&self) -> Offset {
        self.synced.load(SeqCst)
    }

    pub fn saved(&self) -> Offset {
        self.saved.load(SeqCst)
    }

    #[inline]
    pub fn is_broken(&self) -> bool {
        self.lost_until.load(SeqCst) > self.saved()
    }

    #[inline]
    pub fn is_failing(&self) -> bool {
        self.is_full.load(Relaxed) || self.is_broken()
    }

    /// The latest failure, even if it is over.
    pub fn last_error(&self) -> Option<io::Error> {
        let mut last = self.last_error.lock();
        *last = self.errors.take_all().into_iter().next().or(last.take());
        last.as_ref().map(|error| io::Error::new(error.kind(), format!("the log cannot be written: {error}")))
    }

    fn note(&self, error: io::Error) {
        if self.errors.is_empty() {
            self.errors.push(error);
        }
    }

    /// Notes that records before `until`, which is the end of a segment, may be lost.
    fn lose(&self, until: Offset, error: io::Error) {
        self.note(error);
        self.lost_until.fetch_max(until, SeqCst);
        self.wake();
    }

    pub fn wake(&self) {
        self.written.ring();
        self.urgent.ring();
    }

    /// Threads that race to make one segment all open the same file, and change nothing in it.
    fn try_segment(&self, start: Offset) -> io::Result<Segment> {
        const FOR_A_SMALL_SAVE: usize = FILE_SEGMENT_BYTES / 2;
        let file = files::open(&files::segment_path(&self.folder, start))?;
        // Only a save frees the log's room, so leave it some. Even an allocation that fails may keep what it got.
        let is_short =
            files::free_bytes(&file).is_some_and(|free| free < (FILE_SEGMENT_BYTES + FOR_A_SMALL_SAVE) as u64);
        if is_short && file.metadata()?.len() < FILE_SEGMENT_BYTES as u64 {
            return Err(io::Error::new(io::ErrorKind::StorageFull, "no space left on device"));
        }
        if files::preallocate(&file, FILE_SEGMENT_BYTES)? {
            return Segment::mapped(start, file);
        }
        Ok(Segment::on_heap(start, FILE_SEGMENT_BYTES, Some(file)))
    }

    /// A segment that is needed now. Without a file, the log goes on in memory and is broken.
    pub fn segment(&self, start: Offset) -> Segment {
        self.try_segment(start).unwrap_or_else(|error| {
            self.lose(start + FILE_SEGMENT_BYTES as u64, error);
            Segment::on_heap(start, FILE_SEGMENT_BYTES, None)
        })
    }

    /// Makes `count` segments in advance. They are the room that is left for removals once the disk is full.
    pub fn prepare(&self, chain: &Chain, count: usize, guard: &Guard) -> bool {
        let extend = |last: &Segment| self.try_segment(last.end).map_err(|error| self.note(error)).ok();
        let last = (0..count).try_fold(chain.tail(guard), |last, _| {
            chain.after(last, guard).or_else(|| Some(chain.extend(last, extend(last)?, guard)))
        });
        self.is_full.store(last.is_none(), Relaxed);
        last.is_some()
    }

    /// Brings the files of segments that are not mapped up to date, for all records before `until`.
    pub fn copy_to_files(&self, chain: &Chain, until: Offset, guard: &Guard) {
        let (copier, mut bytes) = (&mut *self.copier.lock(), Vec::new());
        let write = |segment: &Segment, bytes: &[u8], offset: Offset| {
            let written = segment.file.as_ref().map(|file| files::write_at(file, bytes, offset - segment.start));
            written.transpose().err().into_iter().for_each(|error| self.lose(segment.end, error));
        };
        copier.undecided.retain(|&offset| {
            let Some(segment) = chain.segment_at(offset, guard) else { return false };
            bytes.clear();
            let is_tentative = segment.copy_record(offset, &mut bytes).is(Status::Tentative);
            if !is_tentative {
                // The header comes last, so that a process that dies between the two leaves a tentative record.
                write(segment, &bytes[HEADER_BYTES..], offset + HEADER_BYTES as u64);
                write(segment, &bytes[..HEADER_BYTES], offset);
            }
            is_tentative
        });
        while copier.copied < until {
            let from = copier.copied.max(chain.oldest(guard).start);
            let Some(segment) = chain.segment_at(from, guard) else { return };
            bytes.clear();
            copier.copied = if segment.is_mapped() { segment.end } else { from };
            while copier.copied < until.min(segment.end) {
                let header = segment.copy_record(copier.copied, &mut bytes);
                debug_assert!(header != Header::UNCLAIMED);
                copier.undecided.extend(header.is(Status::Tentative).then_some(copier.copied));
                copier.copied += header.span() as u64;
            }
            if !bytes.is_empty() {
                write(segment, &bytes, from);
            }
        }
    }

    /// Syncs all that is `decided`, unless somebody else has synced up to `wanted` meanwhile.
    pub fn sync(&self, chain: &Chain, wanted: Offset, decided: impl FnOnce() -> Offset) -> io::Result<()> {
        let (control, file) = &mut *self.control.lock();
        if control.synced < wanted {
            let decided = decided();
            if !self.is_broken()
                && let Err(error) = self.sync_until(chain, decided, control, file)
            {
                // The system may have dropped the pages, and would report a second sync as a success.
                let guard = reclaim::pin();
                let last = chain.segment_at(chain.end(&guard), &guard).map(|segment| segment.end);
                self.lose(last.unwrap_or_else(|| chain.end(&guard)), error);
            }
        }
        self.outcome(wanted).unwrap_or(Ok(()))
    }

    /// Whether all before `offset` is on disk, or cannot get there. `None` if that is still open.
    pub fn outcome(&self, offset: Offset) -> Option<io::Result<()>> {
        // A save that heals the log moves `synced` first.
        let is_broken = self.is_broken();
        match self.synced() >= offset {
            true => Some(Ok(())),
            false => is_broken.then(|| Err(self.last_error().expect("a broken log has had an error"))),
        }
    }

    fn sync_until(&self, chain: &Chain, until: Offset, control: &mut Control, file: &File) -> io::Result<()> {
        let (mut offset, mut has_new_files) = (control.synced, false);
        while offset < until {
            let (start, end, file) = {
                let guard = reclaim::pin();
                let segment = chain.segment_at(offset, &guard).ok_or(io::ErrorKind::NotFound)?;
                (segment.start, segment.end, segment.file.as_ref().ok_or(io::ErrorKind::StorageFull)?.try_clone()?)
            };
            file.sync_data()?;
            (offset, has_new_files) = (end, has_new_files || start == offset);
        }
        if has_new_files {
            files::sync_folder(&self.folder)?;
        }
        // This need not reach the disk at once: an older value only claims less.
        files::write_at(file, &Control { synced: until, ..*control }.to_bytes(), 0)?;
        control.synced = until;
        self.synced.store(until, SeqCst);
        Ok(())
    }

    pub fn sync_control(&self) -> io::Result<()> {
        let file = self.control.lock().1.try_clone()?;
        file.sync_data()
    }

    /// Changes the control file, and syncs it.
    fn update(&self, change: impl FnOnce(&mut Control)) -> io::Result<()> {
        let (control, file) = &mut *self.control.lock();
        change(control);
        // Under the lock, so that the log does not heal in the middle of a sync that has found it broken.
        self.synced.store(control.synced, SeqCst);
        self.saved.store(control.save.cut.offset, SeqCst);
        files::write_at(file, &control.to_bytes(), 0)?;
        file.sync_data()
    }

    /// Names a save that is about to be renamed into place. A crash may leave either file.
    pub fn announce(&self, save: Save) -> io::Result<()> {
        self.update(|control| control.next_save = save)
    }

    /// Moves the log's beginning to the save that was announced, whose rename is on disk.
    pub fn adopt(&self) -> io::Result<()> {
        self.update(|control| {
            (control.save, control.synced) = (control.next_save, control.synced.max(control.next_save.cut.offset));
        })?;
        files::remove_segments(&self.folder, |start| start < self.saved())
    }
}
