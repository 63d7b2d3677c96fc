//! The threads that put sets into a new store while the caller reads on.

use std::hash::BuildHasher;
use std::mem;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{Builder, Scope, ScopedJoinHandle};

use super::records::SetRecord;
use super::{Error, Result, join_all, set, worker_count};
use crate::Store;

/// Sets are handed over together until they span this much of the file, so that
/// small ones do not cost a wake-up each.
const BATCH_SPAN: u64 = 256 << 10;
const QUEUED_BATCHES: usize = 2;

pub struct Builders<'scope> {
    lanes: Vec<Lane<'scope>>,
    /// Equal keys go to the same thread, which therefore notices a repeat.
    router: foldhash::fast::RandomState,
    batch_start: u64,
}

struct Lane<'scope> {
    batch: Vec<SetRecord>,
    queue: SyncSender<Vec<SetRecord>>,
    thread: ScopedJoinHandle<'scope, Result<()>>,
}

impl<'scope> Builders<'scope> {
    pub fn start(scope: &'scope Scope<'scope, '_>, store: &'scope Store) -> Result<Self> {
        let start_lane = |_| {
            let (queue, batches) = mpsc::sync_channel(QUEUED_BATCHES);
            let thread =
                Builder::new().name("zstore-load".into()).spawn_scoped(scope, move || build(store, batches))?;
            Ok(Lane { batch: Vec::new(), queue, thread })
        };
        Ok(Self {
            lanes: (0..worker_count()).map(start_lane).collect::<Result<_>>()?,
            router: Default::default(),
            batch_start: 0,
        })
    }

    /// Queues a set that ends at offset `end`. Returns false once a thread has
    /// failed, for a reason that `finish` gives.
    pub fn add(&mut self, record: SetRecord, end: u64) -> bool {
        let lane = self.router.hash_one(&*record.key) as usize % self.lanes.len();
        self.lanes[lane].batch.push(record);
        if end - self.batch_start < BATCH_SPAN {
            return true;
        }
        self.batch_start = end;
        self.hand_over()
    }

    /// Closes the queues and waits until every set is in the store.
    pub fn finish(mut self) -> Result<()> {
        self.hand_over();
        let threads: Vec<_> = self.lanes.into_iter().map(|lane| lane.thread).collect();
        join_all(threads).into_iter().collect()
    }

    fn hand_over(&mut self) -> bool {
        let mut waiting = self.lanes.iter_mut().filter(|lane| !lane.batch.is_empty());
        waiting.all(|lane| lane.queue.send(mem::take(&mut lane.batch)).is_ok())
    }
}

fn build(store: &Store, batches: Receiver<Vec<SetRecord>>) -> Result<()> {
    for record in batches.into_iter().flatten() {
        let offset = record.offset;
        if store.exists(&record.key) {
            return Err(Error::damaged(offset, "the same key is stored twice"));
        }
        let distinct = store
            .zload(&record.key, &record.members, record.deadline)
            .map_err(|source| Error::Store { offset, source })?;
        if distinct != record.members.len() {
            return Err(Error::damaged(offset, set::REPEATED_MEMBER));
        }
    }
    Ok(())
}
