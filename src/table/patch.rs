//! A change that fits into a table's buckets as they are.
//!
//! Unlike a [`Plan`](super::Plan) it cannot be repeated, so only its own writer applies it.
#![allow(unsafe_code)]

use smallvec::SmallVec;

use super::Table;
use super::bucket::{Bucket, HEADER_BYTES, Lookup};
use super::edit::KnownEdit;
use crate::position::Position;
use crate::sync::prefetch_bytes;

/// A lookup for each of some edits. The default is for a write that has a plan instead.
#[derive(Default)]
pub struct Patch<'a>(SmallVec<[Lookup<'a>; 1]>);

impl Table {
    /// Prepares `edits` of distinct names, unless some bucket has to be copied.
    #[inline]
    pub fn patch(&self, edits: &[impl KnownEdit]) -> Option<Patch<'_>> {
        let [edit] = edits else { return self.patch_many(edits) };
        let position = self.positions.of(edit.name());
        Patch::one(self.descend(position).1.find_known(position, edit.name(), edit.is_there()), edit)
    }

    /// Starts loading all that a patch of `name` is likely to read.
    #[inline]
    pub fn fetch_header(&self, name: &[u8]) -> (Position, Bucket<'_>) {
        let position = self.positions.of(name);
        let (link, bucket, _) = self.descend(position);
        prefetch_bytes(link.0, HEADER_BYTES);
        (position, bucket)
    }

    fn patch_many<E: KnownEdit>(&self, edits: &[E]) -> Option<Patch<'_>> {
        let buckets: SmallVec<[_; 8]> = edits.iter().map(|edit| self.fetch_header(edit.name())).collect();
        let found = buckets.iter().zip(edits);
        let lookups: SmallVec<[_; 1]> = found
            .map(|(&(position, bucket), edit)| bucket.find_known(position, edit.name(), edit.is_there()))
            .collect();

        let resizing = lookups.iter().zip(edits).filter(|(lookup, edit)| !lookup.is_overwritten_by(edit.value()));
        let mut resizing: SmallVec<[_; 8]> = resizing.map(|(lookup, edit)| (lookup.bucket(), edit)).collect();
        resizing.sort_unstable_by_key(|(bucket, _)| bucket.span().first);
        let fits = resizing.chunk_by(|a, b| a.0 == b.0).all(|edits| {
            let mut room = edits[0].0.room();
            edits.iter().all(|(_, edit)| room.take(edit.name(), edit.value().is_some()))
        });
        fits.then_some(Patch(lookups))
    }
}

impl<'a> Patch<'a> {
    /// As [`Table::patch`], for one edit whose name has been looked up already.
    #[inline]
    pub fn one(lookup: Lookup<'a>, edit: &impl KnownEdit) -> Option<Self> {
        let fits =
            lookup.is_overwritten_by(edit.value()) || lookup.bucket().room().take(edit.name(), edit.value().is_some());
        fits.then(|| Patch(SmallVec::from_buf([lookup])))
    }

    /// # Safety
    /// `edits` are those that the patch was made for. The caller committed them as the next write after
    /// the state that it was made from, and has been pinned since before that.
    ///
    /// No other writer can then have these buckets: the next one waits for us to finish, or replaces them all.
    #[inline]
    pub unsafe fn apply(&self, edits: &[impl KnownEdit]) {
        for (lookup, edit) in self.0.iter().zip(edits) {
            // SAFETY: the caller's promise.
            unsafe { lookup.write(edit.name(), edit.value()) };
        }
    }
}
