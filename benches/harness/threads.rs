//! Runs pinned threads together for a set time.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

#[derive(Default)]
pub struct Stop(CachePadded<AtomicBool>);

impl Stop {
    pub fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Runs `work(index, stop)` on `threads` threads, dealt out over the cores, and
/// raises `stop` after `duration`. Returns when they were let go, and their results.
pub fn run_for<T: Send>(
    duration: Duration,
    threads: usize,
    work: impl Fn(usize, &Stop) -> T + Sync,
) -> (Instant, Vec<T>) {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    let (stop, barrier) = (Stop::default(), Barrier::new(threads + 1));
    thread::scope(|scope| {
        let spawn = |index| {
            let core = cores.iter().cycle().nth(index).copied();
            let (stop, barrier, work) = (&stop, &barrier, &work);
            // The name lets `perf report --comm timed` leave out the filling.
            let thread = thread::Builder::new().name("timed".into()).spawn_scoped(scope, move || {
                core.map(core_affinity::set_for_current);
                barrier.wait();
                barrier.wait();
                work(index, stop)
            });
            // Unwinding would wait for ever on the threads at the barrier.
            thread.unwrap_or_else(|error| {
                eprintln!("error: cannot start thread {} of {threads}: {error}", index + 1);
                std::process::exit(1)
            })
        };
        let handles: Vec<_> = (0..threads).map(spawn).collect();
        barrier.wait();
        let start = Instant::now();
        barrier.wait();
        thread::sleep(duration);
        stop.raise();
        (start, handles.into_iter().map(|handle| handle.join().expect("a timed thread panicked")).collect())
    })
}
