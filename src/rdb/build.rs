//! The threads that build the sets of a new store while the caller reads on.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{Builder, Scope, ScopedJoinHandle};

use super::records::SetRecord;
use super::{Error, Result, join_all, set, worker_count};
use crate::Store;
use crate::keyspace::Seed;
use crate::sync::Mutex;

/// Sets are handed over together until they span this much of the file, so that
/// small ones do not cost a wake-up each.
const BATCH_SPAN: u64 = 256 << 10;
const QUEUED_BATCHES: usize = 2;

/// Finished sets, and where each starts in the file.
type Built = (Vec<Seed>, Vec<u64>);

pub struct Builders<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    store: &'env Store,
    batch: Vec<SetRecord>,
    /// Both stay empty for a file of less than one batch.
    queue: Option<SyncSender<Vec<SetRecord>>>,
    threads: Vec<ScopedJoinHandle<'scope, Result<Built>>>,
}

impl<'scope, 'env> Builders<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, store: &'env Store) -> Self {
        Self { scope, store, batch: Vec::new(), queue: None, threads: Vec::new() }
    }

    /// Queues a set that ends at offset `end`. Breaks once every thread has failed,
    /// for a reason that `finish` gives.
    pub fn add(&mut self, record: SetRecord, end: u64) -> Result<ControlFlow<()>> {
        self.batch.push(record);
        if end - self.batch[0].offset < BATCH_SPAN {
            return Ok(ControlFlow::Continue(()));
        }
        let queue = self.queue.take().map_or_else(|| self.start_threads(), Ok)?;
        let sent = self.queue.insert(queue).send(std::mem::take(&mut self.batch));
        Ok(if sent.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    }

    /// Waits until every set is built, and puts them all in the store.
    pub fn finish(self) -> Result<()> {
        drop(self.queue);
        let last = build(self.store, self.batch);
        let (seeds, offsets): (Vec<_>, Vec<_>) =
            join_all(self.threads).into_iter().chain([last]).collect::<Result<_>>()?;
        let offsets = offsets.concat();
        let planted = self.store.plant(seeds.into_iter().flatten(), offsets.len());
        planted.map_err(|index| Error::damaged(offsets[index], "the same key is stored twice"))
    }

    fn start_threads(&mut self) -> io::Result<SyncSender<Vec<SetRecord>>> {
        let (queue, batches) = mpsc::sync_channel(QUEUED_BATCHES);
        let batches = Arc::new(Mutex::new(batches));
        for _ in 0..worker_count() {
            let (store, batches) = (self.store, Arc::clone(&batches));
            let build_all = move || build(store, std::iter::from_fn(|| batches.lock().recv().ok()).flatten());
            self.threads.push(Builder::new().name("zstore-load".into()).spawn_scoped(self.scope, build_all)?);
        }
        Ok(queue)
    }
}

fn build(store: &Store, records: impl IntoIterator<Item = SetRecord>) -> Result<Built> {
    let build_one = |SetRecord { offset, key, members, deadline }| {
        let seed = store.seed(&key, &members, deadline).map_err(|source| Error::Store { offset, source })?;
        if seed.content.len() != members.len() {
            return Err(Error::damaged(offset, set::REPEATED_MEMBER));
        }
        Ok((seed, offset))
    };
    records.into_iter().map(build_one).collect()
}
