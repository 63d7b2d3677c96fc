//! When the store syncs, and how often.

use std::fs;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

use zstore::{Store, SyncPolicy};

use crate::folder::{is_segment, new_folder};
use crate::support::name;
use crate::support::process::in_own_process;
use crate::support::threads::{eventually, in_parallel, let_others_block};
use crate::system::{self, Answer, Call};

static CALLS: AtomicUsize = AtomicUsize::new(0);
/// Those of segments that have ended.
static SYNCS: AtomicUsize = AtomicUsize::new(0);
static IS_DISK_STALLED: AtomicBool = AtomicBool::new(false);

fn count_calls() {
    system::intercept(|call, path| {
        CALLS.fetch_add(1, SeqCst);
        if call == Call::Sync && is_segment(path) {
            eventually("the disk goes on", || !IS_DISK_STALLED.load(SeqCst));
            SYNCS.fetch_add(1, SeqCst);
        }
        Answer::Proceed
    });
}

fn unsynced(store: &Store) -> u64 {
    store.log_status().unwrap().unsynced_bytes
}

#[test]
fn callers_that_wait_together_share_one_sync() {
    in_own_process(|| {
        const CALLERS: usize = 16;
        let folder = new_folder();
        let store = Store::open(&folder).unwrap();
        count_calls();
        IS_DISK_STALLED.store(true, SeqCst);
        in_parallel(CALLERS + 1, |thread| {
            if thread == CALLERS {
                eventually("all have written", || store.zcard("k") == CALLERS);
                return IS_DISK_STALLED.store(false, SeqCst);
            }
            store.zadd("k", name(thread), 0.0).unwrap();
            if thread % 2 == 0 { store.sync() } else { pollster::block_on(store.sync_async()) }.unwrap();
            assert!(SYNCS.load(SeqCst) > 0);
        });
        store.sync().unwrap();
        assert!(SYNCS.load(SeqCst) <= 2, "one that was under way, and one for the rest");
        assert_eq!(unsynced(&store), 0);
    });
}

#[test]
fn neither_the_future_nor_a_writer_waits_for_a_stalled_disk() {
    in_own_process(|| {
        let folder = new_folder();
        let store = Store::open(&folder).unwrap();
        count_calls();
        IS_DISK_STALLED.store(true, SeqCst);
        store.zadd("k", "first", 0.0).unwrap();
        let mut synced = pin!(store.sync_async());
        for number in 0..3 {
            assert!(synced.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            let_others_block();
            store.zadd("k", name(number), 0.0).unwrap();
        }
        IS_DISK_STALLED.store(false, SeqCst);
        pollster::block_on(synced).unwrap();
        assert!(SYNCS.load(SeqCst) > 0);
    });
}

#[test]
fn the_strict_policy_syncs_before_each_kind_of_write_returns() {
    in_own_process(|| {
        let writes: [fn(&Store); 10] = [
            |store| _ = store.zadd("a", "x", 1.0),
            |store| _ = store.zadd_multiple("a", (0..2000).map(|number| (name(number), 0.0))),
            |store| _ = store.zrem("a", "x"),
            |store| _ = store.zpopmin("a", 2),
            |store| _ = store.expire("a", Duration::from_secs(1000)),
            |store| _ = store.copy("a", "b"),
            |store| _ = store.rename("b", "c"),
            |store| _ = store.transaction(["d"], |tx| tx.zadd("d", "x", 1.0)),
            |store| _ = store.del("d"),
            Store::flushall,
        ];
        let folder = new_folder();
        let store = Store::builder().sync_policy(SyncPolicy::EveryWrite).open(&folder).unwrap();
        count_calls();
        for (index, write) in writes.into_iter().enumerate() {
            let saves = store.log_status().unwrap().saves.count;
            SYNCS.store(0, SeqCst);
            write(&store);
            let has_synced = SYNCS.load(SeqCst) > 0 || store.log_status().unwrap().saves.count > saves;
            assert!(has_synced && unsynced(&store) == 0, "write {index}");
        }
    });
}

/// How often the store's own threads have gone to sleep.
fn sleeps() -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("status"));
    let statuses = tasks.filter_map(|path| fs::read_to_string(path).ok());
    let own = statuses.filter(|status| status.starts_with("Name:\tzstore-"));
    own.map(|status| status.lines().find(|line| line.starts_with("voluntary_ctxt")).unwrap().into()).collect()
}

#[test]
fn a_write_is_synced_unasked_and_then_the_store_rests() {
    in_own_process(|| {
        let folder = new_folder();
        let store = Store::open(&folder).unwrap();
        system::intercept(|call, _| {
            CALLS.fetch_add(1, SeqCst);
            if call == Call::Sync { Answer::Pretend } else { Answer::Proceed }
        });
        for number in 0..2 {
            let (since, calls) = (Instant::now(), CALLS.load(SeqCst));
            store.zadd("k", name(number), 0.0).unwrap();
            eventually("it is synced", || unsynced(&store) == 0);
            // A second, and a wide margin for a busy machine.
            assert!(since.elapsed() < Duration::from_secs(10) && CALLS.load(SeqCst) > calls);
            eventually("the store rests for longer than its interval", || {
                let before = (CALLS.load(SeqCst), sleeps());
                thread::sleep(Duration::from_millis(1200));
                before.1.len() >= 2 && before == (CALLS.load(SeqCst), sleeps())
            });
        }
    });
}
