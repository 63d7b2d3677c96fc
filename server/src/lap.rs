//! Times commands, for INFO and the slow log.
//!
//! Reading the clock takes about a tenth of the time of a pipelined ZSCORE. So cheap commands that
//! follow each other in a pipeline are timed together, as one *lap*, and share its time in proportion
//! to their estimated costs. A costly command ends its lap.

use std::mem;
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;

use crate::stats::{CommandCounts, Counts, Stats};

/// The cost that ends a lap: about a tenth of a millisecond.
const LAP_COST: u64 = 1024;

pub(crate) struct Lap {
    /// Until the lap ends, each command's time stands at its cost.
    pub counts: Counts,
    /// A key that a read found in this lap, with no write by this client since. It spares a run of
    /// reads for absent members from each looking up whether the key is absent too.
    pub known_key: Option<ArrayVec<u8, 64>>,
    started: Instant,
    cost: u64,
    /// The highest cost of one command, and that command's place in its batch.
    costliest: (u64, usize),
}

impl Lap {
    pub fn new() -> Self {
        Self { counts: Counts::default(), known_key: None, started: Instant::now(), cost: 0, costliest: (0, 0) }
    }

    pub fn start(&mut self) {
        self.started = Instant::now();
    }

    /// When the clock was last read.
    pub fn started(&self) -> Instant {
        self.started
    }

    #[inline]
    pub fn note_call(&mut self, name: &'static str, cost: usize, place: usize) -> &mut CommandCounts {
        let cost = (cost as u64).clamp(1, u32::MAX.into());
        self.cost += cost;
        if cost > self.costliest.0 {
            self.costliest = (cost, place);
        }
        let counts = self.counts.command(name);
        counts.calls += 1;
        counts.nanoseconds += cost;
        counts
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
        let time = now - mem::replace(&mut self.started, now);
        let per_cost = time.as_nanos() as f64 / mem::take(&mut self.cost).max(1) as f64;
        for counts in &mut self.counts.commands {
            counts.nanoseconds = (counts.nanoseconds as f64 * per_cost) as u64;
        }
        stats.local().counts.take_from(&mut self.counts);
        self.known_key = None;
        let (cost, place) = mem::take(&mut self.costliest);
        (cost > 0).then_some((time, place))
    }
}
