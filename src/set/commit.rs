//! The chain of an indexed set's commits.
//!
//! A write takes effect when its commit becomes the key's head. It is then
//! *settled*: linked from its predecessor and installed in the table. Anyone
//! can do that, and everyone does before using a head, so a frozen writer holds
//! up nobody. Only settled commits get a successor or reach the order tree.
//!
//! A commit is retired once the tree has moved past it. So a thread that read a
//! head while pinned may follow the chain from there to its end.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ptr;

use smallvec::SmallVec;

use super::meta::{Meta, Size, footprint};
use crate::Member;
use crate::log::Stamp;
use crate::order::{Change, Tree};
use crate::reclaim::{Block, Garbage, Guard};
use crate::sync::Ordering::{Acquire, Release};
use crate::sync::{AtomicPtr, AtomicU64, Mutex, spin_loop};
use crate::table::{Installation, KnownEdit, Lookup, Patch, Table};
use crate::tuning::{ORDER_BATCH, PATCHED_CHANGES, PATIENCE, WEIGHT_BYTES};

pub type Changes = SmallVec<[Change; 1]>;

/// What a commit needs of its set.
pub trait Owner {
    fn table(&self) -> &Table;
    /// The number of the newest commit that moved the set to another key.
    fn moved_at(&self) -> &AtomicU64;
}

#[repr(C)]
pub struct Commit<S> {
    /// These two come first, as in a packed set.
    pub meta: Meta,
    stamp: Stamp,
    installation: Installation,
    next: AtomicPtr<Commit<S>>,
    set: *const S,
    /// The sum of the weights in the chain so far.
    pub number: u64,
    len: u32,
    /// At least one, and at least the number of changes. Long members weigh more.
    weight: u32,
    bytes: usize,
    changes: ManuallyDrop<Changes>,
    /// Valid only until this commit is settled.
    previous: *const Commit<S>,
    /// The order after a write with too many changes to apply under the order lock.
    tree: Option<Box<Mutex<Option<Tree>>>>,
    pub(super) moves_set: bool,
    /// Only a holder of the order lock, or of the whole commit, touches this.
    owns_changes: Cell<bool>,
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

impl<S: Owner> Commit<S> {
    /// How much of a commit is read by those who only find it at the head.
    pub const HEAD_BYTES: usize = mem::offset_of!(Self, changes);

    pub(super) fn first(set: *const S, meta: Meta, size: Size) -> Self {
        Commit::new(set, meta, size, Installation::done())
    }

    #[inline(always)]
    fn new(set: *const S, meta: Meta, size: Size, installation: Installation) -> Self {
        Commit {
            meta,
            stamp: Stamp::new(),
            installation,
            next: AtomicPtr::new(ptr::null_mut()),
            set,
            number: 0,
            len: size.members as u32,
            weight: 0,
            bytes: size.bytes,
            changes: ManuallyDrop::default(),
            previous: ptr::null(),
            tree: None,
            moves_set: false,
            owns_changes: Cell::new(true),
        }
    }

    /// A commit of `changes`, which it takes, and the patch for its writer to apply.
    /// `lookup` is that of the only change, if known.
    #[inline(always)]
    pub(super) fn append<'a>(
        &'a self,
        meta: Meta,
        changes: &mut Changes,
        lookup: Option<Lookup<'a>>,
    ) -> (Block<Self>, Patch<'a>) {
        let patch = match lookup {
            Some(lookup) => Patch::one(lookup, &changes[0]),
            None => (changes.len() <= PATCHED_CHANGES).then(|| self.table().patch(changes)).flatten(),
        };
        let (installation, patch) = Installation::prepare(patch, || self.table().plan(changes));
        let (mut size, mut weight) = (self.size(), 0);
        for change in changes.iter() {
            let (growth, len) = (change.growth(), change.member.len());
            size.members = size.members.wrapping_add_signed(growth);
            size.bytes = size.bytes.wrapping_add_signed(growth * footprint(len) as isize);
            weight += 1 + len / WEIGHT_BYTES;
        }
        let weight = u32::try_from(weight.max(1)).unwrap_or(u32::MAX);
        let mut commit = Block::new_with(|| Commit::new(self.set, meta, size, installation));
        (commit.previous, commit.number, commit.weight) = (self, self.number + u64::from(weight), weight);
        // Copying the whole list would read in one piece what was just written in several, which stalls.
        match changes.len() {
            1 => commit.changes.push(changes.pop().expect("there is one")),
            _ => mem::swap(&mut *commit.changes, changes),
        }
        (commit, patch)
    }

    pub(super) fn bring_tree(&mut self, tree: Tree) {
        self.tree = Some(Box::new(Mutex::new(Some(tree))));
    }

    /// Later commits belong to another key, so readers of the old key must not answer from them.
    pub(super) fn mark_moved(&mut self) {
        self.moves_set = true;
    }

    #[inline]
    pub fn set(&self) -> &S {
        // SAFETY: a set is freed only with its newest commits, and retired no earlier than any older one is read.
        unsafe { &*self.set }
    }

    #[inline]
    pub(super) fn set_ptr(&self) -> *const S {
        self.set
    }

    #[inline]
    pub fn table(&self) -> &Table {
        self.set().table()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn size(&self) -> Size {
        Size { members: self.len(), bytes: self.bytes }
    }

    /// For its writer, before it takes effect.
    #[inline]
    pub(super) fn changes(&self) -> &[Change] {
        &self.changes
    }

    #[inline]
    pub(super) fn weight(&self) -> usize {
        self.weight as usize
    }

    /// How many multiples of a batch the chain passes with this commit. Writers thus share out work without talking.
    #[inline]
    pub(super) fn completed_batches(&self) -> u64 {
        self.number / ORDER_BATCH as u64 - (self.number - u64::from(self.weight)) / ORDER_BATCH as u64
    }

    #[inline]
    pub(super) fn take_tree(&self) -> Option<Tree> {
        self.tree.as_ref().and_then(|tree| tree.lock().take())
    }

    /// Frees large changes without waiting for a successor, which an idle set never gets.
    ///
    /// # Safety
    /// The caller holds the order lock and has just applied this commit to the tree. Only
    /// threads that are already pinned can then still read its changes.
    #[inline]
    pub(super) unsafe fn retire_changes_if_large(&self, guard: &Guard) {
        if self.weight() > ORDER_BATCH {
            self.owns_changes.set(false);
            let bytes = self.changes.iter().map(|change| size_of::<Change>() + change.member.len()).sum();
            // SAFETY: the commit no longer drops them.
            guard.retire(Garbage::of(unsafe { ptr::read(&*self.changes) }), bytes);
        }
    }

    #[inline]
    pub(super) fn next_ptr(&self) -> *mut Self {
        // Acquire pairs with `link`.
        self.next.load(Acquire)
    }

    #[inline]
    pub fn next(&self) -> Option<&Self> {
        // SAFETY: commits are retired in chain order, so the next one lives as long as this one can be read.
        unsafe { self.next_ptr().as_ref() }
    }

    /// The commits after this one, up to `last` or else to the end of the chain.
    #[inline]
    pub fn later<'a>(&'a self, last: Option<&'a Self>) -> impl Iterator<Item = &'a [Change]> {
        let mut current = self;
        std::iter::from_fn(move || {
            if last.is_some_and(|last| ptr::eq(current, last)) {
                return None;
            }
            current = current.next()?;
            Some(&current.changes[..])
        })
    }

    /// Whether the set still belonged to this commit's key during all that was read since it was loaded.
    #[inline]
    pub fn is_intact(&self) -> bool {
        // Acquire pairs with `link`, which precedes every effect of a move.
        self.set().moved_at().load(Acquire) <= self.number
    }
}

// These take the pointer that was published, because the chain later frees the commit through it.
impl<S: Owner> Commit<S> {
    /// # Safety
    /// The commit has taken effect, and was seen unsettled under the current pin.
    #[inline]
    unsafe fn link(this: *mut Self) {
        // SAFETY: the predecessor is retired only once this commit is settled, so after we pinned.
        let (commit, previous) = unsafe { (&*this, &*(*this).previous) };
        if commit.moves_set {
            commit.set().moved_at().fetch_max(commit.number, Release);
        }
        // Release pairs with `next_ptr`. Linking comes before installing, so who sees an effect can undo it.
        previous.next.store(this, Release);
    }

    /// Settles the writer's own commit.
    ///
    /// # Safety
    /// The commit has taken effect, and `patch` came with it. Since before that the caller has held `guard`.
    #[inline(always)]
    pub(super) unsafe fn complete(this: *mut Self, patch: &Patch<'_>, guard: &Guard) {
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
    pub(super) unsafe fn settle(this: *mut Self, guard: &Guard) {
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
    unsafe fn help(this: *mut Self, guard: &Guard) {
        const CHANGES_PER_PATIENCE: usize = 16;
        // SAFETY: the caller's promise.
        let commit = unsafe { &*this };
        // The writer is usually a few instructions from done, and helping may copy a bucket for each change.
        let spins = PATIENCE * (1 + commit.changes.len().min(PATCHED_CHANGES) / CHANGES_PER_PATIENCE);
        let finished = std::iter::repeat_n((), spins).any(|()| {
            spin_loop();
            commit.installation.is_done()
        });
        if !finished {
            // SAFETY: the caller's promise.
            unsafe {
                Commit::link(this);
                commit.installation.finish(commit.table(), &commit.changes, guard);
            }
        }
    }
}

impl<S> Drop for Commit<S> {
    #[inline]
    fn drop(&mut self) {
        if self.owns_changes.get() {
            // SAFETY: they have not been retired, and are not used again.
            unsafe { ManuallyDrop::drop(&mut self.changes) };
        }
    }
}
