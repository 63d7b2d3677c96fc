//! The threads that build the sets of a new store while the caller reads on.

use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{Builder, Scope, ScopedJoinHandle};

use super::records::SetRecord;
use super::set::{self, Stored};
use super::{Error, Result, join_all, worker_count};
use crate::Store;
use crate::engine::{FillError, LoadedKey};
use crate::sync::Mutex;

/// Sets are handed over together until they span this much of the file, so that
/// small ones do not cost a wake-up each.
const BATCH_SPAN: u64 = 256 << 10;
const QUEUED_BATCHES: usize = 2;

/// Finished sets, and where each starts in the file. A thread has one pair of lists, because the
/// allocator gives a few large ones back to the system, and keeps many small ones.
type Built = (Vec<LoadedKey>, Vec<u64>);

/// All the sets of a file, which are in no store yet.
pub struct Sets(Vec<Built>);

impl Sets {
    /// Hands `fill` the keys and their number.
    pub fn place(
        self,
        fill: impl FnOnce(&mut dyn Iterator<Item = LoadedKey>, usize) -> std::result::Result<(), FillError>,
    ) -> Result<()> {
        let (loaded, offsets): (Vec<_>, Vec<_>) = self.0.into_iter().unzip();
        let len = offsets.iter().map(Vec::len).sum();
        fill(&mut loaded.into_iter().flat_map(drain_shrinking), len).map_err(|error| match error {
            FillError::Repeated(index) => Error::damaged(offsets.concat()[index], "the same key is stored twice"),
            FillError::Io(error) => error.into(),
        })
    }
}

pub struct Builders<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    store: &'env Store,
    batch: Vec<SetRecord>,
    /// Both stay empty for a file of less than one batch.
    queue: Option<SyncSender<Vec<SetRecord>>>,
    threads: Vec<ScopedJoinHandle<'scope, Result<Built>>>,
    /// What the calling thread has built, for want of others.
    built: Built,
}

impl<'scope, 'env> Builders<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, store: &'env Store) -> Self {
        Self { scope, store, batch: Vec::new(), queue: None, threads: Vec::new(), built: Built::default() }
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
            self.built = build(self.store, batch, mem::take(&mut self.built))?;
        } else if queue.send(batch).is_err() {
            return Ok(ControlFlow::Break(()));
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Waits until every set is built.
    pub fn finish(self) -> Result<Sets> {
        drop(self.queue);
        let last = build(self.store, self.batch, self.built);
        join_all(self.threads).into_iter().chain([last]).collect::<Result<_>>().map(Sets)
    }

    /// Starts as many as the system allows, which may be none.
    fn start_threads(&mut self) -> SyncSender<Vec<SetRecord>> {
        let (queue, batches) = mpsc::sync_channel(QUEUED_BATCHES);
        let batches = Arc::new(Mutex::new(batches));
        for _ in 0..worker_count() {
            let (store, batches) = (self.store, Arc::clone(&batches));
            let records = std::iter::from_fn(move || batches.lock().recv().ok()).flatten();
            let build_all = move || build(store, records, Built::default());
            self.threads.extend(Builder::new().name("zstore-load".into()).spawn_scoped(self.scope, build_all));
        }
        queue
    }
}

/// Adds the sets of `records` to those that are `built`.
fn build(store: &Store, records: impl IntoIterator<Item = SetRecord>, mut built: Built) -> Result<Built> {
    for SetRecord { offset, key, members, deadline } in records {
        let item = match members {
            Stored::Small(members) => {
                let item = store.load_key(&key, &members, deadline);
                item.map(|item| Some(item).filter(|item| item.content.len() == members.len()))
            }
            Stored::Large(entries) => store.load_large_key(&key, entries, deadline),
        };
        let item = item.map_err(|source| Error::Store { offset, source })?;
        built.0.push(item.ok_or_else(|| Error::damaged(offset, set::REPEATED_MEMBER))?);
        built.1.push(offset);
    }
    Ok(built)
}

/// The items in order. Their room is given back as they go, while the store's own list of them grows.
fn drain_shrinking<T>(mut items: Vec<T>) -> impl Iterator<Item = T> {
    items.reverse();
    std::iter::from_fn(move || {
        if items.len() < items.capacity() / 4 * 3 {
            items.shrink_to_fit();
        }
        items.pop()
    })
}
