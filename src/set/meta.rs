//! What is known of a set besides its members, and the limits that choose its form.

use crate::clock::Millis;
use crate::error::{Error, Result};
use crate::tuning::BUCKET_INLINE_LEN;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Meta {
    /// Rises with every write, for watches.
    pub version: u64,
    pub deadline: Millis,
}

impl Meta {
    pub const INITIAL: Meta = Meta { version: 0, deadline: Millis::NEVER };
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    pub members: usize,
    /// An estimate of the memory that the set takes.
    pub bytes: usize,
}

/// About what a member of `len` bytes takes in an indexed set.
#[inline]
pub const fn footprint(len: usize) -> usize {
    const IN_TREE_AND_BUCKET: usize = 40;
    const ALLOCATION: usize = 24;
    IN_TREE_AND_BUCKET
        + match len {
            0..16 => len,
            16..=BUCKET_INLINE_LEN => 2 * len + ALLOCATION,
            _ => 16 + len + ALLOCATION,
        }
}

/// How large a set may be and still be kept as one packed array.
///
/// A packed set takes the least memory, and ZSCAN returns it whole, in score
/// order. Every write copies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PackedLimits {
    /// The most members: 128 by default, and at most 4096.
    pub members: usize,
    /// The longest member, in bytes: 64 by default, and at most 255.
    pub member_len: usize,
}

impl PackedLimits {
    /// The highest limits that can be set.
    pub const MAX: PackedLimits = PackedLimits { members: 4096, member_len: u8::MAX as usize };

    pub(crate) fn checked(self) -> Result<Self> {
        let is_within = self.members <= Self::MAX.members && self.member_len <= Self::MAX.member_len;
        if is_within { Ok(self) } else { Err(Error::PackedLimitTooLarge) }
    }
}

impl Default for PackedLimits {
    fn default() -> Self {
        PackedLimits { members: 128, member_len: 64 }
    }
}

/// The form that a set is kept in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// One sorted array, for sets within the [`PackedLimits`].
    Packed,
    /// A hash table and an order tree, for sets beyond the limits. It is packed again on shrinking to half the limit.
    ///
    /// A few members that are too long get their table and tree only once they outgrow the bytes of a full packed set.
    Indexed,
}
