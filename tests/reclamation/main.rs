//! Memory comes back, and stays near the size of the live data.

#[path = "../support/mod.rs"]
mod support;

mod allocator;
mod bounds;
mod churn;
mod leaks;
mod loads;

use std::time::{Duration, Instant};

use support::threads::{PATIENCE, watchdog};

const KIB: usize = 1024;

/// The bytes that one test has allocated and not freed.
#[derive(Clone, Copy)]
struct Meter {
    baseline: usize,
}

impl Meter {
    fn start() -> Self {
        Self { baseline: settled_bytes() }
    }

    fn used(self) -> usize {
        allocator::live_bytes().saturating_sub(self.baseline)
    }

    /// What is used once retired memory has been freed.
    fn settled(self) -> usize {
        settled_bytes().saturating_sub(self.baseline)
    }

    fn peak_during(self, work: impl FnOnce()) -> usize {
        allocator::peak_bytes_during(work).saturating_sub(self.baseline)
    }

    /// Waits for the use to fall to `limit`, calling `meanwhile` and nothing else.
    #[track_caller]
    fn assert_falls_to(self, limit: usize, meanwhile: impl Fn()) {
        let start = Instant::now();
        while self.used() > limit {
            assert!(start.elapsed() < PATIENCE / 5, "{} bytes are still used, not {limit}", self.used());
            meanwhile();
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

fn settled_bytes() -> usize {
    loop {
        let before = allocator::live_bytes();
        zstore::reclaim();
        std::thread::sleep(Duration::from_millis(10));
        if allocator::live_bytes() >= before {
            return before;
        }
    }
}

/// The allocator counts for the whole process, so this relies on the watchdog running one test at a time.
fn metered(test: fn(Meter)) {
    watchdog(move || test(Meter::start()));
}

/// Fourteen bytes, like a typical id.
fn players(len: usize) -> zstore::Members {
    let mut members = zstore::Members::with_capacity(len, len * 14);
    (0..len).for_each(|number| members.push(player(number).as_bytes(), number as f64));
    members
}

fn player(number: usize) -> String {
    format!("player{number:08}")
}
