//! Isolation, misuse and WATCH. The property tests cover commit and rollback of every command.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::Duration;

use zstore::{Error, ScanOptions, Sources, Store, Transaction, Watch};

use crate::support::threads::{in_parallel, let_others_block, watchdog};
use crate::support::{fill, name, numbered, store_with_clock};

#[test]
fn readers_neither_wait_for_a_transaction_nor_see_part_of_it() {
    watchdog(|| {
        for len in [10, 1000] {
            let store = Store::new();
            fill(&store, "k", 0..len);
            let read_old_state = |_| {
                assert_eq!(store.zcard("k"), len);
                assert_eq!(store.zscore("k", name(0)), Some(0.0));
                assert_eq!(store.zmscore("k", [name(1), "new".into()]), [Some(1.0), None]);
                assert_eq!(store.zrank("k", name(5)), Some(5));
                assert_eq!(store.zrange("k", 0, -1), numbered(0..len));
                assert_eq!(store.snapshot("k").zcard(), len);
                assert_eq!(store.zscan_iter("k", ScanOptions::new()).count(), len);
                assert!(!store.exists("created"));
                assert_eq!((store.keys("*"), store.dbsize()), (vec![b"k".to_vec()], 1));
                assert!(store.is_reserved("k"));
            };
            let outcome = store.transaction(["k", "created"], |tx| {
                tx.zpopmin("k", 2);
                tx.zadd("k", "new", -1.0)?;
                tx.zadd("created", "new", 1.0)?;
                in_parallel(1, read_old_state);
                Ok::<_, Error>(())
            });
            outcome.unwrap();
            assert_eq!((store.zcard("k"), store.zcard("created")), (len - 1, 1));
            assert!(!store.is_reserved("k"));
        }
    });
}

#[test]
fn a_write_to_a_reserved_key_lands_after_the_transaction() {
    watchdog(|| {
        let store = Store::new();
        thread::scope(|scope| {
            let outcome = store.transaction(["k"], |tx| {
                scope.spawn(|| store.zincr("k", "m", 1.0).unwrap());
                in_parallel(1, |_| store.zadd("unreserved", "m", 1.0).unwrap());
                let_others_block();
                tx.zadd("k", "m", 10.0)
            });
            assert!(outcome.unwrap());
        });
        assert_eq!(store.zscore("k", "m"), Some(11.0));
    });
}

/// The misuse must panic, roll back, and leave the key free.
fn assert_fails_loudly(misuse: fn(&Store, &Transaction<'_>)) {
    watchdog(move || {
        let store = Store::new();
        fill(&store, "k", 0..3);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            store.transaction(["k"], |tx| {
                tx.del("k");
                misuse(&store, tx);
                Ok::<_, Error>(())
            })
        }));
        assert!(outcome.is_err());
        fill(&store, "k", [3]);
        assert_eq!((store.zcard("k"), store.dbsize()), (4, 1));
    });
}

#[test]
fn an_undeclared_key_panics() {
    assert_fails_loudly(|_, tx| _ = tx.zcard("other"));
    assert_fails_loudly(|_, tx| _ = tx.zadd("other", "m", 1.0));
    assert_fails_loudly(|_, tx| _ = tx.zunionstore("k", &Sources::new(["other"])));
}

#[test]
fn an_undeclared_flush_panics() {
    assert_fails_loudly(|_, tx| tx.flushall());
}

#[test]
fn of_two_transactions_that_read_and_then_flush_only_one_finds_its_key() {
    watchdog(|| {
        let (store, keys) = (Store::new(), ["a", "b"]);
        keys.iter().for_each(|key| fill(&store, key, [0]));
        let read_then_flush = |tx: &Transaction<'_>, key| {
            let found = tx.exists(key);
            let_others_block();
            tx.flushall();
            Ok::<_, Error>(found)
        };
        let found = in_parallel(2, |thread| {
            store.flushing_transaction([keys[thread]], |tx| read_then_flush(tx, keys[thread])).unwrap()
        });
        assert_ne!(found[0], found[1]);
    });
}

#[test]
fn calling_the_store_from_its_own_transaction_panics_instead_of_deadlocking() {
    assert_fails_loudly(|store, _| _ = store.zadd("k", "m", 1.0));
    assert_fails_loudly(|store, _| _ = store.clone().zadd("other", "m", 1.0));
    assert_fails_loudly(|store, _| _ = store.zscore("k", "m"));
    assert_fails_loudly(|store, _| store.flushall());
    assert_fails_loudly(|store, _| _ = store.snapshot_all());
    assert_fails_loudly(|store, _| _ = store.bzpopmin(["k"], None));
    assert_fails_loudly(|store, _| _ = store.transaction(["k"], |tx| tx.zadd("k", "m", 1.0)));
}

#[test]
fn a_transaction_may_use_another_store() {
    let (store, other) = (Store::new(), Store::new());
    let outcome = store.transaction(["k"], |tx| {
        other.transaction(["k"], |inner| inner.zadd("k", "m", 1.0))?;
        tx.zadd("k", "m", other.zincr("k", "m", 1.0)?)
    });
    outcome.unwrap();
    assert_eq!(store.zscore("k", "m"), Some(2.0));
}

fn is_unchanged(store: &Store, watch: &Watch) -> bool {
    store.transaction([watch.key()], |tx| Ok::<_, Error>(tx.is_unchanged(watch))).unwrap()
}

/// Whether a watch on "k", a set of `len` members, survives `action`.
fn watch_survives(len: usize, action: fn(&Store)) -> bool {
    let store = Store::new();
    fill(&store, "k", 0..len);
    fill(&store, "other", 0..3);
    let watch = store.watch("k");
    action(&store);
    is_unchanged(&store, &watch)
}

#[test]
fn a_watch_notices_every_kind_of_change() {
    let changes: [fn(&Store); 12] = [
        |store| _ = store.zadd("k", "new", 1.0),
        |store| _ = store.zincr("k", name(0), 1.0),
        |store| _ = store.zrem("k", name(0)),
        |store| _ = store.zpopmax("k", 2),
        |store| _ = store.del("k"),
        |store| _ = store.expire("k", Duration::from_secs(1000)),
        |store| _ = store.rename("k", "other"),
        |store| _ = store.rename("other", "k"),
        |store| _ = store.zunionstore("k", &Sources::new(["other"])),
        |store| store.flushall(),
        |store| _ = store.transaction(["k"], |tx| tx.zadd("k", "new", 1.0)),
        |store| assert!(store.zadd("k", "new", 1.0).unwrap() && store.zrem("k", "new")),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        assert!(!watch_survives(3, change) && !watch_survives(300, change), "change {index} went unnoticed");
    }
}

#[test]
fn a_watch_ignores_what_changes_nothing() {
    let actions: [fn(&Store); 9] = [
        |store| _ = store.zrange("k", 0, -1),
        |store| _ = store.zrem("k", "absent"),
        |store| _ = store.zadd("k", "m", f64::NAN),
        |store| _ = store.persist("k"),
        |store| _ = store.copy("k", "other"),
        |store| _ = store.snapshot_all(),
        |store| _ = store.watch("k"),
        |store| _ = store.zunionstore("other", &Sources::new(["k"])),
        |store| _ = store.transaction(["k"], |tx| tx.zadd("k", "new", 1.0).and(Err::<(), _>(Error::NoSuchKey))),
    ];
    for (index, action) in actions.into_iter().enumerate() {
        assert!([0, 3, 300].iter().all(|&len| watch_survives(len, action)), "action {index} broke a watch");
    }
    assert!(watch_survives(3, |store| _ = store.zadd("k", name(1), 1.0)));
}

#[test]
fn a_watch_on_a_missing_key_is_invisible_and_notices_a_short_life() {
    let store = Store::new();
    let watch = store.watch("k");
    assert!(!store.exists("k") && store.dbsize() == 0 && store.randomkey().is_none());
    assert!(store.keys("*").is_empty() && store.snapshot_all().is_empty());
    assert!(is_unchanged(&store, &watch));
    fill(&store, "k", [0]);
    store.del("k");
    assert!(!is_unchanged(&store, &watch));

    let watch = store.watch("k");
    store.flushall();
    fill(&store, "k", [0]);
    store.del("k");
    assert!(!is_unchanged(&store, &watch), "a flush hid the change");
}

#[test]
fn a_watch_notices_expiry_unless_it_came_first() {
    let (store, clock) = store_with_clock();
    for key in ["early", "late"] {
        fill(&store, key, [0]);
        store.expire(key, Duration::from_secs(1));
    }
    let early = store.watch("early");
    clock.advance(Duration::from_secs(1));
    let late = store.watch("late");
    assert!(!is_unchanged(&store, &early) && is_unchanged(&store, &late));
}
