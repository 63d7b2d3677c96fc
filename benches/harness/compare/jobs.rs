//! The timed jobs that are not a mix of calls on threads.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cpu_time::ThreadTime;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use zstore::Members;

use crate::contenders::{Algebra, Contender, ScanPlan};
use crate::dataset::Dataset;
use crate::memory;
use crate::threads::Stopwatch;

const SEED: u64 = 1;

/// The thread's CPU clock needs a system call, so it is read once in this many calls.
const CALLS_PER_CPU_READING: usize = 128;

/// Range removal takes out at most about this many members in a round.
const REMOVED_PER_ROUND: usize = 30_000;

const SECOND_SOURCE: &[u8] = b"second";

pub struct Growth {
    pub members_per_second: f64,
    pub longest_call: Duration,
    /// Without the time for which the thread was off its core.
    pub longest_call_on_cpu: Duration,
}

/// Fills the sets, timing every call.
pub fn grow(contender: &impl Contender, dataset: &Dataset) -> Growth {
    let (mut longest_call, mut longest_call_on_cpu) = (Duration::ZERO, Duration::ZERO);
    let mut contents = dataset.contents(SEED).peekable();
    let start = Stopwatch::start();
    while contents.peek().is_some() {
        let (cpu, mut last, mut longest) = (ThreadTime::now(), Instant::now(), Duration::ZERO);
        for (key, member, score) in contents.by_ref().take(CALLS_PER_CPU_READING) {
            contender.zadd(key, member, score);
            let now = Instant::now();
            (longest, last) = (longest.max(now - last), now);
        }
        longest_call = longest_call.max(longest);
        if longest > longest_call_on_cpu {
            longest_call_on_cpu = longest_call_on_cpu.max(longest.min(cpu.elapsed()));
        }
    }
    dataset.settle(contender);
    let members_per_second = dataset.total() as f64 / start.charge(contender, 1);
    Growth { members_per_second, longest_call, longest_call_on_cpu }
}

/// Resident bytes per key, or per member if there is one key.
pub fn resident_bytes(contender: &impl Contender, dataset: &Dataset) -> f64 {
    let before = memory::resident();
    dataset.fill(contender, SEED);
    let units = if dataset.keys.len() > 1 { dataset.keys.len() } else { dataset.members.len() };
    memory::resident().saturating_sub(before) as f64 / units as f64
}

/// Members removed per second, by score. They are put back afterwards, untimed.
pub fn remove_ranges(contender: &impl Contender, dataset: &Dataset, width: usize, seed: u64) -> Result<f64> {
    let key = dataset.keys.get(0);
    // There is about one member to each unit of score.
    let mut slots: Vec<_> = (0..dataset.total() / width).collect();
    slots.shuffle(&mut SmallRng::seed_from_u64(seed));
    slots.truncate(REMOVED_PER_ROUND / width);
    let mut chosen = vec![false; dataset.total() / width];
    slots.iter().for_each(|&slot| chosen[slot] = true);
    let mut doomed = Members::new();
    contender.scan(key, &ScanPlan::new(1000, None), |member, score| {
        if chosen.get(score as usize / width) == Some(&true) {
            doomed.push(member, score);
        }
        true
    });

    let start = Stopwatch::start();
    let remove = |slot: &usize| contender.remove_range(key, (slot * width) as f64..((slot + 1) * width) as f64);
    let removed: usize = slots.iter().map(remove).sum();
    contender.settle(key);
    let seconds = start.charge(contender, 1);

    ensure!(removed == doomed.len(), "removed {removed} members where {} were in range", doomed.len());
    doomed.iter().for_each(|(member, score)| contender.zadd(key, member, score));
    contender.settle(key);
    Ok(removed as f64 / seconds)
}

/// Adds a set of the same size that shares every other member with the first.
pub fn add_second_source(contender: &impl Contender, dataset: &Dataset) {
    for (index, (_, member, score)) in dataset.contents(SEED + 1).enumerate() {
        let mut member = member.to_vec();
        if index % 2 == 1 {
            member[0].make_ascii_uppercase();
        }
        contender.zadd(SECOND_SOURCE, &member, score);
    }
    contender.settle(SECOND_SOURCE);
}

/// Members of both sources combined per second.
pub fn combine(contender: &impl Contender, dataset: &Dataset, how: Algebra, duration: Duration) -> Result<f64> {
    let len = dataset.members.len();
    let expected = match how {
        Algebra::Union => len + len / 2,
        Algebra::Intersection => len.div_ceil(2),
        Algebra::Difference => len / 2,
    };
    repeat_for(contender, duration, || {
        let stored = contender.combine(how, b"result", [dataset.keys.get(0), SECOND_SOURCE]);
        contender.settle(b"result");
        ensure!(stored == expected, "stored {stored} members, not {expected}");
        Ok(2 * len)
    })
}

pub fn parallel_scan(contender: &impl Contender, dataset: &Dataset, duration: Duration) -> Result<f64> {
    repeat_for(contender, duration, || {
        let scanned = black_box(contender.parallel_scan(dataset.keys.get(0))).members as usize;
        ensure!(scanned == dataset.total(), "scanned {scanned} members of {}", dataset.total());
        Ok(scanned)
    })
}

/// Runs `work`, which may use every core, at least once, and returns the rate of what it counts.
fn repeat_for(contender: &impl Contender, duration: Duration, mut work: impl FnMut() -> Result<usize>) -> Result<f64> {
    let (start, mut done) = (Stopwatch::start(), 0);
    while done == 0 || start.elapsed() < duration {
        done += work()?;
    }
    Ok(done as f64 / start.charge(contender, usize::MAX))
}
