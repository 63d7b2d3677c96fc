//! Times commands, for INFO and the slow log.
//!
//! Reading the clock takes about a tenth of the time of a pipelined ZSCORE. So cheap commands that
//! follow each other in a pipeline are timed together, as one *lap*, and share its time in proportion
//! to their estimated costs. A costly command ends its lap.

use std::time::{Duration, Instant};

use crate::stats::{Counts, Stats};

/// The cost that ends a lap: some tens of microseconds.
const LAP_COST: u64 = 256;

pub(crate) struct Lap {
    /// Until the lap ends, each command's time stands at its cost.
    pub counts: Counts,
    started: Instant,
    cost: u64,
    /// The highest cost of one command, and that command's place in its batch.
    costliest: Option<(u64, usize)>,
}

impl Lap {
    pub fn new() -> Self {
        Self { counts: Counts::default(), started: Instant::now(), cost: 0, costliest: None }
    }

    pub fn start(&mut self) {
        self.started = Instant::now();
    }

    #[inline]
    pub fn note_call(&mut self, name: &'static str, failed: bool, cost: usize, place: usize) {
        let cost = (cost as u64).clamp(1, u32::MAX.into());
        let counts = self.counts.command(name);
        counts.calls += 1;
        counts.failed += u64::from(failed);
        counts.nanoseconds += cost;
        self.cost += cost;
        self.costliest = self.costliest.max(Some((cost, place)));
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.cost >= LAP_COST
    }

    /// Adds the lap to `stats` and starts the next. If any command ran, returns the lap's time and the
    /// place of the costliest.
    pub fn end(&mut self, stats: &Stats) -> Option<(Duration, usize)> {
        if self.counts.commands.is_empty() && self.counts.errors == 0 {
            return None;
        }
        let now = Instant::now();
        let time = now - std::mem::replace(&mut self.started, now);
        let per_cost = time.as_nanos() as f64 / std::mem::take(&mut self.cost).max(1) as f64;
        for counts in &mut self.counts.commands {
            counts.nanoseconds = (counts.nanoseconds as f64 * per_cost) as u64;
        }
        stats.local().counts.take_from(&mut self.counts);
        self.costliest.take().map(|(_, place)| (time, place))
    }
}
