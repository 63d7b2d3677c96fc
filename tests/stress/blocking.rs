//! Blocking pops under load: no wake-up is lost, and each member goes to one caller.

use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use zstore::{End, Popped, Store};

use crate::support::threads::{beside, in_parallel, inject_yields, scaled, watchdog};
use crate::support::{fill, name, numbers};

/// Only one member is ever in play, so one lost wake-up stops both threads for good.
#[test]
fn a_rally_between_a_thread_and_a_future_never_stalls() {
    watchdog(|| {
        let store = Store::new();
        let rounds = scaled(5000);
        in_parallel(2, |player| {
            inject_yields(20);
            for round in 0..rounds {
                let popped = if player == 0 {
                    fill(&store, "ping", [round]);
                    store.bzpopmin(["pong"], None)
                } else {
                    let popped = pollster::block_on(store.bzmpop_async(["idle", "ping"], End::Min, 1, None));
                    store.transaction(["pong"], |tx| tx.zadd("pong", name(round), 0.0)).unwrap();
                    popped
                };
                assert_eq!(numbers(&popped.unwrap().members), [round]);
            }
        });
    });
}

#[test]
fn flushall_does_not_strand_a_waiter() {
    watchdog(|| {
        let store = Store::new();
        let rounds = scaled(3000);
        in_parallel(2, |player| {
            inject_yields(10);
            for round in 0..rounds {
                if player == 0 {
                    assert_eq!(numbers(&store.bzpopmin(["k"], None).unwrap().members), [round]);
                } else {
                    store.flushall();
                    fill(&store, "k", [round]);
                    while store.exists("k") {
                        std::thread::yield_now();
                    }
                }
            }
        });
    });
}

/// Polls a pop twice and then abandons it, perhaps just as it is woken.
fn pop_impatiently(store: &Store) -> Option<Popped> {
    let mut future = store.bzmpop_async(["b", "a"], End::Min, 2, None);
    (0..2).find_map(|_| match Pin::new(&mut future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(popped) => popped,
        Poll::Pending => {
            std::thread::yield_now();
            None
        }
    })
}

#[test]
fn every_job_reaches_exactly_one_worker_despite_timeouts_and_cancellations() {
    watchdog(|| {
        const PATIENT_WORKERS: usize = 4;
        let jobs = scaled(5000) * 2;
        let store = Store::new();
        let done = Mutex::new(Vec::new());
        let finish = |popped: Popped| done.lock().unwrap().extend(numbers(&popped.members));
        let impatient = |thread| {
            let popped = match thread {
                0 => pop_impatiently(&store),
                _ => store.bzpopmax(["a"], Some(Duration::from_micros(50))),
            };
            popped.map(finish);
        };
        // Keys are tried in order, so a worker takes its "stop" only when no job is left.
        let patient = |thread: usize| {
            let stop = format!("stop {thread}");
            let keys = ["a", "b", &stop];
            let next = || match thread % 2 {
                0 => store.bzpopmin(keys, None).unwrap(),
                _ => pollster::block_on(store.bzmpop_async(keys, End::Max, 3, None)).unwrap(),
            };
            std::iter::repeat_with(next).take_while(|popped| popped.key != stop.as_bytes()).for_each(finish);
        };
        let produce = || {
            in_parallel(2, |producer| {
                inject_yields(30);
                (producer..jobs).step_by(2).for_each(|job| fill(&store, ["a", "b"][job / 2 % 2], [job]));
            });
            // Wait for the jobs to go first: the stops would wake a worker that had missed one.
            while store.exists_multiple(["a", "b"]) > 0 {
                std::thread::sleep(Duration::from_millis(1));
            }
            (0..PATIENT_WORKERS).for_each(|worker| fill(&store, &format!("stop {worker}"), [0]));
        };
        beside(2, impatient, || {
            in_parallel(
                PATIENT_WORKERS + 1,
                |thread| if thread < PATIENT_WORKERS { patient(thread) } else { produce() },
            )
        });

        let mut done = done.into_inner().unwrap();
        done.sort();
        assert!(done.into_iter().eq(0..jobs));
        assert_eq!(store.dbsize(), 0);
    });
}
