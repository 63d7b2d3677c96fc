//! The limits on the script that this thread is running.
//!
//! A stop is final: every later check fails as well. `sandbox.lua` checks wherever a script could
//! catch an error, so none can outlive its stop.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What a script may use on an event loop. The memory also bounds the time of one instruction, such
/// as comparing two long strings, during which nothing is checked.
const LIGHT_TIME: Duration = Duration::from_millis(1);
const LIGHT_MEMORY: usize = 1 << 20;

/// A step is a few nanoseconds of work in Rust.
const STEPS_PER_CHECK: usize = 1024;

/// How many times SCRIPT KILL has run. A script that sees it change stops.
static KILLS: AtomicU64 = AtomicU64::new(0);
static HEAVY_SCRIPTS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub time: Duration,
    pub memory: usize,
    /// The script may be on an event loop, and is to stop as soon as it proves [`Stop::Heavy`].
    pub is_light: bool,
}

/// Why a script was stopped. Its writes must be rolled back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It has to run again, on a worker.
    Heavy,
    Time,
    Memory,
    Killed,
    /// A command needed more memory than the server has.
    ServerFull,
    /// One of its writes could not be logged.
    LogFailed,
}

impl From<Stop> for mlua::Error {
    fn from(_: Stop) -> Self {
        Self::runtime("the script was stopped")
    }
}

#[derive(Clone, Copy)]
struct Terms {
    started: Instant,
    budget: Budget,
    kills: u64,
}

thread_local! {
    static TERMS: Cell<Option<Terms>> = const { Cell::new(None) };
    static STOP: Cell<Option<Stop>> = const { Cell::new(None) };
    static ELAPSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static STEPS: Cell<usize> = const { Cell::new(0) };
}

/// Metering lasts as long as this.
pub(super) struct Metering(Budget);

impl Metering {
    pub fn start(mut budget: Budget) -> Self {
        let kills = KILLS.load(Relaxed);
        if budget.is_light {
            budget = Budget { time: budget.time.min(LIGHT_TIME), memory: budget.memory.min(LIGHT_MEMORY), ..budget };
        } else {
            HEAVY_SCRIPTS.fetch_add(1, Relaxed);
        }
        TERMS.set(Some(Terms { started: Instant::now(), budget, kills }));
        Self(budget)
    }

    pub fn memory(&self) -> usize {
        self.0.memory
    }
}

impl Drop for Metering {
    fn drop(&mut self) {
        if !self.0.is_light {
            HEAVY_SCRIPTS.fetch_sub(1, Relaxed);
        }
        TERMS.set(None);
        STOP.set(None);
        ELAPSED.take();
    }
}

/// Stops the scripts that are running on workers, and tells whether there were any.
pub(crate) fn kill_all() -> bool {
    let any = HEAVY_SCRIPTS.load(Relaxed) > 0;
    KILLS.fetch_add(1, Relaxed);
    any
}

pub(super) fn is_light() -> bool {
    TERMS.get().is_some_and(|terms| terms.budget.is_light)
}

/// Stops the script, and gives the first reason that there was.
#[cold]
pub(super) fn stop(reason: Stop) -> Stop {
    let first = STOP.get().unwrap_or(if is_light() { Stop::Heavy } else { reason });
    STOP.set(Some(first));
    first
}

/// Fails if the script has been stopped.
#[inline]
pub(super) fn status() -> Result<(), Stop> {
    STOP.get().map_or(Ok(()), Err)
}

/// Reads the clock, and stops the script if its time is up.
pub(super) fn check() -> Result<(), Stop> {
    afford(Duration::ZERO)
}

/// Comes before work that cannot be interrupted, and stops the script if there is no time for it.
pub(super) fn afford(work: Duration) -> Result<(), Stop> {
    let Some(Terms { started, budget, kills }) = TERMS.get() else { return Ok(()) };
    ELAPSED.set(started.elapsed());
    if ELAPSED.get() + work > budget.time {
        Err(stop(Stop::Time))
    } else if KILLS.load(Relaxed) != kills {
        Err(stop(Stop::Killed))
    } else {
        status()
    }
}

pub(super) fn time_at_last_check() -> Duration {
    ELAPSED.get()
}

/// Counts work in Rust, where Lua's hook does not fire.
#[inline]
pub(super) fn spend(steps: usize) -> Result<(), Stop> {
    let total = STEPS.get() + steps;
    STEPS.set(total % STEPS_PER_CHECK);
    if total < STEPS_PER_CHECK { Ok(()) } else { check() }
}

/// Comes before a buffer outside Lua's heap grows to `len` bytes.
#[inline]
pub(super) fn fit(len: usize) -> Result<(), Stop> {
    if TERMS.get().is_some_and(|terms| len > terms.budget.memory) { Err(stop(Stop::Memory)) } else { Ok(()) }
}
