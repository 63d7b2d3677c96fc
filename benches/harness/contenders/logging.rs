//! Contenders whose writes survive the death of the process. They serve the cases that only ZADD.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use tempfile::TempDir;
use zstore::Store;

use super::locked::{Locked, OrderIndex};
use super::peer::Form;
use super::{Contender, ScanPlan};
use crate::digest::Digest;

/// Under `target`, because /tmp is often memory, where a sync is free.
pub fn folder_on_disk() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("the build's folder can be written")
}

/// Sorted sets and their log, which is dropped after them.
pub struct Logging<S, L> {
    sets: S,
    log: L,
}

pub type Durable = Logging<Store, TempDir>;
pub type Appending<M, O> = Logging<Locked<M, O>, File>;

impl Durable {
    pub fn open() -> Self {
        let log = folder_on_disk();
        Self { sets: Store::open(&log).expect("an empty folder opens"), log }
    }
}

impl<M, O> Appending<M, O> {
    pub fn create() -> Self {
        let log = tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR")).expect("the build's folder can be written");
        Self { sets: Locked::default(), log }
    }
}

trait LoggedZadd {
    fn logged_zadd(&self, key: &[u8], member: &[u8], score: f64);

    fn is_saving(&self) -> bool {
        false
    }
}

impl LoggedZadd for Durable {
    fn logged_zadd(&self, key: &[u8], member: &[u8], score: f64) {
        Contender::zadd(&self.sets, key, member, score);
    }

    fn is_saving(&self) -> bool {
        self.sets.log_status().is_some_and(|status| status.saves.is_running)
    }
}

/// The least that a log can do: no checksum, no sync and no trimming.
impl<M: Form, O: OrderIndex<M>> LoggedZadd for Appending<M, O> {
    fn logged_zadd(&self, key: &[u8], member: &[u8], score: f64) {
        let lens = [key.len() as u32, member.len() as u32].map(u32::to_le_bytes);
        let record = [lens.as_flattened(), &score.to_le_bytes(), key, member].concat();
        self.sets.zadd_and_then(key, member, score, || (&self.log).write_all(&record).expect("the disk has room"));
    }
}

impl<S: Contender, L: Sync> Contender for Logging<S, L>
where
    Self: LoggedZadd,
{
    fn zadd(&self, key: &[u8], member: &[u8], score: f64) {
        self.logged_zadd(key, member, score);
    }

    fn zincr(&self, _: &[u8], _: &[u8], _: f64) -> f64 {
        unreachable!("logs only ZADD")
    }

    fn zrem(&self, _: &[u8], _: &[u8]) -> bool {
        unreachable!("logs only ZADD")
    }

    fn pop_min(&self, _: &[u8], _: &mut Digest) {
        unreachable!("logs only ZADD")
    }

    fn remove_range(&self, _: &[u8], _: Range<f64>) -> usize {
        unreachable!("logs only ZADD")
    }

    fn zscore(&self, key: &[u8], member: &[u8]) -> Option<f64> {
        self.sets.zscore(key, member)
    }

    fn top(&self, key: &[u8], count: usize, digest: &mut Digest) {
        self.sets.top(key, count, digest);
    }

    fn scan(&self, key: &[u8], plan: &ScanPlan, visit: impl FnMut(&[u8], f64) -> bool) {
        self.sets.scan(key, plan, visit);
    }

    fn settle(&self, key: &[u8]) {
        self.sets.settle(key);
        // A save that this turn has caused must not be charged to the next contender.
        while self.is_saving() {
            thread::sleep(Duration::from_micros(200));
        }
    }

    fn has_background_threads(&self) -> bool {
        self.sets.has_background_threads()
    }
}
