//! The large form, and how its order tree follows its chain of commits.
//!
//! The table is always current. The tree trails behind under the *order lock*.
//! Writers apply the *backlog* between them in batches, and readers correct for the rest.
#![allow(unsafe_code)]

use std::{mem, ptr};

use crossbeam_utils::CachePadded;
use triomphe::{Arc, ArcBorrow};

use super::commit::{Changes, Owner};
use super::meta::{Meta, Size, footprint};
use crate::clock::Millis;
use crate::order::Tree;
use crate::reclaim::{self, Block, Garbage, Guard};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::{self, AtomicU64, Mutex, ReadMostlyLock, ReadMostlyReadGuard, ReadMostlyWriteGuard, statistic};
use crate::table::{Patch, Table};
use crate::tuning::{
    BACKLOG_LIMIT, BACKLOG_LIMIT_WITH_READERS, CATCH_UP_STEP, ORDER_BATCH, ORDER_PATIENCE, READ_BACKLOG, WEIGHT_BYTES,
};

const KEEP_NONE: u64 = u64::MAX;

pub type Commit = super::commit::Commit<Indexed>;

/// The backlog of all sets of a store, to within a batch for each.
#[derive(Clone, Default)]
pub struct BacklogGauge(Arc<CachePadded<statistic::AtomicU64>>);

impl BacklogGauge {
    pub fn bytes(&self) -> usize {
        (self.0.load(Relaxed) as i64).max(0) as usize * ORDER_BATCH * WEIGHT_BYTES
    }

    fn remove(&self, from_number: u64, to_number: u64) {
        let batches = to_number / ORDER_BATCH as u64 - from_number / ORDER_BATCH as u64;
        if batches > 0 {
            self.0.fetch_sub(batches, Relaxed);
        }
    }
}

/// Told of the changes of each write to a set before it takes effect, and of some that never do. It runs while pinned.
pub trait Observer: std::any::Any + Send + Sync {
    fn observe(&self, changes: &[crate::order::Change]);
}

pub struct Indexed {
    table: Table,
    moved_at: AtomicU64,
    /// The number of a commit whose order is to be kept. Relaxed: the commit that follows it publishes this.
    keep: AtomicU64,
    /// Unique within the process.
    pub id: usize,
    pub observer: std::sync::OnceLock<Box<dyn Observer>>,
    /// Whether the janitor is due to look at the backlog. SeqCst, like the head: it sees a commit or is asked again.
    is_reported: statistic::AtomicBool,
    gauge: BacklogGauge,
    /// The number of `Order::applied`, for those who do not hold the lock. Relaxed: the lock publishes the tree.
    applied: CachePadded<AtomicU64>,
    /// The value of `applied` at which a writer last waited in vain.
    stuck_at: statistic::AtomicU64,
    /// Up to this commit number, the set counts as being read in order.
    is_read_until: statistic::AtomicU64,
    order: ReadMostlyLock<Order>,
    /// Those who find the tree too far behind queue here. The first does the work, and the rest find it done.
    catching_up: Mutex<()>,
}

// SAFETY: the commits that it points to are shared through their atomics and the order lock.
unsafe impl Send for Indexed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Indexed {}

impl Owner for Indexed {
    #[inline]
    fn table(&self) -> &Table {
        &self.table
    }

    #[inline]
    fn moved_at(&self) -> &AtomicU64 {
        &self.moved_at
    }
}

pub(super) struct Order {
    pub tree: Tree,
    /// The commit that the tree reflects, and the oldest one not yet retired.
    applied: *mut Commit,
    /// The tree as of an earlier commit, and that commit's number.
    kept: Option<(u64, Tree)>,
}

impl Order {
    #[inline]
    pub fn applied(&self) -> &Commit {
        // SAFETY: only a holder of the write lock moves `applied` on and retires it.
        unsafe { &*self.applied }
    }
}

/// How far behind a reader lets the tree be.
#[derive(Clone, Copy)]
pub enum Backlog {
    Short = READ_BACKLOG as isize,
    None = 0,
}

/// An indexed set that no key has yet.
pub struct OwnedSet {
    set: Arc<Indexed>,
    head: *mut Commit,
}

// SAFETY: nothing else points to the set, which owns the head.
unsafe impl Send for OwnedSet {}

impl OwnedSet {
    pub fn new(meta: Meta, table: Table, tree: Tree, gauge: &BacklogGauge) -> Self {
        static NEXT_ID: statistic::AtomicUsize = statistic::AtomicUsize::new(0);
        let member_bytes: usize = tree.iter(0..tree.len()).map(|(member, _)| footprint(member.len())).sum();
        let size = Size { members: tree.len(), bytes: 2 * size_of::<Indexed>() + member_bytes };
        let set = Arc::new(Indexed {
            table,
            moved_at: AtomicU64::new(0),
            keep: AtomicU64::new(KEEP_NONE),
            id: NEXT_ID.fetch_add(1, Relaxed),
            observer: Default::default(),
            is_reported: false.into(),
            gauge: gauge.clone(),
            applied: CachePadded::new(AtomicU64::new(0)),
            stuck_at: u64::MAX.into(),
            is_read_until: 0.into(),
            order: ReadMostlyLock::new(Order { tree, applied: ptr::null_mut(), kept: None }),
            catching_up: Mutex::new(()),
        });
        let head = Block::new(Commit::first(Arc::as_ptr(&set), meta, size)).into_raw();
        set.order.write().applied = head;
        OwnedSet { set, head }
    }

    pub fn head(&self) -> &Commit {
        // SAFETY: a head is not retired, and the set has no other writer.
        unsafe { &*self.head }
    }

    pub(super) fn head_ptr(&self) -> *mut Commit {
        self.head
    }

    /// The set after `changes`, which it takes, and which lead to `tree` if that is known.
    pub(super) fn apply(mut self, meta: Meta, changes: &mut Changes, tree: Option<Tree>) -> Self {
        if changes.is_empty() {
            // SAFETY: nobody else has the set.
            unsafe { (*self.head).meta = meta };
            return self;
        }
        let (mut commit, patch) = self.head().append(meta, changes, None);
        tree.into_iter().for_each(|tree| commit.bring_tree(tree));
        let head = commit.into_raw();
        // SAFETY: the set has no other writer, so the commit takes effect by our saying so.
        unsafe { self.set.complete(head, &patch, &reclaim::pin()) };
        drop(patch);
        self.head = head;
        self
    }
}

impl Drop for Indexed {
    fn drop(&mut self) {
        sync::fence_for_count();
        let mut next = self.order.write().applied;
        let (first, mut last) = (self.applied.load(Relaxed), 0);
        while !next.is_null() {
            // SAFETY: the set owns the commits from `applied` on, and nobody can reach it any more.
            let commit = unsafe { Block::from_raw(next) };
            (next, last) = (commit.next_ptr(), commit.number);
        }
        self.gauge.remove(first, last);
    }
}

impl Commit {
    fn share_set(&self) -> Arc<Indexed> {
        // SAFETY: the pointer came from an `Arc`, and the key's reference lasts while the commit can be read.
        unsafe { ArcBorrow::from_ptr(self.set_ptr()) }.clone_arc()
    }

    #[cfg(zstore_loom)]
    pub fn backlog(&self) -> usize {
        self.set().backlog(self.number)
    }

    /// Whether its writer must tell the janitor of the set's backlog. One does after each [`Indexed::forget_report`].
    #[inline]
    pub fn must_report(&self) -> bool {
        let is_reported = &self.set().is_reported;
        self.moves_set || !is_reported.load(SeqCst) && !is_reported.swap(true, SeqCst)
    }
}

/// A share of the work of keeping a tree up. It keeps the set allocated, so that it can be done unpinned.
#[must_use]
pub struct Turn {
    set: Arc<Indexed>,
    bytes: usize,
    target: u64,
    /// The backlog that it may leave if the lock is free.
    leave: usize,
}

impl Turn {
    fn new(commit: &Commit, share: usize) -> Self {
        let set = commit.share_set();
        let leave = set.backlog(commit.number).saturating_sub(share).min(BACKLOG_LIMIT_WITH_READERS);
        Turn { set, bytes: commit.size().bytes, target: commit.number, leave }
    }

    /// The turn of the writer of `commit`, if it completes a batch.
    #[inline]
    pub fn after(commit: &Commit) -> Option<Self> {
        // Applying a multiple of what it added makes up for the turns that others missed.
        (commit.completed_batches() > 0).then(|| Turn::new(commit, 4 * commit.weight().max(ORDER_BATCH)))
    }

    /// The janitor's turn, which is the whole backlog. The next writer will report the set again.
    pub fn of_janitor(head: &Commit) -> Self {
        Turn::new(head, usize::MAX)
    }

    /// Waits for the order lock only if the backlog is over its limit, and then not for long.
    /// Tells whether the tree has reached the commit. Call it unpinned.
    #[inline(never)]
    pub fn take(self) -> bool {
        let Turn { set, bytes, target, leave } = self;
        while set.backlog(target) > leave && set.try_advance(target) {}
        let limit = if target < set.is_read_until.load(Relaxed) { BACKLOG_LIMIT_WITH_READERS } else { BACKLOG_LIMIT };
        if set.backlog(target) > limit {
            set.wait_and_advance(target, limit);
        }
        let is_reached = set.backlog(target) == 0;
        reclaim::release(set, bytes);
        is_reached
    }
}

/// A claim to a set's order as of one commit. A set keeps the order of only one commit at a time.
pub struct KeptOrder {
    set: Arc<Indexed>,
    number: u64,
    pub deadline: Millis,
}

impl KeptOrder {
    pub fn of(commit: &Commit) -> Self {
        KeptOrder { set: commit.share_set(), number: commit.number, deadline: commit.meta.deadline }
    }

    /// Makes whoever takes the tree past the commit keep a clone of it. The commit has no successor yet.
    pub fn ask_to_keep(&self) {
        self.set.keep.store(self.number, Relaxed);
    }

    pub fn source(&self) -> (usize, u64) {
        (self.set.id, self.number)
    }

    pub fn take(self) -> Option<Tree> {
        drop(self.set.catch_up(self.number, Backlog::None));
        let mut order = self.set.order.write();
        let _ = self.set.keep.compare_exchange(self.number, KEEP_NONE, Relaxed, Relaxed);
        let kept = order.kept.take_if(|(number, _)| *number == self.number).map(|(_, tree)| tree);
        kept.or_else(|| (order.applied().number == self.number).then(|| order.tree.clone()))
    }
}

// Each `target` is the number of a settled commit of this set.
impl Indexed {
    /// # Safety
    /// As for `Commit::complete`, and the commit is of this set.
    #[inline(always)]
    pub(super) unsafe fn complete(&self, commit: *mut Commit, patch: &Patch<'_>, guard: &Guard) {
        // SAFETY: the caller's promise.
        let batches = unsafe {
            Commit::complete(commit, patch, guard);
            (*commit).completed_batches()
        };
        if batches > 0 {
            self.gauge.0.fetch_add(batches, Relaxed);
        }
    }

    pub fn forget_report(&self) {
        self.is_reported.store(false, SeqCst);
    }

    #[inline]
    fn backlog(&self, target: u64) -> usize {
        target.saturating_sub(self.applied.load(Relaxed)) as usize
    }

    /// Takes one step towards `target`, unless the lock is taken.
    fn try_advance(&self, target: u64) -> bool {
        // The cache misses are most of the work, and readers need not wait for those.
        self.order.try_read().map(|order| self.prefetch(&order, target)).is_some()
            && self.order.try_write().map(|mut order| self.advance(&mut order, target)).is_some()
    }

    /// Gives up once the tree has stood still for a while, and does not wait again until it has moved.
    fn wait_and_advance(&self, target: u64, limit: usize) {
        while let applied = self.applied.load(Relaxed)
            && self.backlog(target) > limit
            && self.stuck_at.load(Relaxed) != applied
        {
            let has_advanced = self.catching_up.try_lock_for(ORDER_PATIENCE).is_some_and(|_turn| {
                self.backlog(target) <= limit
                    || self.order.try_write_for(ORDER_PATIENCE).map(|mut order| self.step(&mut order, target)).is_some()
            });
            if !has_advanced {
                self.stuck_at.store(applied, Relaxed);
            }
        }
    }

    fn prefetch(&self, order: &Order, target: u64) {
        let changes = self.backlog(target).min(CATCH_UP_STEP);
        if Tree::is_worth_prefetching(order.tree.len(), changes) {
            order.tree.prefetch(order.applied().later(None).flatten().take(changes));
        }
    }

    fn step(&self, order: &mut Order, target: u64) {
        self.prefetch(order, target);
        self.advance(order, target);
    }

    /// Locks the tree, at most `allowed` behind `head`. It may be ahead.
    #[inline]
    pub(super) fn read_order(&self, head: &Commit, allowed: Backlog) -> ReadMostlyReadGuard<'_, Order> {
        match self.backlog(head.number) {
            0 => {}
            backlog if backlog <= allowed as usize => {
                // Once writes stop, readers should not correct for the last few until the janitor comes.
                if sync::now_and_then() {
                    self.try_advance(head.number);
                }
            }
            _ => {
                const MEMORY_OF_A_READ: u64 = 1 << 20;
                if self.is_read_until.load(Relaxed) < head.number + MEMORY_OF_A_READ / 2 {
                    self.is_read_until.store(head.number + MEMORY_OF_A_READ, Relaxed);
                }
                return self.catch_up(head.number, allowed);
            }
        }
        self.order.read()
    }

    fn catch_up(&self, target: u64, allowed: Backlog) -> ReadMostlyReadGuard<'_, Order> {
        let turn = self.catching_up.lock();
        if self.backlog(target) <= allowed as usize {
            drop(turn);
            return self.order.read();
        }
        let mut order = self.order.write();
        loop {
            self.step(&mut order, target);
            if self.backlog(target) == 0 {
                return ReadMostlyWriteGuard::downgrade(order);
            }
            ReadMostlyWriteGuard::bump(&mut order);
        }
    }

    /// Takes one bounded step towards `target`.
    fn advance(&self, order: &mut Order, target: u64) {
        let guard = reclaim::pin();
        // SAFETY: commits from `applied` on are retired only below, under this pin.
        let mut end = unsafe { &*order.applied };
        let start = end.number;
        while end.number < target.min(start + CATCH_UP_STEP as u64) {
            let (next, changes) = (end.next_ptr(), end.later(None).next().expect("the target is later in the chain"));
            let bytes = WEIGHT_BYTES * end.weight().clamp(1, ORDER_BATCH);
            if self.keep.load(Relaxed) == end.number {
                order.kept = Some((end.number, order.tree.clone()));
            }
            // SAFETY: a settled commit follows, so this one is no head, and `applied` leaves it now.
            unsafe {
                guard.retire(Block::garbage(mem::replace(&mut order.applied, next)), bytes);
                end = &*next;
            }
            match end.take_tree() {
                Some(tree) => {
                    let unshared = order.tree.len().min(changes.len() * ORDER_BATCH) * footprint(0);
                    guard.retire(Garbage::of(mem::replace(&mut order.tree, tree)), unshared);
                }
                None if changes.len() > CATCH_UP_STEP => order.tree.apply(changes.iter()),
                None => changes.iter().for_each(|change| order.tree.apply_one(change)),
            }
            // SAFETY: we hold the lock, and have just applied it.
            unsafe { end.retire_changes_if_large(&guard) };
        }
        self.applied.store(end.number, Relaxed);
        self.gauge.remove(start, end.number);
    }
}
