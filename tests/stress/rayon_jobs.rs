//! Calls from inside rayon jobs.
//!
//! A rayon thread that waits runs other jobs meanwhile. If the store entered rayon
//! while it held a key, such a job could need that key and wait for its own thread.

use rayon::prelude::*;
use zstore::{Error, ScanOptions, Sources, Store};

use crate::sized;
use crate::support::threads::{scaled, watchdog};
use crate::support::{fill, numbered};

fn in_a_pool(test: impl FnOnce() + Send + 'static) {
    watchdog(|| rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(test));
}

#[test]
fn large_parallel_commands_on_shared_keys_do_not_deadlock() {
    in_a_pool(|| {
        const LEN: usize = sized(80_000);
        let store = Store::new();
        let members = numbered(0..LEN);
        store.zload("a", &members, None).unwrap();
        store.copy("a", "b").unwrap();
        let both = Sources::new(["a", "b"]);
        (0..scaled(28)).into_par_iter().with_max_len(1).for_each(|job| {
            let len = match job % 7 {
                0 => store.zunionstore("out", &both).unwrap(),
                1 => store.zinterstore("b", &both).unwrap(),
                2 => store.zload("a", &members, None).unwrap(),
                3 => store.transaction(["a", "b", "out"], |tx| tx.zunionstore("out", &both)).unwrap(),
                4 => store.transaction(["a"], |tx| tx.zload("a", &members, None)).unwrap(),
                5 => LEN - store.zadd_multiple("b", members.iter()).unwrap(),
                _ => store.zscan_par("a", ScanOptions::new().count(500)).count(),
            };
            assert_eq!(len, LEN);
        });
    });
}

#[test]
fn the_jobs_of_a_parallel_scan_may_write_to_the_scanned_key() {
    in_a_pool(|| {
        let store = Store::new();
        let len = scaled(10_000);
        fill(&store, "from", 0..len);
        store.zscan_par("from", ScanOptions::new()).for_each(|(member, score)| {
            let moved = store.transaction(["from", "to"], |tx| {
                Ok::<_, Error>(tx.zrem("from", &member) && tx.zadd("to", &member, score)?)
            });
            assert!(moved.unwrap());
        });
        assert_eq!(store.zrange("to", 0, -1), numbered(0..len));

        store.snapshot("to").par_iter().for_each(|(member, _)| assert!(store.zrem("to", member)));
        assert_eq!(store.dbsize(), 0);
    });
}
