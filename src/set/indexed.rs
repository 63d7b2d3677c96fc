//! The large form, and how its order tree follows its log.
//!
//! The table is always current. The tree trails behind under a lock that no
//! single-member write ever waits for: a writer applies a batch of commits if
//! the lock happens to be free, and readers correct for the rest.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};

use super::{Commit, Meta};
use crate::order::Tree;
use crate::reclaim::{self, Block, Garbage};
use crate::sync::Ordering::Relaxed;
use crate::sync::statistic::AtomicUsize;
use crate::sync::{self, AtomicU64, Mutex, ReadMostlyLock, ReadMostlyReadGuard, ReadMostlyWriteGuard};
use crate::table::Table;
use crate::tuning::{BACKLOG_LIMIT, BACKLOG_PAUSE, CATCH_UP_STEP, ORDER_BATCH, READ_BACKLOG};

pub struct Indexed {
    pub(super) table: Table,
    /// The version of the newest barrier commit.
    pub(super) barrier: AtomicU64,
    /// Unique within the process.
    pub(super) id: usize,
    /// The version of `Order::applied`, for those who do not hold the lock. Relaxed: the lock publishes the tree.
    applied_version: AtomicU64,
    order: ReadMostlyLock<Order>,
    /// Readers that are too far behind queue here. The first does the work, and the rest find it done.
    catching_up: Mutex<()>,
}

pub(super) struct Order {
    pub tree: Tree,
    /// The commit that the tree reflects, and the oldest one not yet retired.
    applied: *mut Commit,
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
    Short,
    None,
}

impl Backlog {
    #[inline]
    fn changes(self) -> usize {
        match self {
            Backlog::Short => READ_BACKLOG,
            Backlog::None => 0,
        }
    }
}

/// How far writers have outrun the tree, in multiples of the backlog's limit.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub struct Pace(u32);

impl Pace {
    /// Slows writers to the tree's speed, and frees a core for the lock's holder. Call it unpinned.
    #[inline]
    pub fn keep(self) {
        // Yielding instead would hand the writers' share of the processor to any scanners.
        if self.0 > 0 {
            sync::thread::sleep(BACKLOG_PAUSE * self.0);
        }
    }
}

/// An indexed set that no key holds yet.
pub struct OwnedSet {
    first: *mut Commit,
    set: NonNull<Indexed>,
}

// SAFETY: nothing else points to the set, and all its parts can be sent.
unsafe impl Send for OwnedSet {}

impl OwnedSet {
    pub fn new(meta: Meta, table: Table, tree: Tree) -> Self {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        let len = tree.len();
        let set = NonNull::from(Box::leak(Box::new(Indexed {
            table,
            barrier: AtomicU64::new(0),
            catching_up: Mutex::new(()),
            id: NEXT_ID.fetch_add(1, Relaxed),
            applied_version: AtomicU64::new(meta.version),
            order: ReadMostlyLock::new(Order { tree, applied: ptr::null_mut() }),
        })));
        let first = Block::new(Commit::first(set.as_ptr(), meta, len)).into_raw();
        // SAFETY: just allocated.
        unsafe { set.as_ref() }.order.write().applied = first;
        OwnedSet { first, set }
    }

    pub fn len(&self) -> usize {
        // SAFETY: the set owns its first commit until it is published.
        unsafe { (*self.first).len() }
    }

    pub fn first(&self) -> *mut Commit {
        self.first
    }
}

impl Drop for OwnedSet {
    fn drop(&mut self) {
        // SAFETY: publishing a set forgets its owner, so nobody else has this one.
        drop(unsafe { Box::from_raw(self.set.as_ptr()) });
    }
}

impl Drop for Indexed {
    fn drop(&mut self) {
        let mut commit = self.order.write().applied;
        while !commit.is_null() {
            // SAFETY: the set owns the commits from `applied` on, and nobody can reach it any more.
            commit = unsafe { Block::from_raw(commit) }.next_ptr();
        }
    }
}

// Each `target` is a settled commit of this set.
impl Indexed {
    #[inline]
    fn backlog(&self, target: &Commit) -> usize {
        target.meta.version.saturating_sub(self.applied_version.load(Relaxed)) as usize
    }

    /// A writer's share of keeping the tree up, if its commit completes a batch. It waits for nobody.
    #[inline]
    pub fn follow(&self, target: &Commit) -> Pace {
        if target.completes_batch() { self.take_turn(target) } else { Pace::default() }
    }

    #[inline(never)]
    fn take_turn(&self, target: &Commit) -> Pace {
        const MOST_PAUSES: usize = 100;
        // Applying a multiple of what it added makes up for the turns that others missed.
        let leave = self.backlog(target).saturating_sub(4 * target.changes().len().max(ORDER_BATCH));
        while self.backlog(target) > leave && self.try_advance(target) {}
        Pace((self.backlog(target) / BACKLOG_LIMIT).min(MOST_PAUSES) as u32)
    }

    /// Takes one step towards `target`, unless the lock is taken.
    fn try_advance(&self, target: &Commit) -> bool {
        if self.is_worth_prefetching(target) {
            // The cache misses are most of the work, and readers need not wait for those.
            let Some(order) = self.order.try_read() else { return false };
            self.prefetch(&order, target);
        }
        self.order.try_write().map(|mut order| self.advance(&mut order, target)).is_some()
    }

    #[inline]
    fn is_worth_prefetching(&self, target: &Commit) -> bool {
        Tree::is_worth_prefetching(target.len(), self.backlog(target))
    }

    fn prefetch(&self, order: &Order, target: &Commit) {
        order.tree.prefetch(order.applied().changes_until(None).take(self.backlog(target).min(CATCH_UP_STEP)));
    }

    /// Locks the tree, at most `allowed` behind `target`. It may be ahead.
    #[inline]
    pub(super) fn read_order(&self, target: &Commit, allowed: Backlog) -> ReadMostlyReadGuard<'_, Order> {
        match self.backlog(target) {
            0 => {}
            backlog if backlog <= allowed.changes() => {
                // Once writes stop, readers should not correct for the last few forever.
                if sync::now_and_then() {
                    self.try_advance(target);
                }
            }
            _ => return self.catch_up(target, allowed),
        }
        self.order.read()
    }

    fn catch_up(&self, target: &Commit, allowed: Backlog) -> ReadMostlyReadGuard<'_, Order> {
        let turn = self.catching_up.lock();
        if self.backlog(target) <= allowed.changes() {
            drop(turn);
            return self.order.read();
        }
        let mut order = self.order.write();
        loop {
            if self.is_worth_prefetching(target) {
                self.prefetch(&order, target);
            }
            if self.advance(&mut order, target) {
                return ReadMostlyWriteGuard::downgrade(order);
            }
            ReadMostlyWriteGuard::bump(&mut order);
        }
    }

    /// Takes one bounded step towards `target`, and tells whether the tree has reached it.
    fn advance(&self, order: &mut Order, target: &Commit) -> bool {
        let guard = reclaim::pin();
        // SAFETY: commits from `applied` on are retired only below, under this pin.
        let mut end = unsafe { &*order.applied };
        let stop = target.meta.version.min(end.meta.version + CATCH_UP_STEP as u64);
        while end.meta.version < stop {
            let next = end.next_ptr();
            let bytes = end.size();
            // SAFETY: a settled commit follows, so this one is no head, and `applied` leaves it now.
            unsafe {
                guard.retire(Garbage::block(std::mem::replace(&mut order.applied, next)), bytes);
                end = &*next;
            }
            match end.take_tree() {
                Some(tree) => order.tree = tree,
                None => end.changes().iter().for_each(|change| order.tree.apply_one(change)),
            }
        }
        self.applied_version.store(end.meta.version, Relaxed);
        end.meta.version >= target.meta.version
    }
}
