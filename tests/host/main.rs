//! The library as a guest: what it needs from the process around it, and what it leaves alone.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod footprint;
mod loading;
mod no_threads;
mod thread_exit;

use support::numbered;
use support::process::in_own_process;
use zstore::{Sources, Store};

/// Enough members for bulk work to start threads.
const LARGE: usize = 40_000;

/// Every kind of call that spreads its work over threads. It leaves four keys of [`LARGE`] members.
fn do_bulk_work(store: &Store) {
    let members = numbered(0..LARGE);
    assert_eq!(store.zload("loaded", &members, None), Ok(LARGE));
    assert_eq!(store.zadd_multiple("added", members.iter()), Ok(LARGE));
    store.copy("loaded", "copied").unwrap();
    let sources = Sources::weighted([("added", 1.0), ("copied", 0.0)]).unwrap();
    assert_eq!(store.zunionstore("united", &sources), Ok(LARGE));
    assert!(store.zinter(&sources) == members && store.zrange("united", 0, -1) == members);
}

#[test]
fn bulk_work_leaves_the_global_thread_pool_for_the_host_to_set_up() {
    in_own_process(|| {
        let store = Store::new();
        do_bulk_work(&store);
        {
            let mut file = Vec::new();
            zstore::rdb::save_to(&store, &mut file, |_| {}).unwrap();
            zstore::rdb::load_from(&file[..], &Default::default(), |_| {}).unwrap();
        }
        rayon::ThreadPoolBuilder::new().build_global().expect("nobody has started the global pool");
    });
}
