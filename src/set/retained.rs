//! A state that is kept for a snapshot to be taken later. Retaining one waits for nothing.

use super::indexed::KeptOrder;
use super::snapshot::SetSnapshot;
use super::state::State;

pub enum Retained {
    Packed(SetSnapshot),
    Indexed(KeptOrder),
}

impl Retained {
    /// Before an indexed state is replaced, somebody must have [asked](Retained::ask_to_keep) for its order.
    pub fn of(state: State<'_>) -> Self {
        state
            .commit()
            .map_or_else(|| Retained::Packed(state.snapshot()), |commit| Retained::Indexed(KeptOrder::of(commit)))
    }

    pub fn ask_to_keep(&self) {
        if let Retained::Indexed(order) = self {
            order.ask_to_keep();
        }
    }

    /// `None` if another that was retained from the same state has been taken already.
    pub fn take(self) -> Option<SetSnapshot> {
        match self {
            Retained::Packed(snapshot) => Some(snapshot),
            Retained::Indexed(order) => {
                let (deadline, source) = (order.deadline, order.source());
                order.take().map(|tree| SetSnapshot::of_tree(tree, deadline, Some(source)))
            }
        }
    }
}
