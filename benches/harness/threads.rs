//! Runs pinned threads together for a set time.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use crossbeam_utils::CachePadded;

use crate::contenders::Contender;

/// Times work, and charges a contender for what its own threads do meanwhile.
pub struct Stopwatch {
    cpu: ProcessTime,
    wall: Instant,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { cpu: ProcessTime::now(), wall: Instant::now() }
    }

    pub fn elapsed(&self) -> Duration {
        self.wall.elapsed()
    }

    /// The time that has passed or, if it is longer, the time that all the CPU work
    /// would have taken on the cores that `threads` callers can use.
    pub fn charge(&self, contender: &impl Contender, threads: usize) -> f64 {
        let (wall, cpu) = (self.wall.elapsed().as_secs_f64(), self.cpu.elapsed().as_secs_f64());
        let cores = thread::available_parallelism().map_or(1, usize::from).min(threads);
        // The process's CPU time includes zstore's threads even in a peer's turn.
        if contender.has_background_threads() { wall.max(cpu / cores as f64) } else { wall }
    }
}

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
/// raises `stop` after `duration`. Returns a stopwatch started when they were let go, and their results.
pub fn run_for<T: Send>(
    duration: Duration,
    threads: usize,
    work: impl Fn(usize, &Stop) -> T + Sync,
) -> (Stopwatch, Vec<T>) {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    let (stop, barrier) = (Stop::default(), Barrier::new(threads + 1));
    // A lock wakes all its readers at once. A barrier lets them out one by one, each behind the busy ones.
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let closed = gate.write();
        let spawn = |index| {
            let core = cores.iter().cycle().nth(index).copied();
            let (stop, barrier, gate, work) = (&stop, &barrier, &gate, &work);
            // The name lets `perf report --comm timed` leave out the filling.
            let thread = thread::Builder::new().name("timed".into()).spawn_scoped(scope, move || {
                core.map(core_affinity::set_for_current);
                barrier.wait();
                drop(gate.read());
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
        let start = Stopwatch::start();
        drop(closed);
        thread::sleep(duration);
        stop.raise();
        (start, handles.into_iter().map(|handle| handle.join().expect("a timed thread panicked")).collect())
    })
}
