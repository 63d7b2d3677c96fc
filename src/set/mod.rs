//! One sorted set, in either of its two forms.
//!
//! A small set is one immutable *packed* array. A large one is *indexed*: a hash
//! table and an order tree, kept in step by a chain of commits. Either way a
//! [`State`] is one pointer, and a write takes effect by replacing it.

mod build;
mod commit;
mod delta;
mod draft;
mod effects;
mod indexed;
mod load;
mod meta;
mod ordered;
mod packed;
mod retained;
mod scan;
mod shared_block;
mod snapshot;
mod staged;
mod state;
mod view;

pub use build::{Content, Placed, SetBuilder};
pub use delta::Delta;
pub use draft::Draft;
pub use indexed::{Backlog, BacklogGauge, Observer, Turn};
pub use meta::{Encoding, Meta, PackedLimits, Size};
pub use ordered::{Direction, Ordered, Rank};
pub use retained::Retained;
pub use scan::{Filter, ScanStep};
pub use snapshot::{SetIter, SetSnapshot};
pub use state::{NewState, State};
pub use view::{Found, View};
