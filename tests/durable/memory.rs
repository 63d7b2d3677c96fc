//! What a save costs in memory. The tiny build is too slow for this many keys.
#![cfg(not(zstore_tiny))]

#[allow(dead_code, reason = "another test binary uses the rest")]
#[path = "../reclamation/allocator.rs"]
mod allocator;

use zstore::Store;

use crate::folder::new_folder;
use crate::support::name;
use crate::support::process::in_own_process;
use crate::support::threads::{eventually, in_parallel};

/// Each key that changes ahead of the save is kept twice, so the writers do a fixed amount of work.
#[test]
fn a_save_of_many_small_keys_takes_under_1_3_times_their_memory_while_a_tenth_change() {
    in_own_process(|| {
        const KEYS: usize = 500_000;
        let folder = new_folder();
        let store = Store::open(&folder).unwrap();
        (0..KEYS).map(name).for_each(|key| _ = store.zadd(&key, &key, 0.0).unwrap());
        zstore::reclaim();
        let (live, saves) = (allocator::live_bytes(), || store.log_status().unwrap().saves);
        let work = |thread| {
            if thread == 2 {
                return assert_eq!(store.save().unwrap().keys, KEYS as u64);
            }
            eventually("the save has begun", || saves().is_running || saves().count > 0);
            (thread..KEYS).step_by(20).map(name).for_each(|key| _ = store.zincr(&key, &key, 1.0).unwrap());
        };
        let peak = allocator::peak_bytes_during(|| drop(in_parallel(3, work)));
        assert!(peak < live + live * 3 / 10, "{peak} bytes at the peak for {live} of live data");
    });
}
