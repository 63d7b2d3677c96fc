//! Running threads so that a fault fails the test instead of hanging it.
//!
//! Tests do a fixed amount of work and never race the wall clock, so a busy
//! machine makes them slower and nothing else.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Barrier, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// How long to wait for something that takes a few seconds on an idle machine.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// `ZSTORE_TEST_SCALE` multiplies the rounds of the long tests: 0.1 suits a sanitizer, 20 a soak.
fn scale() -> f64 {
    std::env::var("ZSTORE_TEST_SCALE").map_or(1.0, |text| text.parse().expect("ZSTORE_TEST_SCALE must be a number"))
}

pub fn scaled(rounds: usize) -> usize {
    (rounds as f64 * scale()).ceil() as usize
}

/// Runs `test`, and fails if it does not finish.
///
/// Such tests take turns, so that each has every core for its own threads to race on.
pub fn watchdog(test: impl FnOnce() + Send + 'static) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (running, finished) = mpsc::channel::<()>();
    let test = thread::spawn(move || {
        let _running = running;
        test();
    });
    let outcome = finished.recv_timeout(PATIENCE.mul_f64(scale().max(1.0)));
    assert_ne!(outcome, Err(RecvTimeoutError::Timeout), "the test is stuck");
    test.join().unwrap_or_else(|panic| resume_unwind(panic));
}

/// Runs `work(0)` to `work(threads - 1)` at once.
pub fn in_parallel<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|index| scope.spawn(move || work(index))).collect();
        running.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

/// Calls `round(thread)` over and over on other threads, at least once on each, until `main` ends.
pub fn beside<T>(threads: usize, round: impl Fn(usize) + Sync, main: impl FnOnce() -> T) -> T {
    struct SetOnDrop<'a>(&'a AtomicBool);

    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }

    let (done, round) = (&AtomicBool::new(false), &round);
    let started = &Barrier::new(threads + 1);
    thread::scope(|scope| {
        let _also_on_panic = SetOnDrop(done);
        for index in 0..threads {
            scope.spawn(move || {
                started.wait();
                round(index);
                while !done.load(SeqCst) {
                    round(index);
                }
            });
        }
        started.wait();
        main()
    })
}

/// Waits for something that a background thread does in its own time.
#[track_caller]
pub fn eventually(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE / 5, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Gives other threads a chance to block. Tests must be right whether or not they did.
pub fn let_others_block() {
    thread::sleep(Duration::from_millis(30));
}

/// Makes this thread give up its core before about one in `one_in` of the store's atomic steps.
#[cfg(zstore_hooks)]
pub fn inject_yields(one_in: u32) {
    let mut rng = fastrand::Rng::new();
    zstore::hooks::set(Some(Box::new(move || {
        if rng.u32(..one_in) == 0 {
            // A long stall lets other threads run whole commands inside this one.
            let turns = if rng.u32(..8) == 0 { 12 } else { 1 };
            (0..turns).for_each(|_| thread::yield_now());
        }
    })));
}

#[cfg(not(zstore_hooks))]
pub fn inject_yields(_one_in: u32) {}
