//! A change that fits into a table's buckets as they are.
//!
//! Unlike a [`Plan`](super::Plan) it cannot be repeated, so only its own writer applies it.
#![allow(unsafe_code)]

use smallvec::SmallVec;

use super::Table;
use super::bucket::{Bucket, HEADER_BYTES, Spot};
use crate::Member;
use crate::position::Position;
use crate::sync::prefetch_bytes;

/// An edit of a key that is known to be there or not.
pub trait KnownEdit {
    fn key(&self) -> &Member;
    fn is_there(&self) -> bool;
    /// `None` removes the key.
    fn value(&self) -> Option<u64>;
}

/// A spot for each of some edits. The default is for a write that has a plan instead.
#[derive(Default)]
pub struct Patch<'a>(SmallVec<[Spot<'a>; 1]>);

impl Table {
    /// Prepares `edits` of distinct keys, unless some bucket has to be copied.
    #[inline]
    pub fn patch(&self, edits: &[impl KnownEdit]) -> Option<Patch<'_>> {
        let [edit] = edits else { return self.patch_many(edits) };
        let position = self.positions.of(edit.key());
        Patch::one(self.descend(position).1.find_known(position, edit.key(), edit.is_there()), edit)
    }

    /// Starts loading all that a patch of `key` is likely to read.
    #[inline]
    pub fn fetch_header(&self, key: &[u8]) -> (Position, Bucket<'_>) {
        let position = self.positions.of(key);
        let (link, bucket, _) = self.descend(position);
        prefetch_bytes(link.0, HEADER_BYTES);
        (position, bucket)
    }

    fn patch_many<E: KnownEdit>(&self, edits: &[E]) -> Option<Patch<'_>> {
        let buckets: SmallVec<[_; 8]> = edits.iter().map(|edit| self.fetch_header(edit.key())).collect();
        let found = buckets.iter().zip(edits);
        let spots: SmallVec<[_; 1]> =
            found.map(|(&(position, bucket), edit)| bucket.find_known(position, edit.key(), edit.is_there())).collect();

        let resizing = spots.iter().zip(edits).filter(|(spot, edit)| !spot.is_overwritten_by(edit.value()));
        let mut resizing: SmallVec<[_; 8]> = resizing.map(|(spot, edit)| (spot.bucket(), edit)).collect();
        resizing.sort_unstable_by_key(|(bucket, _)| bucket.span().first);
        let fits = resizing.chunk_by(|a, b| a.0 == b.0).all(|edits| {
            let mut room = edits[0].0.room();
            edits.iter().all(|(_, edit)| room.take(edit.key(), edit.value().is_some()))
        });
        fits.then_some(Patch(spots))
    }
}

impl<'a> Patch<'a> {
    /// As [`Table::patch`], for one edit whose key has been looked up already.
    #[inline]
    pub fn one(spot: Spot<'a>, edit: &impl KnownEdit) -> Option<Self> {
        let fits =
            spot.is_overwritten_by(edit.value()) || spot.bucket().room().take(edit.key(), edit.value().is_some());
        fits.then(|| Patch(SmallVec::from_buf([spot])))
    }

    /// # Safety
    /// `edits` are those that the patch was made for. The caller committed them as the next write after
    /// the state that it was made from, and has been pinned since before that.
    ///
    /// No other writer can then have these buckets: the next one waits for us to finish, or replaces them all.
    #[inline]
    pub unsafe fn apply(&self, edits: &[impl KnownEdit]) {
        for (spot, edit) in self.0.iter().zip(edits) {
            // SAFETY: the caller's promise.
            unsafe { spot.write(edit.key(), edit.value()) };
        }
    }
}
