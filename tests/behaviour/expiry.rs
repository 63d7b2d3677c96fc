//! The edges of expiry. The property tests cover its options.

use std::time::Duration;

use zstore::{Error, Expiry, ScanOptions, Sources, Store};

use crate::support::threads::eventually;
use crate::support::{START, fill, name, store_with_clock, time};

const SECOND: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(1);

#[test]
fn a_key_is_gone_at_its_deadline_for_whichever_call_comes_first() {
    let probes: [fn(&Store) -> bool; 14] = [
        |store| store.exists("k"),
        |store| store.zcard("k") > 0,
        |store| store.zscore("k", name(0)).is_some(),
        |store| store.zrank("k", name(0)).is_some(),
        |store| store.zscan_iter("k", ScanOptions::new()).next().is_some(),
        |store| store.scan_iter(ScanOptions::new()).next().is_some(),
        |store| !store.keys("*").is_empty(),
        |store| store.randomkey().is_some(),
        |store| store.snapshot("k").zcard() > 0,
        |store| !store.snapshot_all().is_empty(),
        |store| store.memory_usage("k").is_some(),
        |store| !store.zunion(&Sources::new(["k"])).is_empty(),
        |store| !store.zadd("k", name(0), 0.0).unwrap(),
        |store| store.transaction(["k"], |tx| Ok::<_, Error>(tx.exists("k"))).unwrap(),
    ];
    for len in [3, 300] {
        for (index, sees_the_key) in probes.iter().enumerate() {
            let (store, clock) = store_with_clock();
            fill(&store, "k", 0..len);
            store.expire("k", SECOND);
            clock.advance(SECOND - TICK);
            assert!(sees_the_key(&store), "probe {index} lost the key early");
            clock.advance(TICK);
            assert!(!sees_the_key(&store), "probe {index} saw an expired key");
        }
    }
}

#[test]
fn an_expired_key_cannot_be_revived_and_its_successor_starts_afresh() {
    let (store, clock) = store_with_clock();
    fill(&store, "k", 0..300);
    store.expire("k", SECOND);
    clock.advance(SECOND);
    assert!(!store.persist("k") && !store.expire("k", SECOND));
    fill(&store, "k", [7]);
    assert_eq!((store.zcard("k"), store.ttl("k")), (1, Expiry::Persistent));
}

#[test]
fn a_snapshot_outlives_the_deadline() {
    let (store, clock) = store_with_clock();
    fill(&store, "k", 0..300);
    store.expire("k", SECOND);
    let snapshot = store.snapshot("k");
    clock.advance(SECOND);
    assert!(!store.exists("k"));
    assert_eq!((snapshot.iter().count(), snapshot.deadline()), (300, Some(time(START) + SECOND)));
}

#[test]
fn time_stands_still_inside_a_transaction() {
    let (store, clock) = store_with_clock();
    fill(&store, "k", [0]);
    store.expire("k", SECOND);
    let persisted = store.transaction(["k"], |tx| {
        clock.advance(5 * SECOND);
        assert_eq!((tx.now(), tx.ttl("k")), (time(START), Expiry::Expires(SECOND)));
        Ok::<_, Error>(tx.persist("k"))
    });
    assert!(persisted.unwrap() && store.exists("k"));
}

#[test]
fn the_sweeper_spares_keys_whose_deadline_was_moved_or_dropped() {
    let (store, clock) = store_with_clock();
    for key in ["doomed", "extended", "persisted", "recreated", "replaced"] {
        fill(&store, key, [0]);
        store.expire(key, SECOND);
    }
    store.expire("extended", 9 * SECOND);
    store.persist("persisted");
    store.del("recreated");
    fill(&store, "recreated", [0]);
    store.copy("recreated", "replaced").unwrap();
    clock.advance(2 * SECOND);
    // Counting the keys sweeps them.
    assert_eq!(store.dbsize(), 4);
    assert_eq!(store.exists_multiple(["extended", "persisted", "recreated", "replaced"]), 4);
}

#[test]
fn keys_expire_on_the_system_clock_too() {
    let store = Store::new();
    fill(&store, "k", [0]);
    let before = store.now();
    store.expire("k", 20 * TICK);
    eventually("the key expires", || !store.exists("k"));
    assert!(store.now() >= before + 20 * TICK);
}

/// The key exists throughout, wherever in the walk it loses its deadline.
#[test]
#[cfg(zstore_hooks)]
fn snapshot_all_keeps_a_key_that_is_persisted_as_its_deadline_passes() {
    use std::sync::mpsc;

    crate::support::threads::watchdog(|| {
        for pause_at in 0.. {
            let (store, clock) = store_with_clock();
            fill(&store, "k", [0]);
            store.expire("k", SECOND);

            let ((go, paused), (done, meddled)) = (mpsc::channel(), mpsc::channel());
            let meddler = std::thread::spawn({
                let store = store.clone();
                move || {
                    paused.recv().ok()?;
                    assert!(store.persist("k"));
                    clock.advance(2 * SECOND);
                    _ = done.send(());
                    Some(())
                }
            });
            let mut steps = 0..;
            zstore::hooks::set(Some(Box::new(move || {
                if steps.next() == Some(pause_at) {
                    go.send(()).unwrap();
                    // At some steps the meddler has to wait for this thread.
                    _ = meddled.recv_timeout(100 * TICK);
                }
            })));
            let all = store.snapshot_all();
            zstore::hooks::set(None);

            assert_eq!(all.len(), 1, "lost when paused at step {pause_at}");
            if meddler.join().unwrap().is_none() {
                assert!(pause_at > 0, "the hook never ran");
                break;
            }
        }
    });
}
