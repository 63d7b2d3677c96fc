//! The log of an indexed set.
//!
//! A write takes effect when its commit becomes the key's head. It is then
//! *settled*: linked from its predecessor and installed in the table. Anyone
//! can do that, and everyone does before using a head, so a frozen writer holds
//! up nobody. Only settled commits get a successor or reach the order tree.
//!
//! A commit is retired once the tree has moved past it. So a thread that read a
//! head while pinned may follow the log from there to its end.
#![allow(unsafe_code)]

use std::{mem, ptr};

use smallvec::SmallVec;

use super::{Indexed, Meta};
use crate::Member;
use crate::order::{Change, Tree};
use crate::reclaim::{Block, Guard};
use crate::sync::Ordering::{Acquire, Release};
use crate::sync::{AtomicPtr, Mutex, spin_loop};
use crate::table::{Installation, KnownEdit, Lookup, Patch, Replaced, Table};
use crate::tuning::{ORDER_BATCH, PATIENCE};

pub type Changes = SmallVec<[Change; 1]>;

#[repr(C)]
pub struct Commit {
    /// First, as in a packed set.
    pub meta: Meta,
    installation: Installation,
    next: AtomicPtr<Commit>,
    set: *const Indexed,
    len: u32,
    /// Readers of earlier commits cannot undo this one, and must start again.
    is_barrier: bool,
    changes: Changes,
    /// Valid only until this commit is settled.
    previous: *const Commit,
    /// The whole order, in place of `changes`, for a write too large to replay.
    tree: Option<Box<Mutex<Option<Tree>>>>,
}

impl KnownEdit for Change {
    #[inline]
    fn name(&self) -> &Member {
        &self.member
    }

    #[inline]
    fn is_there(&self) -> bool {
        self.before().is_some()
    }

    #[inline]
    fn value(&self) -> Option<u64> {
        self.after().map(f64::to_bits)
    }
}

impl Commit {
    #[inline(always)]
    pub(super) fn first(set: *const Indexed, meta: Meta, len: usize) -> Self {
        Commit {
            installation: Installation::done(),
            next: AtomicPtr::new(ptr::null_mut()),
            set,
            meta,
            len: len as u32,
            is_barrier: false,
            changes: Changes::new(),
            previous: ptr::null(),
            tree: None,
        }
    }

    #[inline(always)]
    fn successor(&self, meta: Meta, len: usize, change_count: usize, installation: Installation) -> Commit {
        let version = meta.version.max(self.meta.version + change_count.max(1) as u64);
        Commit { installation, previous: self, ..Commit::first(self.set, Meta { version, ..meta }, len) }
    }

    /// A commit of `changes`, which it takes, and the patch for its writer to apply.
    /// `lookup` is that of the only change, if known.
    #[inline(always)]
    pub(super) fn append<'a>(
        &'a self,
        meta: Meta,
        len: usize,
        changes: &mut Changes,
        lookup: Option<Lookup<'a>>,
    ) -> (Block<Commit>, Patch<'a>) {
        let patch = lookup.map_or_else(|| self.table().patch(changes), |lookup| Patch::one(lookup, &changes[0]));
        let (installation, patch) = Installation::prepare(patch, || self.table().plan(changes));
        let mut commit = Block::new_with(|| self.successor(meta, len, changes.len(), installation));
        mem::swap(&mut commit.changes, changes);
        (commit, patch)
    }

    /// A commit of very many `changes`, which lead to `tree`, and what it replaces in the table.
    pub(super) fn append_tree(&self, meta: Meta, changes: &[Change], tree: Tree) -> (Block<Commit>, Replaced) {
        let mut plan = self.table().plan(changes);
        let replaced = plan.take_replaced();
        let mut commit = Block::new(self.successor(meta, tree.len(), changes.len(), Installation::of(plan)));
        commit.is_barrier = true;
        commit.tree = Some(Box::new(Mutex::new(Some(tree))));
        (commit, replaced)
    }

    /// Later commits belong to another key, so readers of the old key must not answer from them.
    pub(super) fn mark_moved(&mut self) {
        self.is_barrier = true;
    }

    #[inline]
    pub fn set(&self) -> &Indexed {
        // SAFETY: a set is freed only with its newest commits, and retired no earlier than any older one is read.
        unsafe { &*self.set }
    }

    #[inline]
    pub fn set_ptr(&self) -> *const Indexed {
        self.set
    }

    #[inline]
    pub fn table(&self) -> &Table {
        &self.set().table
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// True of about one commit in each batch of changes, so that writers share the work without talking.
    #[inline]
    pub(super) fn completes_batch(&self) -> bool {
        self.meta.version as usize % ORDER_BATCH < self.changes.len().max(1)
    }

    /// The bytes that freeing this commit returns, at most.
    #[inline]
    pub(super) fn size(&self) -> usize {
        size_of::<Commit>() + self.changes.iter().map(|change| size_of::<Change>() + change.member.len()).sum::<usize>()
    }

    #[inline]
    pub(super) fn take_tree(&self) -> Option<Tree> {
        self.tree.as_ref().and_then(|tree| tree.lock().take())
    }

    #[inline]
    pub(super) fn next_ptr(&self) -> *mut Commit {
        // Acquire pairs with `link`.
        self.next.load(Acquire)
    }

    #[inline]
    pub(super) fn next(&self) -> Option<&Commit> {
        // SAFETY: commits are retired in log order, so the next one lives as long as this one can be read.
        unsafe { self.next_ptr().as_ref() }
    }

    #[inline]
    pub(super) fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The changes after this commit, up to `last` or else to the end of the log.
    #[inline]
    pub(super) fn changes_until<'a>(&'a self, last: Option<&'a Commit>) -> impl Iterator<Item = &'a Change> {
        let mut current = self;
        let later = std::iter::from_fn(move || {
            if last.is_some_and(|last| ptr::eq(current, last)) {
                return None;
            }
            current = current.next()?;
            Some(current)
        });
        later.flat_map(|commit| &commit.changes)
    }

    /// Whether all that was read since this commit was loaded can be trusted.
    #[inline]
    pub fn is_intact(&self) -> bool {
        // Acquire pairs with `link`, which precedes every effect of a barrier.
        self.set().barrier.load(Acquire) <= self.meta.version
    }
}

// These take the pointer that was published, because the log later frees the commit through it.
impl Commit {
    /// # Safety
    /// The commit has taken effect, and was seen unsettled under the current pin.
    #[inline]
    unsafe fn link(this: *mut Commit) {
        // SAFETY: the predecessor is retired only once this commit is settled, so after we pinned.
        let (commit, previous) = unsafe { (&*this, &*(*this).previous) };
        if commit.is_barrier {
            commit.set().barrier.fetch_max(commit.meta.version, Release);
        }
        // Release pairs with `next_ptr`. Linking comes before installing, so who sees an effect can undo it.
        previous.next.store(this, Release);
    }

    /// Settles the writer's own commit.
    ///
    /// # Safety
    /// The commit has taken effect, and `patch` came with it. Since before that the caller has held `guard`.
    #[inline]
    pub(super) unsafe fn complete(this: *mut Commit, patch: &Patch<'_>, guard: &Guard) {
        // SAFETY: the caller's promise.
        unsafe {
            let commit = &*this;
            Commit::link(this);
            commit.installation.complete(patch, commit.table(), &commit.changes, guard);
        }
    }

    /// # Safety
    /// The commit has taken effect, and was read under `guard`.
    #[inline]
    pub(super) unsafe fn settle(this: *mut Commit, guard: &Guard) {
        // SAFETY: the caller's promise.
        unsafe {
            if !(*this).installation.is_done() {
                Commit::help(this, guard);
            }
        }
    }

    /// # Safety
    /// As for `link`.
    #[cold]
    unsafe fn help(this: *mut Commit, guard: &Guard) {
        const CHANGES_PER_PATIENCE: usize = 16;
        // SAFETY: the caller's promise.
        let commit = unsafe { &*this };
        // The writer is usually a few instructions from done, and helping may copy a bucket for each change.
        let spins = PATIENCE * (1 + commit.changes.len() / CHANGES_PER_PATIENCE);
        let finished = std::iter::repeat_n((), spins).any(|()| {
            spin_loop();
            commit.installation.is_done()
        });
        if !finished {
            // SAFETY: the caller's promise.
            unsafe {
                Commit::link(this);
                (*this).install(guard);
            }
        }
    }

    /// # Safety
    /// As for `link`, which has been called.
    unsafe fn install(&self, guard: &Guard) {
        // SAFETY: the caller's promise.
        unsafe { self.installation.finish(self.table(), &self.changes, guard) }
    }
}
