//! A sliding-window rate limiter with one key for each client.
//!
//! A key holds the client's admitted requests, scored by time. A transaction makes
//! "forget old requests, count, admit" one step, and a TTL removes idle clients.
//!
//! Run with `cargo run --release --example rate_limiter`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use zstore::{Error, ScoreRange, Store};

const LIMIT: usize = 20;
const WINDOW: Duration = Duration::from_millis(250);

const CLIENTS: usize = 1000;
const THREADS: usize = 16;
const REQUESTS_PER_THREAD: usize = 50_000;

type Millis = u128;

#[derive(Default)]
struct RateLimiter {
    store: Store,
    next_request: AtomicU64,
}

impl RateLimiter {
    /// Returns the time of admission, or `None` if the client is over its limit.
    fn admit(&self, client: &str) -> Result<Option<Millis>, Error> {
        self.store.transaction([client], |tx| {
            let now = tx.now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
            let too_old = ScoreRange::new(..=now as f64 - WINDOW.as_millis() as f64)?;
            tx.zremrange(client, too_old);
            if tx.zcard(client) >= LIMIT {
                return Ok(None);
            }

            let request = self.next_request.fetch_add(1, Relaxed);
            tx.zadd(client, request.to_be_bytes(), now as f64)?;
            tx.expire(client, WINDOW);
            Ok(Some(now))
        })
    }
}

fn main() -> Result<(), Error> {
    let limiter = RateLimiter::default();
    let start = Instant::now();
    let logs = thread::scope(|scope| {
        let threads = [(); THREADS].map(|()| scope.spawn(|| send_requests(&limiter)));
        threads.map(|thread| thread.join().unwrap())
    });
    let elapsed = start.elapsed();

    let mut admissions: HashMap<String, Vec<Millis>> = HashMap::new();
    for log in logs {
        for (client, time) in log? {
            admissions.entry(client).or_default().push(time);
        }
    }
    let admitted: usize = admissions.values().map(Vec::len).sum();
    let requests = THREADS * REQUESTS_PER_THREAD;
    println!("{THREADS} threads sent {requests} requests in {elapsed:.2?}, and {admitted} were admitted.");

    assert_eq!(admissions.len(), CLIENTS, "a client was never admitted");
    let busiest = admissions.into_values().map(most_in_one_window).max();
    assert_eq!(busiest, Some(LIMIT));
    println!("Verified: no client of {CLIENTS} got more than {LIMIT} in any {WINDOW:?}.");

    thread::sleep(2 * WINDOW);
    assert!(limiter.store.keys("*").is_empty());
    println!("Verified: every idle client's key has expired.");
    Ok(())
}

/// Returns who was admitted, and when. Half of all requests come from one greedy client.
fn send_requests(limiter: &RateLimiter) -> Result<Vec<(String, Millis)>, Error> {
    let mut log = Vec::new();
    for _ in 0..REQUESTS_PER_THREAD {
        let id = if fastrand::bool() { 0 } else { fastrand::usize(..CLIENTS) };
        let client = format!("client:{id}");
        if let Some(time) = limiter.admit(&client)? {
            log.push((client, time));
        }
    }
    Ok(log)
}

fn most_in_one_window(mut times: Vec<Millis>) -> usize {
    times.sort();
    let in_window_from =
        |first: usize| times[first..].partition_point(|&time| time < times[first] + WINDOW.as_millis());
    (0..times.len()).map(in_window_from).max().unwrap_or(0)
}
