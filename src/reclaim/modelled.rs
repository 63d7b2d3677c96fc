//! Lets each loom model choose between the real epoch and a stand-in, which takes no steps and frees sooner.

use loom_shim::stand_in;

use super::garbage::Garbage;
use super::{debt, epoch};

pub enum Guard {
    Real(epoch::Guard),
    StandIn(stand_in::Guard),
}

/// Pins the thread, in whichever epoch the model has chosen.
pub fn pin() -> Guard {
    stand_in::pin().map_or_else(|| Guard::Real(epoch::pin()), Guard::StandIn)
}

pub fn wait_for_pins() {
    if stand_in::is_chosen() { stand_in::wait_for_pins() } else { debt::wait_for_pins() }
}

impl Guard {
    pub fn retire(&self, garbage: Garbage, bytes: usize) {
        match self {
            Guard::Real(guard) => guard.retire(garbage, bytes),
            Guard::StandIn(guard) => guard.defer(move || drop(garbage)),
        }
    }

    pub fn seat_number(&self) -> usize {
        if let Guard::Real(guard) = self { guard.seat_number() } else { 0 }
    }
}
