//! One point in time across all keys, taken while writers run.
//!
//! A capture walks the keyspace and takes a snapshot of each key. Meanwhile every
//! write goes through a transaction, and the first to change a key sets aside what
//! the key held before. What was set aside wins over what the walk saw.

use dashmap::DashMap;

use super::read;
use super::shared::Engine;
use crate::position::Position;
use crate::set::SetSnapshot;
use crate::sync::Ordering::SeqCst;
use crate::{Member, reclaim};

pub fn capture(engine: &Engine) -> Vec<(Member, SetSnapshot)> {
    let _exclusive = engine.exclusive.lock();
    engine.is_capturing.store(true, SeqCst);
    // Writers that missed the flag finish first.
    reclaim::wait_for_pins();
    let instant = {
        let mut gate = engine.capture_gate.write();
        *gate = Some(DashMap::new());
        engine.clock.now()
    };

    let mut keys = Vec::new();
    read::walk_cells(engine, Position::FIRST..=Position::LAST, usize::MAX, |key, cell, guard| {
        keys.extend(read::state_in(engine, key.name, cell, guard).map(|state| (key.name.into(), state.snapshot())));
        true
    });

    let set_aside = engine.capture_gate.write().take().unwrap_or_default().into_read_only();
    engine.is_capturing.store(false, SeqCst);
    keys.retain(|(key, _): &(Member, _)| !set_aside.contains_key(key));
    keys.extend(set_aside.into_inner());
    keys.retain(|(_, set)| set.len() > 0 && set.deadline > instant);
    keys
}
