//! The threads that build the sets of a new store while the caller reads on.

use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{Builder, Scope, ScopedJoinHandle};

use super::records::SetRecord;
use super::{Error, Result, join_all, set, worker_count};
use crate::Store;
use crate::keyspace::LoadedKey;
use crate::sync::Mutex;

/// Sets are handed over together until they span this much of the file, so that
/// small ones do not cost a wake-up each.
const BATCH_SPAN: u64 = 256 << 10;
const QUEUED_BATCHES: usize = 2;

/// A batch of finished sets, and where each starts in the file.
type Built = (Vec<LoadedKey>, Vec<u64>);

pub struct Builders<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    store: &'env Store,
    batch: Vec<SetRecord>,
    /// Both stay empty for a file of less than one batch.
    queue: Option<SyncSender<Vec<SetRecord>>>,
    threads: Vec<ScopedJoinHandle<'scope, Result<Vec<Built>>>>,
    /// What the calling thread has built, for want of others.
    built: Vec<Built>,
}

impl<'scope, 'env> Builders<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, store: &'env Store) -> Self {
        Self { scope, store, batch: Vec::new(), queue: None, threads: Vec::new(), built: Vec::new() }
    }

    /// Queues a set that ends at offset `end`. Breaks once every thread has failed,
    /// for a reason that `finish` gives.
    pub fn add(&mut self, record: SetRecord, end: u64) -> Result<ControlFlow<()>> {
        self.batch.push(record);
        if end - self.batch[0].offset < BATCH_SPAN {
            return Ok(ControlFlow::Continue(()));
        }
        let batch = mem::take(&mut self.batch);
        let queue = self.queue.take().unwrap_or_else(|| self.start_threads());
        let queue = self.queue.insert(queue);
        if self.threads.is_empty() {
            self.built.push(build(self.store, batch)?);
        } else if queue.send(batch).is_err() {
            return Ok(ControlFlow::Break(()));
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Waits until every set is built, and puts them all in the store.
    pub fn finish(mut self) -> Result<()> {
        drop(self.queue);
        let last = build(self.store, self.batch);
        for batches in join_all(self.threads) {
            self.built.extend(batches?);
        }
        // The batches stay apart, so that each is freed as soon as its sets have moved on.
        let (loaded, offsets): (Vec<_>, Vec<_>) = self.built.into_iter().chain([last?]).unzip();
        let filled = self.store.fill(loaded.into_iter().flatten(), offsets.iter().map(Vec::len).sum());
        filled.map_err(|index| Error::damaged(offsets.concat()[index], "the same key is stored twice"))
    }

    /// Starts as many as the system allows, which may be none.
    fn start_threads(&mut self) -> SyncSender<Vec<SetRecord>> {
        let (queue, batches) = mpsc::sync_channel(QUEUED_BATCHES);
        let batches = Arc::new(Mutex::new(batches));
        for _ in 0..worker_count() {
            let (store, batches) = (self.store, Arc::clone(&batches));
            let next_batch = move || batches.lock().recv().ok();
            let build_all = move || std::iter::from_fn(next_batch).map(|batch| build(store, batch)).collect();
            self.threads.extend(Builder::new().name("zstore-load".into()).spawn_scoped(self.scope, build_all));
        }
        queue
    }
}

fn build(store: &Store, batch: Vec<SetRecord>) -> Result<Built> {
    let mut loaded = Vec::with_capacity(batch.len());
    let offsets = batch.iter().map(|record| record.offset).collect();
    for SetRecord { offset, key, members, deadline } in batch {
        let item = store.load_key(&key, &members, deadline).map_err(|source| Error::Store { offset, source })?;
        if item.content.len() != members.len() {
            return Err(Error::damaged(offset, set::REPEATED_MEMBER));
        }
        loaded.push(item);
    }
    Ok((loaded, offsets))
}
