//! A queue of delayed jobs, each run exactly once and never early.
//!
//! Jobs wait in "delayed", scored by when they are due. A scheduler moves due jobs
//! to "ready" in a transaction, and workers sleep in a blocking pop until one arrives.
//!
//! Run with `cargo run --release --example job_queue`.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use zstore::{Error, ScoreRange, Store};

const JOBS: usize = 20_000;
const WORKERS: usize = 4;
const LONGEST_DELAY: Duration = Duration::from_secs(1);

struct Queue {
    store: Store,
    opened: Instant,
}

impl Queue {
    /// Seconds since the queue was opened.
    fn now(&self) -> f64 {
        self.opened.elapsed().as_secs_f64()
    }

    fn submit(&self, job: &str, delay: Duration) -> Result<bool, Error> {
        self.store.zadd("delayed", job, self.now() + delay.as_secs_f64())
    }

    /// Releases jobs as they fall due, until none is left.
    fn schedule(&self) -> Result<(), Error> {
        while let Some((_, next_due)) = self.store.zrange("delayed", 0, 0).first() {
            thread::sleep(Duration::from_secs_f64((next_due - self.now()).max(0.0)));
            // A job is in one key or the other at every instant, never both or neither.
            self.store.transaction(["delayed", "ready"], |tx| {
                let due = ScoreRange::new(..=self.now())?;
                tx.zadd_multiple("ready", tx.zrange_by("delayed", due).iter())?;
                tx.zremrange("delayed", due);
                Ok::<_, Error>(())
            })?;
        }
        Ok(())
    }

    /// Runs jobs until told to stop, and returns their names.
    fn work(&self) -> Vec<Vec<u8>> {
        let mut finished = Vec::new();
        // A pop tries its keys in order, so "stop" is taken only once "ready" is empty.
        while let Some(popped) = self.store.bzpopmin(["ready", "stop"], None)
            && popped.key == b"ready"
        {
            for (job, due) in popped.members.iter() {
                assert!(due <= self.now(), "a job ran early");
                finished.push(job.to_vec());
            }
        }
        finished
    }

    fn stop_workers(&self) -> Result<usize, Error> {
        self.store.zadd_multiple("stop", (0..WORKERS).map(|worker| (worker.to_string(), 0.0)))
    }
}

fn main() -> Result<(), Error> {
    let queue = Queue { store: Store::new(), opened: Instant::now() };
    for id in 0..JOBS {
        queue.submit(&format!("job:{id}"), LONGEST_DELAY.mul_f64(fastrand::f64()))?;
    }

    let finished = thread::scope(|scope| {
        let workers = [(); WORKERS].map(|()| scope.spawn(|| queue.work()));
        let scheduled = queue.schedule();
        queue.stop_workers()?;
        scheduled.map(|()| workers.map(|worker| worker.join().unwrap()))
    })?;

    for (worker, jobs) in finished.iter().enumerate() {
        println!("Worker {worker} ran {} jobs.", jobs.len());
    }
    let runs = finished.concat();
    assert_eq!(runs.len(), JOBS, "a job was lost or repeated");
    assert_eq!(runs.iter().collect::<HashSet<_>>().len(), JOBS, "a job ran twice");
    println!("Verified: all {JOBS} jobs ran exactly once and none early, in {:.2} s.", queue.now());
    Ok(())
}
