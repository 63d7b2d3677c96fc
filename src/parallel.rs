//! Bulk work on a private `rayon` pool.
//!
//! Bulk work often runs while its caller holds a reservation. On a shared
//! pool that deadlocks: the workers may all be waiting for that reservation,
//! and a caller that is itself a worker steals such jobs while it waits.

use std::cmp::Ordering;

use rayon::prelude::*;

use crate::tuning::PARALLEL_FROM_LEN;

/// Runs steps in parallel when the job is large, and in place when it is not.
#[derive(Clone, Copy)]
pub struct Workers {
    in_pool: bool,
}

/// Runs a `job` over `len` items. Its threads have ended when this returns.
pub fn run<R: Send>(len: usize, job: impl FnOnce(Workers) -> R + Send) -> R {
    if len < PARALLEL_FROM_LEN {
        return job(Workers { in_pool: false });
    }
    let in_pool = || {
        rayon::ThreadPoolBuilder::new()
            .build_scoped(rayon::ThreadBuilder::run, |pool| pool.install(|| job(Workers { in_pool: true })))
            .expect("failed to start worker threads")
    };
    // A fresh thread belongs to no pool, so it blocks without stealing.
    std::thread::scope(|scope| scope.spawn(in_pool).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Workers {
    pub fn sort<T: Send>(self, items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
        if self.in_pool { items.par_sort_unstable_by(compare) } else { items.sort_unstable_by(compare) }
    }

    pub fn join<A: Send, B: Send>(self, a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B) {
        if self.in_pool { rayon::join(a, b) } else { (a(), b()) }
    }

    /// The results of `make` for `0..len`.
    pub fn generate<T: Send>(self, len: usize, make: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
        if self.in_pool { (0..len).into_par_iter().map(make).collect() } else { (0..len).map(make).collect() }
    }
}
