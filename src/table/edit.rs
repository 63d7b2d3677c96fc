//! What a table is told about a write.

use crate::Member;

/// An edit of a name that is known to be there or not.
pub trait KnownEdit {
    fn name(&self) -> &Member;
    fn is_there(&self) -> bool;
    /// `None` removes the name.
    fn value(&self) -> Option<u64>;
}
