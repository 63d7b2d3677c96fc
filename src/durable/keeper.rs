//! A durable store's two threads. One syncs the log and makes its segments in advance, and the other saves.

use std::fs::{self, File};
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::recover::{Opened, Recovery};
use super::save::Saver;
use crate::engine::{Engine, Stats};
use crate::log::{Disk, Log, Offset, files};
use crate::sync::Ordering::SeqCst;
use crate::sync::{AtomicBool, Bell, Mutex, Waiter, thread};
use crate::tuning::{FILE_SEGMENT_BYTES, LEAST_LOG_BEFORE_SAVE, UNSYNCED_LIMIT};

const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// How soon it tries again to save.
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub struct Keeper {
    pub saver: Saver,
    pub recovery: Recovery,
    /// Futures, each with the offset that it waits for.
    requests: Mutex<Vec<(Offset, Weak<Waiter>)>>,
    save_is_due: Bell,
    stopping: Bell,
    is_stopping: AtomicBool,
}

impl Keeper {
    pub fn log(&self) -> &Log {
        self.saver.log()
    }

    pub fn disk(&self) -> &Disk {
        self.saver.disk()
    }

    pub fn request_sync(&self, until: Offset, waiter: &Arc<Waiter>) {
        self.requests.lock().push((until, Arc::downgrade(waiter)));
        self.disk().wake();
    }

    fn keep_syncing(&self) {
        const FOR_A_STALLED_WRITER: Duration = Duration::from_micros(200);
        let (log, disk) = (self.log(), self.disk());
        let mut next_sync = Instant::now() + SYNC_INTERVAL;
        while !self.is_stopping.load(SeqCst) {
            log.prepare();
            let (end, is_timed) = (log.end(), next_sync <= Instant::now());
            let is_large = end > disk.synced() + UNSYNCED_LIMIT as u64 / 4;
            if is_timed {
                next_sync = Instant::now() + SYNC_INTERVAL;
            }
            // A failure is kept by the disk, for those who ask.
            if is_timed || is_large || !self.requests.lock().is_empty() {
                let _ = log.sync_decided(end);
            }
            let is_awaited = self.answer_requests();
            if is_timed {
                let _ = disk.sync_control();
            }
            log.trim();
            if self.should_save() {
                self.save_is_due.ring();
            }
            if is_timed && self.is_idle() {
                // This takes a ring that is left over, so that the next write rings again.
                disk.written.wait(Some(Duration::ZERO));
                if self.is_idle() {
                    disk.written.wait(None);
                    next_sync = Instant::now() + SYNC_INTERVAL;
                }
                continue;
            }
            let rest =
                if is_awaited { FOR_A_STALLED_WRITER } else { next_sync.saturating_duration_since(Instant::now()) };
            disk.urgent.wait(Some(rest));
        }
    }

    fn is_idle(&self) -> bool {
        let is_synced = self.log().end() <= self.disk().synced() && self.requests.lock().is_empty();
        is_synced && !self.disk().is_failing() && !self.is_stopping.load(SeqCst)
    }

    /// Wakes the futures that have their answer, and tells whether any are left.
    fn answer_requests(&self) -> bool {
        let mut requests = self.requests.lock();
        let is_done = |(until, waiter): &mut (Offset, Weak<Waiter>)| {
            waiter.strong_count() == 0 || self.disk().outcome(*until).is_some()
        };
        let done: Vec<_> = requests.extract_if(.., is_done).collect();
        let is_awaited = !requests.is_empty();
        drop(requests);
        done.iter().filter_map(|(_, waiter)| waiter.upgrade()).for_each(|waiter| waiter.wake());
        is_awaited
    }

    fn should_save(&self) -> bool {
        let (log, disk) = (self.log(), self.disk());
        let logged = log.end().saturating_sub(disk.saved()) as usize;
        let memory = Stats::of(&self.saver.engine).bytes;
        if disk.is_broken() {
            return true;
        }
        if disk.is_failing() {
            // A save frees the log's room on a full disk. But it ends a segment, which removals would miss if it failed.
            let free = File::open(&disk.folder).ok().and_then(|folder| files::free_bytes(&folder));
            let fits = free.map_or_else(|| log.has_spare_segment(), |free| free > memory as u64);
            return fits && logged >= FILE_SEGMENT_BYTES;
        }
        // A save costs about as much as the data is large, so this keeps its share of the work constant.
        let history = logged + self.saver.saved_memory().saturating_sub(memory);
        history > LEAST_LOG_BEFORE_SAVE.max(2 * memory)
    }

    fn keep_saving(&self) {
        loop {
            self.save_is_due.wait(None);
            if self.is_stopping.load(SeqCst) {
                return;
            }
            if self.should_save() && (self.saver.save().is_err() || self.disk().is_failing()) {
                self.stopping.wait(Some(RETRY_DELAY));
            }
        }
    }

    /// Leaves just the save. If any step fails, the log is still there for the next start.
    fn close(&self) -> io::Result<()> {
        let (log, disk) = (self.log(), self.disk());
        let is_saved = log.end() <= disk.saved() && self.saver.path.exists();
        if !is_saved && let Err(error) = self.saver.save() {
            return log.sync().and(Err(error));
        }
        files::remove_segments(&disk.folder, |_| true)?;
        files::sync_folder(&disk.folder)?;
        fs::remove_file(files::control_path(&disk.folder))?;
        fs::remove_dir(&disk.folder)
    }
}

/// Dropping it stops the threads and closes the folder.
pub struct Running {
    pub keeper: Arc<Keeper>,
    threads: Vec<thread::JoinHandle<()>>,
    _lock: File,
}

impl Running {
    pub fn start(engine: Arc<Engine>, opened: Opened) -> io::Result<Self> {
        let keeper = Arc::new(Keeper {
            saver: Saver::new(engine, opened.save_path, opened.saved_memory),
            recovery: opened.recovery,
            requests: Mutex::default(),
            save_is_due: Bell::new(),
            stopping: Bell::new(),
            is_stopping: AtomicBool::new(false),
        });
        keeper.log().prepare();
        let mut running = Running { keeper, threads: Vec::new(), _lock: opened.lock };
        for (name, work) in [("zstore-log", Keeper::keep_syncing as fn(&Keeper)), ("zstore-save", Keeper::keep_saving)]
        {
            let keeper = Arc::clone(&running.keeper);
            running.threads.push(thread::Builder::new().name(name.into()).spawn(move || work(&keeper))?);
        }
        Ok(running)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let keeper = &self.keeper;
        keeper.is_stopping.store(true, SeqCst);
        keeper.disk().wake();
        keeper.save_is_due.ring();
        keeper.stopping.ring();
        // A waker that one of them runs may drop the last handle. A panic there has been reported already.
        let others = self.threads.drain(..).filter(|handle| handle.thread().id() != thread::current().id());
        others.for_each(|handle| _ = handle.join());
        // The janitor would go on expiring keys, into a log that is going away.
        keeper.saver.engine.clock.stop();
        let _ = keeper.close();
    }
}
