//! One sorted set, in either of its two forms.
//!
//! A small set is one immutable [`Packed`] array. A large one is [`Indexed`]:
//! a hash table and an order tree, kept in step by a log of [`Commit`]s. Either
//! way a [`State`] is one pointer, and a write takes effect by replacing it.

mod build;
mod commit;
mod indexed;
#[cfg(feature = "rdb")]
mod load;
mod ordered;
mod packed;
mod scan;
mod shared_block;
mod snapshot;
mod staged;
mod state;
mod view;

pub use build::{Content, Placed, SetBuilder};
pub use commit::Commit;
pub use indexed::{Backlog, Indexed, Pace};
pub use ordered::{Direction, Ordered};
pub use packed::Packed;
pub use scan::{Filter, ScanStep};
pub use snapshot::{SetIter, SetSnapshot};
pub use staged::{Leftovers, Staged};
pub use state::{NewState, State};
pub use view::{Effect, Found, Rank, View, Write};

use crate::clock::Millis;

/// What a key has besides its members.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Meta {
    /// Rises with every write. Between commits of one set it rises by at least
    /// the number of changes, so a difference of versions bounds a backlog.
    pub version: u64,
    pub deadline: Millis,
}

impl Meta {
    pub const INITIAL: Meta = Meta { version: 0, deadline: Millis::NEVER };

    #[inline]
    pub fn next(self, deadline: Millis) -> Meta {
        Meta { version: self.version + 1, deadline }
    }
}

/// How large a set may be and still be kept as one packed array.
///
/// A packed set takes the least memory, and ZSCAN returns it whole, in score
/// order. Every write copies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackedLimits {
    /// The most members: 128 by default, and at most 4096.
    pub members: usize,
    /// The longest member, in bytes: 64 by default, and at most 255.
    pub member_len: usize,
}

impl PackedLimits {
    /// The highest limits that can be set.
    pub const MAX: PackedLimits = PackedLimits { members: 4096, member_len: u8::MAX as usize };
}

impl Default for PackedLimits {
    fn default() -> Self {
        PackedLimits { members: 128, member_len: 64 }
    }
}

/// The form that a set is kept in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// One sorted array, for sets within the [`PackedLimits`].
    Packed,
    /// A hash table and an order tree. It is packed again on shrinking to half the limit.
    Indexed,
}
