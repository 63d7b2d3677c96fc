//! A store as a replica: expiry that is left to its primary, and a full sync.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use zstore::{Cursor, Error, Lagged, ManualClock, ScanOptions, Store, rdb};

const MINUTE: Duration = Duration::from_secs(60);

fn replica_with_expired_key() -> Store {
    let clock = ManualClock::new(SystemTime::now());
    let store = Store::with_clock(clock.clone());
    store.zadd("key", "old", 1.0).unwrap();
    store.expire("key", MINUTE);
    store.set_replica(true);
    clock.advance(MINUTE);
    store
}

fn save_of(keys: &[&str], members: usize) -> Vec<u8> {
    let (store, mut bytes) = (Store::new(), Vec::new());
    for key in keys {
        store.zadd_multiple(key, (0..members).map(|index| (index.to_string(), 1.0))).unwrap();
    }
    rdb::save_to(&store, &mut bytes, |_| ()).unwrap();
    bytes
}

#[test]
fn no_kind_of_reader_removes_an_expired_key() {
    let store = replica_with_expired_key();
    assert_eq!((store.zcard("key"), store.zrank("key", "old"), store.keys("*").len()), (0, None, 0));
    drop(store.watch("key"));
    assert_eq!(store.transaction(["key"], |tx| Ok::<_, ()>(tx.exists("key"))), Ok(false));
    assert_eq!(store.transaction(["key"], |tx| Err::<(), _>(tx.exists("key"))), Err(false));
    assert_eq!(store.dbsize(), 1);
    assert!(store.as_primary(|| store.persist("key")));
    assert_eq!(store.zscore("key", "old"), Some(1.0));
}

#[test]
fn a_primarys_transaction_finds_the_key_that_readers_beside_it_do_not() {
    let store = replica_with_expired_key();
    let changes = || {
        store.transaction(["key"], |tx| {
            assert!(!thread::scope(|threads| threads.spawn(|| store.exists("key")).join().unwrap()));
            tx.zadd("key", "new", 2.0)?;
            Ok::<_, Error>(tx.persist("key"))
        })
    };
    assert_eq!(store.as_primary(changes), Ok(true));
    assert_eq!(store.zcard("key"), 2);
}

#[test]
fn a_promoted_replica_removes_what_has_expired() {
    let store = replica_with_expired_key();
    store.set_replica(false);
    assert_eq!(store.dbsize(), 0);
}

#[test]
fn a_scan_across_a_full_sync_gives_each_member_once() {
    let (store, save, options) = (Store::new(), save_of(&["key"], 2000), ScanOptions::new().count(100));
    let (mut cursor, mut seen) = (Some(Cursor::START), BTreeSet::new());
    while let Some(from) = cursor {
        store.replace_from(&save[..]).unwrap();
        let page = store.zscan("key", from, &options);
        assert!(page.iter().all(|(member, _)| seen.insert(member.to_vec())));
        cursor = page.next_cursor();
    }
    assert_eq!(seen.len(), 2000);
}

#[test]
fn only_a_whole_file_replaces_the_keys_and_ends_subscriptions() {
    let (store, save) = (Store::new(), save_of(&["new"], 10));
    store.zadd("old", "member", 1.0).unwrap();
    let mut changes = store.subscribe();
    assert!(store.replace_from(&save[..save.len() - 1]).is_err());
    assert_eq!((store.keys("*")[0].to_vec(), changes.try_next()), (b"old".to_vec(), Ok(None)));
    store.replace_from(&save[..]).unwrap();
    assert_eq!(store.keys("*"), [b"new"]);
    assert_eq!(changes.try_next(), Err(Lagged));
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            // A spare segment may be renamed meanwhile.
            false => _ = fs::copy(entry.path(), to.join(entry.file_name())),
        }
    }
}

#[test]
fn a_full_sync_and_the_writes_after_it_survive_a_crash() {
    let (folder, crashed) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = Store::open(&folder).unwrap();
    store.zadd("old", "member", 1.0).unwrap();
    store.replace_from(&save_of(&["a", "b"], 300)[..]).unwrap();
    store.zadd("a", "later", 2.0).unwrap();
    store.sync().unwrap();
    copy_folder(folder.path(), crashed.path());
    let recovered = Store::open(&crashed).unwrap();
    assert_eq!(["old", "a", "b"].map(|key| recovered.zcard(key)), [0, 301, 300]);
}
