//! A key's state as one tagged pointer, before and after it takes effect.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ptr;

use triomphe::Arc;

use super::build::Content;
use super::indexed::{Commit, Indexed};
use super::meta::{Meta, Size};
use super::packed::{Packed, PackedView};
use super::shared_block::SharedBlock;
use super::snapshot::SetSnapshot;
use super::view::{Form, View};
use crate::log::{Pinned, Stamp};
use crate::order::Change;
use crate::reclaim::{Block, Garbage};
use crate::sync::prefetch_bytes;
use crate::table::Patch;
use crate::tuning::TYPICAL_PACKED_BYTES;

/// Set in the pointer to a commit. The next bit up is left to the keyspace.
const COMMIT_TAG: usize = 1;
/// With the allocator's own.
const PACKED_HEADER_BYTES: usize = 48;

/// A state that a key has, or had, and that stays allocated for `'a`. A commit here is settled.
#[derive(Clone, Copy)]
pub struct State<'a>(*mut (), PhantomData<&'a Commit>);

enum Target<'a> {
    Packed(&'a [u8]),
    Indexed(&'a Commit),
}

/// # Safety
/// `raw` is a state that stays allocated for `'a`.
#[inline]
unsafe fn stamp_of<'a>(raw: *mut ()) -> &'a Stamp {
    // SAFETY: a commit and a packed set both have their stamp right after their meta.
    unsafe { &*raw.map_addr(|address| address & !COMMIT_TAG).cast::<Meta>().add(1).cast() }
}

impl<'a> State<'a> {
    /// Commits the state's record and settles the state, if need be.
    ///
    /// # Safety
    /// `raw` came from [`NewState::as_raw`], has taken effect, and was read under `pinned`.
    #[inline]
    pub unsafe fn load(raw: *mut (), pinned: &'a Pinned<'a>) -> Self {
        let is_commit = raw.addr() & COMMIT_TAG != 0;
        // A state spans several cache lines, which then miss together.
        if is_commit {
            prefetch_bytes(raw, Commit::HEAD_BYTES)
        } else {
            prefetch_bytes(raw, TYPICAL_PACKED_BYTES)
        }
        // SAFETY: the caller's promise.
        unsafe {
            stamp_of(raw).commit(pinned);
            if is_commit {
                Commit::settle(raw.byte_sub(COMMIT_TAG).cast(), pinned);
            }
        }
        State(raw, PhantomData)
    }

    /// # Safety
    /// `raw` is a settled state that is not retired during `'a`.
    #[inline]
    pub unsafe fn from_raw(raw: *mut ()) -> Self {
        State(raw, PhantomData)
    }

    #[inline]
    pub fn as_raw(self) -> *mut () {
        self.0
    }

    /// Borrows the reference that the key holds.
    #[inline]
    fn block(self) -> Option<ManuallyDrop<SharedBlock>> {
        // SAFETY: an untagged state came from `SharedBlock::as_raw`, and its reference is not dropped here.
        (self.0.addr() & COMMIT_TAG == 0).then(|| unsafe { SharedBlock::from_raw(self.0) })
    }

    #[inline]
    fn target(self) -> Target<'a> {
        // SAFETY: the tag says what was allocated, and it lives for `'a`.
        unsafe {
            match self.block() {
                Some(block) => Target::Packed(&*ptr::from_ref(block.bytes())),
                None => Target::Indexed(&*self.0.byte_sub(COMMIT_TAG).cast()),
            }
        }
    }

    #[inline]
    pub fn commit(self) -> Option<&'a Commit> {
        match self.target() {
            Target::Packed(..) => None,
            Target::Indexed(commit) => Some(commit),
        }
    }

    #[inline]
    pub fn set(self) -> Option<*const Indexed> {
        self.commit().map(Commit::set_ptr)
    }

    pub fn packed(self) -> Option<Packed> {
        self.block().map(|block| Packed(SharedBlock::clone(&block)))
    }

    #[inline]
    pub fn meta(self) -> Meta {
        // SAFETY: a commit and a packed set both start with their meta.
        unsafe { self.0.map_addr(|address| address & !COMMIT_TAG).cast::<Meta>().read() }
    }

    #[inline]
    pub fn stamp(self) -> &'a Stamp {
        // SAFETY: it lives for `'a`.
        unsafe { stamp_of(self.0) }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.target() {
            Target::Packed(data) => PackedView::count_in(data),
            Target::Indexed(commit) => commit.len(),
        }
    }

    #[inline]
    pub fn size(self) -> Size {
        match self.target() {
            Target::Packed(data) => {
                Size { members: PackedView::count_in(data), bytes: PACKED_HEADER_BYTES + data.len() }
            }
            Target::Indexed(commit) => commit.size(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn view(self) -> View<'a> {
        let form = match self.target() {
            Target::Packed(data) => Form::Packed(PackedView::parse(data)),
            Target::Indexed(commit) => Form::Indexed(commit, None),
        };
        View { form, deadline: self.meta().deadline }
    }

    /// To be trusted only if the view is intact afterwards.
    pub fn snapshot(self) -> SetSnapshot {
        self.view().snapshot(self.packed())
    }

    /// Gives up the key's reference to its set, which frees its own commits.
    ///
    /// # Safety
    /// Called once for a packed state, and once for all states of a set, when no key has it any more.
    #[inline]
    pub unsafe fn into_garbage(self) -> Garbage {
        unsafe fn free_packed(raw: *mut ()) {
            // SAFETY: this is the key's reference.
            drop(ManuallyDrop::into_inner(unsafe { SharedBlock::from_raw(raw) }));
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.set() {
                None => Garbage::new(self.0, free_packed),
                Some(set) => Garbage::of(Arc::from_raw(set)),
            }
        }
    }

    /// # Safety
    /// As for `into_garbage`.
    #[inline]
    pub unsafe fn retire(self, pinned: &Pinned<'_>) {
        let bytes = self.size().bytes;
        // SAFETY: the caller's promise.
        pinned.retire(unsafe { self.into_garbage() }, bytes);
    }
}

/// A state that has not taken effect. Dropping it frees all that it built.
pub struct NewState<'a>(Kind<'a>);

enum Kind<'a> {
    Whole(Content),
    Appended(Block<Commit>, Patch<'a>),
}

impl<'a> NewState<'a> {
    pub fn empty(version: u64) -> Self {
        Content::Packed(Packed::empty(Meta { version, ..Meta::INITIAL })).into()
    }

    #[inline]
    pub(super) fn appended(commit: Block<Commit>, patch: Patch<'a>) -> Self {
        NewState(Kind::Appended(commit, patch))
    }

    /// The indexed set that the state goes on with, if it does.
    #[inline]
    pub fn continued_set(&self) -> Option<*const Indexed> {
        match &self.0 {
            Kind::Whole(_) => None,
            Kind::Appended(commit, _) => Some(commit.set_ptr()),
        }
    }

    #[inline]
    pub fn as_raw(&self) -> *mut () {
        let tagged = |commit: *mut Commit| commit.cast::<()>().wrapping_byte_add(COMMIT_TAG);
        match &self.0 {
            Kind::Whole(Content::Packed(packed)) => packed.0.as_raw(),
            Kind::Whole(Content::Indexed(set)) => tagged(set.head_ptr()),
            Kind::Appended(commit, _) => tagged(commit.as_ptr()),
        }
    }

    #[inline]
    pub fn stamp(&self) -> &Stamp {
        // SAFETY: we own it.
        unsafe { stamp_of(self.as_raw()) }
    }

    /// Those that its commit has taken from its delta.
    #[inline]
    pub(super) fn changes(&self) -> &[Change] {
        if let Kind::Appended(commit, _) = &self.0 { commit.changes() } else { &[] }
    }

    /// Of a state that was built whole.
    pub(super) fn snapshot(&self) -> SetSnapshot {
        let Kind::Whole(content) = &self.0 else { unreachable!("a folded delta has a built base") };
        content.view().snapshot(if let Content::Packed(packed) = content { Some(packed.clone()) } else { None })
    }

    /// Hands the state over to its key, commits its record, and settles it.
    ///
    /// # Safety
    /// [`NewState::as_raw`] has taken effect, in place of the state that it was made from, while the caller held `pinned`.
    #[inline(always)]
    pub unsafe fn into_published<'g>(self, pinned: &'g Pinned<'g>) -> State<'g> {
        let state = State(self.as_raw(), PhantomData);
        self.stamp().commit(pinned);
        if let Kind::Appended(commit, patch) = &self.0 {
            // SAFETY: the caller's promise.
            unsafe { commit.set().complete(commit.as_ptr(), patch, pinned) };
        }
        match self.0 {
            Kind::Whole(content) => mem::forget(content),
            Kind::Appended(commit, _) => mem::forget(commit),
        }
        state
    }
}

impl From<Content> for NewState<'_> {
    #[inline]
    fn from(content: Content) -> Self {
        NewState(Kind::Whole(content))
    }
}
