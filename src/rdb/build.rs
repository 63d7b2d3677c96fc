//! The threads that put sets into a new store while the caller reads on.

use std::hash::BuildHasher;
use std::io;
use std::ops::ControlFlow;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{Builder, Scope, ScopedJoinHandle};

use super::records::SetRecord;
use super::{Error, Result, join_all, set, worker_count};
use crate::Store;

/// Sets are handed over together until they span this much of the file, so that
/// small ones do not cost a wake-up each.
const BATCH_SPAN: u64 = 256 << 10;
const QUEUED_BATCHES: usize = 2;

pub struct Builders<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    store: &'env Store,
    batch: Vec<SetRecord>,
    /// Equal keys go to the same thread, which therefore notices a repeat.
    router: foldhash::fast::RandomState,
    /// Both stay empty for a file of less than one batch.
    queues: Vec<SyncSender<Vec<SetRecord>>>,
    threads: Vec<ScopedJoinHandle<'scope, Result<()>>>,
}

impl<'scope, 'env> Builders<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, store: &'env Store) -> Self {
        Self { scope, store, batch: Vec::new(), router: Default::default(), queues: Vec::new(), threads: Vec::new() }
    }

    /// Queues a set that ends at offset `end`. Breaks once a thread has failed,
    /// for a reason that `finish` gives.
    pub fn add(&mut self, record: SetRecord, end: u64) -> Result<ControlFlow<()>> {
        self.batch.push(record);
        if end - self.batch[0].offset < BATCH_SPAN {
            return Ok(ControlFlow::Continue(()));
        }
        if self.threads.is_empty() {
            (0..worker_count()).try_for_each(|_| self.start_thread())?;
        }
        Ok(self.hand_over())
    }

    /// Waits until every set is in the store.
    pub fn finish(mut self) -> Result<()> {
        if self.threads.is_empty() {
            return build(self.store, self.batch);
        }
        _ = self.hand_over();
        drop(self.queues);
        join_all(self.threads).into_iter().collect()
    }

    fn start_thread(&mut self) -> io::Result<()> {
        let (queue, batches) = mpsc::sync_channel(QUEUED_BATCHES);
        let store = self.store;
        let build_all = move || build(store, batches.into_iter().flatten());
        self.threads.push(Builder::new().name("zstore-load".into()).spawn_scoped(self.scope, build_all)?);
        self.queues.push(queue);
        Ok(())
    }

    fn hand_over(&mut self) -> ControlFlow<()> {
        let mut shares: Vec<_> = self.queues.iter().map(|_| Vec::new()).collect();
        for record in self.batch.drain(..) {
            shares[self.router.hash_one(&*record.key) as usize % self.queues.len()].push(record);
        }
        // An empty share would take up a place in the queue of a thread that is busy.
        let mut due = self.queues.iter().zip(shares).filter(|(_, share)| !share.is_empty());
        if due.all(|(queue, share)| queue.send(share).is_ok()) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }
}

fn build(store: &Store, records: impl IntoIterator<Item = SetRecord>) -> Result<()> {
    for record in records {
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
