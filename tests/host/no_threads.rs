//! When the system refuses threads, the calling thread does the work.

use std::thread;

use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::{Uid, setuid};
use zstore::Store;

use crate::{do_bulk_work, in_own_process};

fn forbid_threads() {
    const NOBODY: Uid = Uid::from_raw(65534);
    // The limit does not bind root.
    if Uid::current().is_root() {
        setuid(NOBODY).unwrap();
    }
    setrlimit(Resource::RLIMIT_NPROC, 0, 0).unwrap();
    assert!(thread::Builder::new().spawn(|| ()).is_err(), "threads can still be started");
}

#[test]
fn bulk_commands_work() {
    in_own_process(|| {
        let store = Store::new();
        forbid_threads();
        do_bulk_work(&store);
    });
}

mod files {
    use std::io::{self, Read};

    use zstore::rdb::{self, LoadOptions};

    use super::*;
    use crate::LARGE;
    use crate::support::{name, numbered};

    fn assert_same(loaded: &Store, saved: &Store) {
        assert_eq!(loaded.dbsize(), saved.dbsize());
        assert!(saved.keys("*").iter().all(|key| loaded.zrange(key, 0, -1) == saved.zrange(key, 0, -1)));
    }

    fn large_sets_and_many_keys() -> Store {
        let store = Store::new();
        do_bulk_work(&store);
        (0..LARGE).for_each(|key| assert_eq!(store.zload(name(key), &numbered([key]), None), Ok(1)));
        store
    }

    #[test]
    fn a_save_works() {
        in_own_process(|| {
            let store = large_sets_and_many_keys();
            forbid_threads();
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("dump.rdb");
            rdb::save(&store, &path, |_| {}).unwrap();
            assert_same(&rdb::load(&path, &LoadOptions::new(), |_| {}).unwrap().store, &store);
        });
    }

    #[test]
    fn a_load_works() {
        /// Takes effect once the load has made its store.
        struct ForbidThreads;
        impl Read for ForbidThreads {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                forbid_threads();
                Ok(0)
            }
        }
        in_own_process(|| {
            let (store, mut file) = (large_sets_and_many_keys(), Vec::new());
            rdb::save_to(&store, &mut file, |_| {}).unwrap();
            let loaded = rdb::load_from(ForbidThreads.chain(&file[..]), &LoadOptions::new(), |_| {}).unwrap();
            assert_same(&loaded.store, &store);
        });
    }
}
