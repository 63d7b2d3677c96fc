//! A load of many keys reserves much that it touches only once it has freed as much, so this counts pages.
#![cfg(not(zstore_tiny))]

use std::fs;
use std::io::{BufWriter, Seek, Write};

use zstore::Store;
use zstore::rdb::{self, LoadOptions};

use crate::in_own_process;
use crate::support::name;

/// One of the process's memory figures, in bytes.
fn status(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")).unwrap();
    value.trim().parse::<usize>().unwrap() << 10
}

#[test]
fn a_new_process_loads_many_small_keys_within_half_again_their_size() {
    in_own_process(|| {
        // Enough for the tens of megabytes that queues and allocator arenas take at any size to count for little.
        const KEYS: usize = 1_500_000;
        // The file is written by hand, because what a save frees would leave the allocator no longer new.
        let mut file = BufWriter::new(tempfile::tempfile().unwrap());
        let (start, store) = (status("VmRSS:"), Store::new());
        file.write_all(b"REDIS0004").unwrap();
        for key in (0..KEYS).map(name) {
            store.zadd(&key, &key, 0.0).unwrap();
            write!(file, "\x05\x09{key}\x01\x09{key}\0\0\0\0\0\0\0\0").unwrap();
        }
        file.write_all(b"\xff").unwrap();
        file.rewind().unwrap();

        let before = status("VmRSS:");
        let loaded = rdb::load_from(file.get_ref(), &LoadOptions::new(), |_| {}).unwrap();
        let (live, peak) = (before - start, status("VmHWM:") - before);
        assert_eq!(loaded.store.dbsize(), KEYS);
        println!("live {live}, peak {peak}");
        assert!(peak < live + live / 2, "{peak} bytes at the peak for {live} of live data");
    });
}
