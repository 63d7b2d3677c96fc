//! A store's one background thread. It frees large garbage, sweeps out expired
//! keys, times out blocked futures and asks for huge pages. No command depends on it to finish.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Engine;
use super::expiry::{SHARDS, Swept};
use crate::clock::Clock;
use crate::reclaim::{self, GracePeriod, huge_pages};
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicBool, thread};
use crate::tuning::SWEEP_INTERVAL;

const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// The longest that one round spends on huge pages.
const MOST_MERGING: Duration = Duration::from_millis(100);
/// Rests this many times as long as a sweep spent on keys that it kept.
const REST_FACTOR: f64 = 9.0;

/// Owns an engine and its thread, which stops when this is dropped.
pub struct Janitor {
    // Fields drop in order: the thread stops, the engine goes, and then its garbage.
    _thread: Running,
    pub engine: Arc<Engine>,
    _garbage: CollectOnDrop,
}

struct Running {
    /// Relaxed: `unpark` publishes it.
    stop: Arc<AtomicBool>,
    thread: Option<thread::JoinHandle<()>>,
}

struct CollectOnDrop;

impl Janitor {
    pub fn start(clock: Clock) -> Self {
        let (engine, stop) = (Engine::new(clock), Arc::new(AtomicBool::new(false)));
        let work = {
            let (engine, stop) = (Arc::clone(&engine), Arc::clone(&stop));
            move || engine.keep_tidy(&stop)
        };
        let thread =
            thread::Builder::new().name("zstore-janitor".into()).spawn(work).expect("failed to start a thread");
        engine.janitor.get_or_init(|| thread.thread().clone());
        Janitor { _thread: Running { stop, thread: Some(thread) }, engine, _garbage: CollectOnDrop }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        // A waker run by the janitor may drop the last handle.
        if let Some(handle) = self.thread.take().filter(|handle| handle.thread().id() != thread::current().id()) {
            handle.thread().unpark();
            // A panic there has been reported already.
            let _ = handle.join();
        }
    }
}

impl Drop for CollectOnDrop {
    fn drop(&mut self) {
        GracePeriod::start().is_over();
        reclaim::release_caches();
    }
}

impl Engine {
    fn keep_tidy(&self, stop: &AtomicBool) {
        let mut next_sweep = Instant::now() + SWEEP_INTERVAL;
        loop {
            let until = self.blocked.wake_overdue().map_or(next_sweep, |timeout| timeout.min(next_sweep));
            if stop.load(Relaxed) {
                return;
            }
            thread::park_timeout(until.saturating_duration_since(Instant::now()));
            self.landfill.empty(|| _ = self.blocked.wake_overdue());
            if next_sweep <= Instant::now() {
                let rest = if self.has_deadlines() { self.sweep_all() } else { IDLE_INTERVAL };
                // Moves the epoch on for garbage that threads handed over before they went idle.
                GracePeriod::start().is_over();
                reclaim::release_caches();
                self.merge_pages(stop);
                next_sweep = Instant::now() + rest;
            }
        }
    }

    fn merge_pages(&self, stop: &AtomicBool) {
        let start = Instant::now();
        while start.elapsed() < MOST_MERGING && huge_pages::merge_next_region() && !stop.load(Relaxed) {
            self.blocked.wake_overdue();
        }
    }

    /// Returns how long to rest. Removing keys earns no rest, so expiry keeps up with any writer.
    fn sweep_all(&self) -> Duration {
        let (start, mut total) = (Instant::now(), Swept::default());
        for index in 0..SHARDS {
            let swept = self.sweep(index);
            total = Swept { examined: total.examined + swept.examined, kept: total.kept + swept.kept };
            self.blocked.wake_overdue();
        }
        let wasted = total.kept as f64 / total.examined.max(1) as f64;
        start.elapsed().mul_f64(wasted * REST_FACTOR).max(SWEEP_INTERVAL)
    }
}
