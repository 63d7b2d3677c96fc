//! This process's memory.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const SAMPLE_EVERY: Duration = Duration::from_millis(10);

pub fn resident() -> usize {
    memory_stats::memory_stats().expect("the system reports resident memory").physical_mem
}

/// Bytes allocated and not yet freed. Unlike resident memory, this shows garbage that fills the gaps of an old heap.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn in_use() -> usize {
    // SAFETY: it takes no arguments, and locks each arena while it counts it.
    let heap = unsafe { nix::libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub use resident as in_use;

/// Runs `work`, and returns the most that resident memory rose meanwhile.
pub fn peak_during<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = resident();
    thread::scope(|scope| {
        let (running, finished) = mpsc::channel::<()>();
        let sampler = scope.spawn(move || {
            let mut peak = 0;
            while finished.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(resident());
            }
            peak.max(resident())
        });
        let result = work();
        drop(running);
        (result, sampler.join().expect("the sampler panicked").saturating_sub(before))
    })
}
