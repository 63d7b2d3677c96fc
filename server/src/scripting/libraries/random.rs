//! `math.random`, with a state for each run. C's would pass one script's seed on to the next.
//!
//! The generator is POSIX's `lrand48`, so a seed gives the same numbers as in Redis.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use mlua::Result;

use super::native::{Library, fail};

thread_local! {
    /// `None` until the script first needs it.
    static STATE: Cell<Option<u64>> = const { Cell::new(None) };
}

pub(super) fn reset() {
    STATE.set(None);
}

/// From 0 up to, but not including, 1.
fn next_fraction() -> f64 {
    const RANGE: u64 = i32::MAX as u64;
    let state = STATE.get().unwrap_or_else(|| RandomState::new().hash_one(()));
    let state = state.wrapping_mul(0x5_DEEC_E66D).wrapping_add(11) % (1 << 48);
    STATE.set(Some(state));
    ((state >> 17) % RANGE) as f64 / RANGE as f64
}

pub(super) fn install(math: &Library<'_>) -> Result<()> {
    math.add("randomseed", |_, seed: f64| {
        STATE.set(Some(u64::from(seed as i64 as u32) << 16 | 0x330E));
        Ok(())
    })?;
    math.add("random", |_, bounds: (Option<f64>, Option<f64>)| {
        let (low, high) = match bounds {
            (None, _) => return Ok(next_fraction()),
            (Some(high), None) => (1.0, high.trunc()),
            (Some(low), Some(high)) => (low.trunc(), high.trunc()),
        };
        if low > high {
            return fail("bad argument to 'random' (interval is empty)");
        }
        Ok((next_fraction() * (high - low + 1.0)).floor() + low)
    })
}
