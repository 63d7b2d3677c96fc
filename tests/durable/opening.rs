//! The folder: who may have it, what is in it, and what opens.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use zstore::rdb::{self, LoadOptions};
use zstore::{ManualClock, OpenError, Store};

use crate::folder::{
    LEAST_LOG_BEFORE_SAVE, SEGMENT_BYTES, after_a_kill, assert_survives_a_kill, content, copy_of, disk_use, files,
    new_folder, recover,
};
use crate::support::process::in_own_process;
use crate::support::threads::eventually;
use crate::support::{START, fill, numbered, store_with_clock, time};

const SECOND: Duration = Duration::from_secs(1);

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn open_at(folder: &TempDir, clock: &ManualClock) -> Store {
    Store::builder().clock(clock.clone()).open(folder).unwrap()
}

#[test]
fn recovery_does_not_depend_on_the_clock() {
    for saves in [false, true] {
        let (folder, clock) = (new_folder(), ManualClock::new(time(START)));
        let store = open_at(&folder, &clock);
        for key in ["expired", "persisted", "prolonged", "reborn", "due"] {
            store.zadd(key, "old", 1.0).unwrap();
            store.expire(key, if key == "due" { 5 * SECOND } else { SECOND });
        }
        saves.then(|| store.save().unwrap());
        store.persist("persisted");
        store.expire("prolonged", 1000 * SECOND);
        store.zadd("due", "new", 1.0).unwrap();
        clock.advance(SECOND);
        assert!(!store.exists("expired"));
        store.zadd("reborn", "new", 1.0).unwrap();
        assert_eq!(after_a_kill(folder.path()), content(&store), "with the clock turned back");

        let killed = copy_of(folder.path());
        clock.advance(10 * SECOND);
        let later = open_at(&killed, &clock);
        assert_eq!(content(&later), content(&store));
        eventually("the key that fell due meanwhile is swept", || later.stats().keys == 3);
    }
}

/// The server's default folder is the current one, where such names are common.
#[test]
fn other_files_in_the_folder_are_left_alone() {
    for name in ["log", "log/control"] {
        let folder = new_folder();
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "mine").unwrap();
        Store::open(&folder).unwrap().zadd("k", "member", 1.0).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"mine");
    }
}

/// In its own process, because a child that another test is starting holds every open file for a moment.
#[test]
fn a_folder_has_one_store_at_a_time_and_a_close_leaves_only_the_save() {
    in_own_process(|| {
        let parent = new_folder();
        let folder = parent.path().join("made/on/demand");
        let store = Store::open(&folder).unwrap();
        fill(&store, "k", 0..100);
        let (clone, expected) = (store.clone(), content(&store));
        drop(store);
        assert!(matches!(Store::open(&folder), Err(OpenError::Locked(_))));
        drop(clone);
        for _ in 0..2 {
            assert_eq!(files(&folder), ["dump.rdb", "zstore.lock"].map(|name| folder.join(name)));
            assert!(!folder.join("zstore-log").exists());
            let saved = rdb::load(folder.join("dump.rdb"), &LoadOptions::new(), |_| ()).unwrap();
            assert_eq!(content(&saved.store), expected);
            assert_eq!(recover(&folder).unwrap().0, expected);
        }
    });
}

#[test]
fn a_save_that_is_dropped_in_wins_and_the_log_is_moved_aside() {
    let (folder, other) = (new_folder(), Store::new());
    let store = Store::open(&folder).unwrap();
    store.zadd("k", "first", 1.0).unwrap();
    store.save().unwrap();
    let older = (fs::read(folder.path().join("dump.rdb")).unwrap(), content(&store));
    store.zadd("k", "second", 2.0).unwrap();
    store.save().unwrap();
    store.zadd("k", "logged", 3.0).unwrap();
    store.sync().unwrap();
    other.zadd("other", "x", 1.0).unwrap();
    let mut foreign = (Vec::new(), content(&other));
    rdb::save_to(&other, &mut foreign.0, |_| ()).unwrap();

    for (bytes, expected) in [older, foreign] {
        let killed = copy_of(folder.path());
        let read_all = |log: &Path| files(log).iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>();
        let log = read_all(&killed.path().join("zstore-log"));
        fs::write(killed.path().join("dump.rdb"), bytes).unwrap();
        let store = Store::open(&killed).unwrap();
        assert_eq!(content(&store), expected);
        assert!(read_all(&store.log_status().unwrap().recovery.log_moved_to.unwrap()) == log);
        store.zadd("k", "afterwards", 4.0).unwrap();
        assert_survives_a_kill(&store, killed.path());
    }
}

#[test]
fn a_folder_of_the_first_release_opens_whole() {
    let folder = new_folder();
    fs::copy(fixture("zstore-0.1.0.rdb"), folder.path().join("dump.rdb")).unwrap();
    let unfinished = folder.path().join("dump.rdb.Ab3dEf7h.unfinished");
    fs::write(&unfinished, "REDIS").unwrap();
    let expected = rdb::load(fixture("zstore-0.1.0.rdb"), &LoadOptions::new(), |_| ()).unwrap();
    let store = Store::open(&folder).unwrap();
    assert_eq!((content(&store), store.dbsize()), (content(&expected.store), 8));
    assert!(!unfinished.exists());
    store.zrem("large", "m1");
    assert_survives_a_kill(&store, folder.path());
}

#[test]
fn disk_use_follows_the_data_and_not_its_history() {
    let folder = new_folder();
    let (store, member) = (Store::open(&folder).unwrap(), vec![7; SEGMENT_BYTES / 8]);
    let (least, spare) = (LEAST_LOG_BEFORE_SAVE, 4 * SEGMENT_BYTES);
    for score in 0..3 * least / member.len() {
        store.zadd("k", &member, score as f64).unwrap();
    }
    eventually("the log is trimmed", || disk_use(folder.path()) < least + spare);

    for key in 0..3 * least / 2 / member.len() {
        store.zadd(key.to_string(), &member, 0.0).unwrap();
    }
    store.save().unwrap();
    assert!(disk_use(folder.path()) > least);
    store.flushall();
    eventually("the save is replaced", || disk_use(folder.path()) < spare);
}

/// The writes of the fixture: every kind of event, and a record in parts.
fn write_sample(store: &Store, clock: &ManualClock, save: impl FnOnce()) {
    store.zadd("flushed", "x", 1.0).unwrap();
    store.flushall();
    store.zadd_multiple("saved", [("kept", 1.0), ("moved", 2.0), ("removed", 3.0)]).unwrap();
    save();
    store
        .flushing_transaction(["saved"], |tx| {
            let kept = tx.zrange("saved", 0, -1);
            tx.flushall();
            tx.zadd_multiple("saved", kept.iter())
        })
        .unwrap();
    store.zadd("saved", b"\0\xff added", f64::NEG_INFINITY).unwrap();
    store.zincr("saved", "moved", 0.1).unwrap();
    store.zrem("saved", "removed");
    store.zadd("in parts", vec![b'x'; 20_000], 1.0).unwrap();
    for key in ["deleted", "expired", "expiring", "persisted", "old name"] {
        store.zload(key, &numbered(0..3), Some(store.now() + 9 * SECOND)).unwrap();
    }
    store.del("deleted");
    store.persist("persisted");
    store.rename("old name", "new name").unwrap();
    store.expire("expired", SECOND);
    clock.advance(SECOND);
    assert!(!store.exists("expired"));
}

#[test]
fn a_log_of_format_1_opens_whole() {
    let (expected, clock) = store_with_clock();
    write_sample(&expected, &clock, || ());
    let (found, recovery) = recover(copy_of(&fixture("log-1")).path()).unwrap();
    assert_eq!(found, content(&expected));
    assert_eq!((recovery.loaded.members, recovery.replayed, recovery.torn_bytes), (3, 15, 0));
}

#[test]
#[ignore = "writes the fixture of a new format"]
fn write_fixture() {
    let (folder, clock, target) = (new_folder(), ManualClock::new(time(START)), fixture("log-new"));
    let store = open_at(&folder, &clock);
    write_sample(&store, &clock, || _ = store.save().unwrap());
    store.sync().unwrap();
    fs::create_dir_all(target.join("zstore-log")).unwrap();
    for path in files(folder.path()) {
        let bytes = fs::read(&path).unwrap();
        let Some(last) = bytes.iter().rposition(|&byte| byte != 0) else { continue };
        let len = bytes.len().min((last + 1).next_multiple_of(8) + 8);
        fs::write(target.join(path.strip_prefix(&folder).unwrap()), &bytes[..len]).unwrap();
    }
}
