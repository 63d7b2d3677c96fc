//! Where keys live: cells in sharded tables, and the guards through which the engine changes them safely.

mod cell;
mod claim;
mod deadlines;
mod generation;
mod key;
mod reservation;
mod shard;

pub use cell::{Cell, Head, Hold};
pub use deadlines::DeadlineIndex;
pub use generation::{Generation, Keyspace};
pub use key::Key;
pub use reservation::{PerKey, Reservation};
pub use shard::Shard;
