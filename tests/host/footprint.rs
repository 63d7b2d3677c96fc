//! What stores cost their host beside their data.

use std::fs;
use std::hint::black_box;
use std::time::Duration;

use zstore::Store;

use crate::in_own_process;
use crate::support::name;

#[test]
fn idle_stores_do_not_cost_a_thread_each() {
    in_own_process(|| {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let (before, mut stores) = (threads(), Vec::new());
        for _ in 0..4000 {
            let store = Store::new();
            assert!(store.zadd("k", "m", 0.0).unwrap() && store.expire("k", Duration::from_hours(1)));
            stores.push(store);
            assert!(threads() < before + 16, "{} threads for {} stores", threads(), stores.len());
        }
    });
}

#[test]
fn pages_that_the_host_has_not_touched_stay_unresident() {
    in_own_process(|| {
        const BUFFERS: usize = 2000;
        const BUFFER_BYTES: usize = 64 << 10;
        let resident = || memory_stats::memory_stats().unwrap().physical_mem;
        // Under this setting the kernel fills sparse regions by itself.
        if fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").is_ok_and(|mode| mode.contains("[always]"))
        {
            nix::sys::prctl::set_thp_disable(true).unwrap();
        }

        // The store's blocks come to lie between the buffers.
        let (before, store, mut buffers) = (resident(), Store::new(), Vec::new());
        let members: zstore::Members = (0..120).map(|number| (format!("{number:060}"), 0.0)).collect();
        for key in 0..BUFFERS {
            buffers.push(black_box(Vec::<u8>::with_capacity(BUFFER_BYTES)));
            (0..4).for_each(|part| assert_eq!(store.zload(name(4 * key + part), &members, None), Ok(120)));
        }
        // Any background work gets its turn. The test is right whether or not it did.
        std::thread::sleep(Duration::from_millis(1500));
        let data: usize = store.keys("*").iter().filter_map(|key| store.memory_usage(key)).sum();
        let others = resident().saturating_sub(before + data);
        assert!(others < BUFFERS * BUFFER_BYTES / 2, "{others} bytes are resident beside {data} of data");
    });
}
