//! Bulk work on a private `rayon` pool.
//!
//! Bulk work often runs while its caller holds a reservation. On a shared
//! pool that deadlocks: the workers may all be waiting for that reservation,
//! and a caller that is itself a worker steals such jobs while it waits.

use std::cmp::Ordering;
use std::ops::Range;
use std::panic::resume_unwind;
use std::thread;

use rayon::prelude::*;
use rayon::{ThreadBuilder, ThreadPoolBuilder};

use crate::position::Position;
use crate::tuning::PARALLEL_FROM_LEN;

/// Runs steps in parallel when the job is large, and in place when it is not.
#[derive(Clone, Copy)]
pub struct Workers {
    in_pool: bool,
}

/// Runs a `job` over `len` items, on the calling thread if it is small or no threads can be started.
/// Any threads have ended when this returns.
pub fn run<R: Send>(len: usize, job: impl FnOnce(Workers) -> R + Send) -> R {
    let mut job = Some(job);
    let mut run_job = |in_pool| job.take().expect("a job that has started returns or panics")(Workers { in_pool });
    let pooled = if len < PARALLEL_FROM_LEN { None } else { in_new_pool(|| run_job(true)) };
    pooled.unwrap_or_else(|| run_job(false))
}

/// `None`, without having called `job`, if the system refuses a thread.
fn in_new_pool<R: Send>(job: impl FnOnce() -> R + Send) -> Option<R> {
    let in_pool = || ThreadPoolBuilder::new().build_scoped(ThreadBuilder::run, |pool| pool.install(job)).ok();
    // A fresh thread belongs to no pool, so it blocks without stealing.
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, in_pool).ok()?;
        thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Few enough items to sort in cache.
const GROUP_LEN: usize = 4096;

impl Workers {
    /// Splits at the median and leaves the pieces to the standard sort, which is twice as fast as rayon's.
    pub fn sort<T: Send>(self, items: &mut [T], compare: &(impl Fn(&T, &T) -> Ordering + Sync)) {
        self.sort_on(if self.in_pool { rayon::current_num_threads() } else { 1 }, items, compare);
    }

    fn sort_on<T: Send>(self, threads: usize, items: &mut [T], compare: &(impl Fn(&T, &T) -> Ordering + Sync)) {
        let is_run = |order| items.is_sorted_by(|a, b| compare(a, b) != order);
        if threads < 2 || items.len() < GROUP_LEN || is_run(Ordering::Greater) || is_run(Ordering::Less) {
            return items.sort_unstable_by(compare);
        }
        let (low, _, high) = items.select_nth_unstable_by(items.len() / 2, compare);
        self.join(|| self.sort_on(threads / 2, low, compare), || self.sort_on(threads.div_ceil(2), high, compare));
    }

    /// Deals `len` items out to small groups of neighbouring positions, and returns what `finish` makes of
    /// each group, in position order. The groups, a power of two in number, cover equal spans. A group's items
    /// are in the order produced. `produce` makes the items of some range of `0..len`.
    ///
    /// Positions are uniform, so this does most of a sort's work in one pass.
    pub fn group_by_position<T: Send, I: Iterator<Item = (Position, T)>, R: Send>(
        self,
        len: usize,
        produce: impl Fn(Range<usize>) -> I + Sync,
        finish: impl Fn(Vec<(Position, T)>) -> R + Sync + Send,
    ) -> Vec<R> {
        // More streams of writes than this evict each other from the cache.
        const MOST_GROUP_BITS: u32 = 6;
        let Some(bits) = (len / GROUP_LEN).checked_ilog2().filter(|&bits| bits > 0) else {
            return vec![finish(produce(0..len).collect())];
        };
        let (bits, dealers) = (bits.min(MOST_GROUP_BITS), if self.in_pool { rayon::current_num_threads() } else { 1 });
        let deal = |dealer| {
            let share = (len / dealers) >> bits;
            // A hand's size strays from its share by about the square root, and by more if items repeat.
            let room = share + 4 * share.isqrt() + share / 16;
            let mut hands: Vec<_> = (0..1 << bits).map(|_| Vec::with_capacity(room)).collect();
            let items = produce(len * dealer / dealers..len * (dealer + 1) / dealers);
            items.for_each(|item| hands[item.0.bits(0, bits as u8)].push(item));
            hands.into_iter()
        };
        let mut dealt = self.map((0..dealers).collect(), deal);
        let groups = (0..1 << bits).map(|_| dealt.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>());
        self.map(groups.collect(), |hands| {
            let mut group = Vec::with_capacity(hands.iter().map(Vec::len).sum());
            hands.into_iter().for_each(|hand| group.extend(hand));
            finish(group)
        })
    }

    pub fn join<A: Send, B: Send>(self, a: impl FnOnce() -> A + Send, b: impl FnOnce() -> B + Send) -> (A, B) {
        if self.in_pool { rayon::join(a, b) } else { (a(), b()) }
    }

    pub fn map<T: Send, R: Send>(self, items: Vec<T>, map: impl Fn(T) -> R + Sync + Send) -> Vec<R> {
        if self.in_pool { items.into_par_iter().map(map).collect() } else { items.into_iter().map(map).collect() }
    }
}
