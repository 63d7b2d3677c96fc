//! Times threads of calls and scans on one contender.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::contenders::{Contender, Kind, ScanPlan};
use crate::dataset::Dataset;
use crate::digest::Digest;
use crate::mix::{Choice, Chooser, Mix, Op};
use crate::threads::{Stop, run_for};

/// Requests are drawn this many at a time, so that the harness's own cache
/// misses overlap and add little to each call.
const BATCH: usize = 64;

/// What one thread does.
#[derive(Clone)]
pub enum Role {
    Calls(Mix),
    Scans,
}

impl Role {
    /// An operation of this role that `kind` cannot do.
    pub fn beyond(&self, kind: Kind) -> Option<Op> {
        match self {
            Self::Calls(mix) => mix.ops().find(|op| !op.runs_on(kind)),
            Self::Scans => None,
        }
    }
}

/// What a latency is the latency of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Call(Op),
    /// The time in which a scan delivers COUNT members.
    ScanPage,
}

#[derive(Default)]
pub struct Tally {
    pub calls: u64,
    pub scanned: u64,
    pub full_scans: u64,
    /// In nanoseconds.
    pub latencies: BTreeMap<Step, Histogram<u64>>,
}

impl Tally {
    fn histogram(&mut self, step: Step) -> &mut Histogram<u64> {
        self.latencies.entry(step).or_insert_with(|| Histogram::new(3).expect("3 digits are in range"))
    }

    fn record(&mut self, step: Step, took: Duration) {
        self.histogram(step).record(took.as_nanos() as u64).expect("the histogram grows");
    }

    fn merge(mut self, other: Self) -> Self {
        self.calls += other.calls;
        self.scanned += other.scanned;
        self.full_scans += other.full_scans;
        for (step, latencies) in other.latencies {
            *self.histogram(step) += latencies;
        }
        self
    }
}

/// Reading the clock costs as much as the fastest calls, so a pass measures
/// either rates or latencies.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Rates,
    Latencies,
}

/// Timestamps that keep rising from one pass on a contender to the next.
pub struct Clock(AtomicU64);

impl Clock {
    pub fn after(dataset: &Dataset) -> Self {
        Self(AtomicU64::new(dataset.total() as u64))
    }
}

pub struct Workload<'a> {
    dataset: &'a Dataset,
    roles: Vec<Role>,
    plan: ScanPlan,
    keys: Chooser,
    members: Chooser,
}

struct Request<'a> {
    op: Op,
    key_index: usize,
    key: &'a [u8],
    member: &'a [u8],
    score: f64,
}

impl<'a> Workload<'a> {
    pub fn new(dataset: &'a Dataset, roles: Vec<Role>, choice: Choice, plan: ScanPlan) -> Self {
        let keys = Chooser::new(choice, dataset.keys.len());
        let members = Chooser::new(choice, dataset.members.len());
        Self { dataset, roles, plan, keys, members }
    }

    /// Returns the work done and the seconds charged, the order index's catching up included.
    pub fn run(
        &self,
        contender: &impl Contender,
        clock: &Clock,
        pass: Pass,
        duration: Duration,
        seed: u64,
    ) -> (Tally, f64) {
        let (start, tallies) = run_for(duration, self.roles.len(), |index, stop| {
            let rng = SmallRng::seed_from_u64(seed.rotate_left(32) ^ !(index as u64));
            match &self.roles[index] {
                Role::Calls(mix) => self.make_calls(contender, clock, mix, pass, rng, stop),
                Role::Scans => self.make_scans(contender, pass, rng, stop),
            }
        });
        self.dataset.settle(contender);
        let seconds = start.charge(contender, self.roles.len());
        (tallies.into_iter().fold(Tally::default(), Tally::merge), seconds)
    }

    fn make_calls(
        &self,
        contender: &impl Contender,
        clock: &Clock,
        mix: &Mix,
        pass: Pass,
        mut rng: SmallRng,
        stop: &Stop,
    ) -> Tally {
        let urn = mix.urn();
        let timestamps = mix.ops().any(|op| matches!(op, Op::Queue | Op::Limit));
        let (mut tally, mut digest) = (Tally::default(), Digest::default());
        let mut batch = Vec::with_capacity(BATCH);
        loop {
            self.draw_batch(&urn, &mut rng, &mut batch);
            let first_tick = if timestamps { clock.0.fetch_add(BATCH as u64, Relaxed) } else { 0 };
            for (request, now) in batch.iter().zip(first_tick..) {
                if stop.is_raised() {
                    black_box(digest);
                    return tally;
                }
                let start = (pass == Pass::Latencies).then(Instant::now);
                self.call(contender, request, now, &mut rng, &mut digest);
                if let Some(start) = start {
                    tally.record(Step::Call(request.op), start.elapsed());
                }
                tally.calls += 1;
            }
        }
    }

    fn draw_batch(&self, urn: &[Op], rng: &mut SmallRng, batch: &mut Vec<Request<'a>>) {
        let Dataset { keys, members, .. } = self.dataset;
        let indexes: [_; BATCH] = std::array::from_fn(|_| (self.keys.draw(rng), self.members.draw(rng)));
        batch.clear();
        batch.extend(indexes.iter().map(|&(key_index, member_index)| Request {
            op: *urn.choose(rng).expect("a mix is not empty"),
            key_index,
            key: keys.get(key_index),
            member: members.get(member_index),
            score: self.dataset.random_score(rng),
        }));
        // A real caller has its arguments in cache.
        let ends = |name: &[u8]| name[0] ^ name[name.len() - 1];
        black_box(batch.iter().fold(0, |sum, request| sum ^ ends(request.key) ^ ends(request.member)));
    }

    #[inline]
    fn call(
        &self,
        contender: &impl Contender,
        request: &Request<'_>,
        now: u64,
        rng: &mut SmallRng,
        digest: &mut Digest,
    ) {
        let &Request { op, key_index, key, member, score } = request;
        let Dataset { keys, members, .. } = self.dataset;
        match op {
            Op::Zadd => contender.zadd(key, member, score),
            // Up to 1% of the range of scores, so that the member really moves.
            Op::Zincrby => _ = black_box(contender.zincr(key, member, score / 100.0)),
            Op::Zrem => _ = black_box(contender.zrem(key, member)),
            Op::Readd => {
                contender.zrem(key, member);
                contender.zadd(key, member, score);
            }
            Op::Queue => {
                contender.zadd(key, &event_name(now), now as f64);
                contender.pop_min(key, digest);
            }
            Op::Limit => {
                // On average a window sees as many requests as the limit allows.
                let window = (now - self.dataset.total() as u64) as f64..now as f64;
                black_box(contender.admit(key, &event_name(now), window, members.len()));
            }
            Op::Transfer => {
                let other = (key_index + rng.random_range(1..keys.len())) % keys.len();
                contender.transfer(key, keys.get(other), member, score / 100.0);
            }
            Op::Zscore => _ = black_box(contender.zscore(key, member)),
            Op::Zrank => _ = black_box(contender.zrank(key, member)),
            Op::Top10 => contender.top(key, 10, digest),
        }
    }

    fn make_scans(&self, contender: &impl Contender, pass: Pass, mut rng: SmallRng, stop: &Stop) -> Tally {
        let mut tally = Tally::default();
        while !stop.is_raised() {
            let key = self.dataset.keys.get(self.keys.draw(&mut rng));
            tally.scanned += match pass {
                Pass::Rates => black_box(self.scan(contender, key, stop)).members,
                Pass::Latencies => black_box(self.scan_timing_pages(contender, key, stop, &mut tally)).members,
            };
            tally.full_scans += u64::from(!stop.is_raised());
        }
        tally
    }

    #[inline(never)]
    fn scan(&self, contender: &impl Contender, key: &[u8], stop: &Stop) -> Digest {
        let mut digest = Digest::default();
        contender.scan(key, &self.plan, |member, score| {
            digest.read(member, score);
            digest.members % 1024 != 0 || !stop.is_raised()
        });
        digest
    }

    fn scan_timing_pages(&self, contender: &impl Contender, key: &[u8], stop: &Stop, tally: &mut Tally) -> Digest {
        let (mut digest, mut start, mut in_page) = (Digest::default(), Instant::now(), 0);
        contender.scan(key, &self.plan, |member, score| {
            digest.read(member, score);
            in_page += 1;
            if in_page == self.plan.count {
                tally.record(Step::ScanPage, start.elapsed());
                (start, in_page) = (Instant::now(), 0);
            }
            !stop.is_raised()
        });
        if (in_page > 0 || digest.members == 0) && !stop.is_raised() {
            tally.record(Step::ScanPage, start.elapsed());
        }
        digest
    }
}

/// A 14-byte member that no other timestamp has.
fn event_name(now: u64) -> [u8; 14] {
    let mut name = *b"event:........";
    name[6..].copy_from_slice(&now.to_be_bytes());
    name
}
