//! Disks that are full or fail.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use zstore::{Error, Store};

use crate::folder::{
    SEGMENT_BYTES, SYNCED_WORD, assert_survives_a_kill, content, copy_of, disk_use, is_segment, new_folder, recover,
    set_control_word,
};
use crate::support::process::{in_own_process, in_wrapped_process, is_child};
use crate::support::threads::eventually;
use crate::system::{self, Answer, Call};

const OWN_MOUNTS: [&str; 4] = ["unshare", "--user", "--map-root-user", "--mount"];
const MOUNT_TMPFS: [&str; 4] = ["mount", "-t", "tmpfs", "tmpfs"];

fn with_own_mounts(test: fn()) {
    let probe = || {
        let mut command = Command::new(OWN_MOUNTS[0]);
        command.args(&OWN_MOUNTS[1..]).args(MOUNT_TMPFS).arg(new_folder().path()).output()
    };
    if !is_child() && !probe().is_ok_and(|output| output.status.success()) {
        // Past the capture of a test's output.
        let notice = b"SKIPPED: this system refuses a mount namespace, so no filesystem can be filled\n";
        return io::Write::write_all(&mut io::stderr(), notice).unwrap();
    }
    in_wrapped_process(&OWN_MOUNTS, test);
}

fn on_small_disk(segments: usize, test: impl FnOnce(&Path)) {
    let (folder, size) = (new_folder(), format!("-osize={}", segments * SEGMENT_BYTES + 8192));
    assert!(Command::new("mount").args(&MOUNT_TMPFS[1..]).arg(folder.path()).arg(size).status().unwrap().success());
    test(folder.path());
    assert!(Command::new("umount").arg("--lazy").arg(folder.path()).status().unwrap().success());
}

/// About thirty of these fill a segment.
fn member(number: usize) -> Vec<u8> {
    [&number.to_be_bytes()[..], &vec![b'.'; SEGMENT_BYTES / 40]].concat()
}

fn wait_until_healed(store: &Store) {
    eventually("the log heals", || store.log_status().unwrap().failure.is_none());
}

fn fill_the_disk() {
    on_small_disk(30, |disk| {
        let folder = disk.join("store");
        let store = Store::open(&folder).unwrap();
        (0..160).for_each(|number| assert_eq!(store.zadd("k", member(number), 0.0), Ok(true)));
        let error = io::copy(&mut io::repeat(1), &mut File::create(disk.join("ballast")).unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);

        let refusal = (160..400).find_map(|number| store.zadd("k", member(number), 0.0).err());
        assert_eq!(refusal, Some(Error::LogFailed));
        assert_eq!(store.copy("k", "copy"), Err(Error::LogFailed));
        assert_eq!(store.log_status().unwrap().failure.unwrap().kind(), ErrorKind::StorageFull);
        assert_eq!(store.zpopmin("k", 10).len(), 10);
        store.sync().expect("room was kept for removals");
        assert!(!store.has_lost_writes());
        assert_survives_a_kill(&store, &folder);

        while !store.has_lost_writes() {
            assert_eq!(store.zpopmin("k", 1).len(), 1);
        }
        assert_eq!(store.zpopmin("k", 1).len(), 1);
        assert_eq!(store.sync().unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!(store.save().unwrap_err().kind(), ErrorKind::StorageFull);

        fs::remove_file(disk.join("ballast")).unwrap();
        wait_until_healed(&store);
        store.zadd("k", "healed", 1.0).unwrap();
        store.sync().unwrap();
        assert_survives_a_kill(&store, &folder);
    });
}

#[test]
fn a_full_disk_refuses_growth_early_lets_removals_go_on_and_heals() {
    with_own_mounts(fill_the_disk);
}

#[test]
fn a_full_disk_refuses_growth_early_lets_removals_go_on_and_heals_unmapped() {
    with_own_mounts(|| {
        system::pose_as_btrfs();
        fill_the_disk();
    });
}

#[test]
fn a_disk_that_the_log_itself_fills_is_freed_by_a_save() {
    with_own_mounts(|| {
        on_small_disk(6, |folder| {
            let store = Store::open(folder).unwrap();
            for score in 0..400 {
                eventually("there is room", || store.zadd("k", member(0), f64::from(score)).is_ok());
            }
            wait_until_healed(&store);
            assert_survives_a_kill(&store, folder);
        });
    });
}

#[test]
fn a_close_on_a_full_disk_leaves_the_log() {
    with_own_mounts(|| {
        on_small_disk(8, |folder| {
            let store = Store::open(folder).unwrap();
            store.zadd("k", "x", 1.0).unwrap();
            io::copy(&mut io::repeat(1), &mut File::create(folder.join("ballast")).unwrap()).unwrap_err();
            drop(store);
            assert_eq!(Store::open(folder).unwrap().zscore("k", "x"), Some(1.0));
        });
    });
}

fn is_unfinished_save(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "unfinished")
}

#[test]
fn saves_that_keep_failing_do_not_fill_the_disk() {
    in_own_process(|| {
        system::intercept(|call, path| {
            if call == Call::Sync && is_unfinished_save(path) { Answer::Fail(libc::EIO) } else { Answer::Proceed }
        });
        let folder = new_folder();
        let store = Store::open(&folder).unwrap();
        let mut changes = store.subscribe();
        for _ in 0..6 {
            store.zincr("k", "x", 1.0).unwrap();
            store.save().unwrap_err();
        }
        eventually("the ended segments have shrunk", || disk_use(folder.path()) < 4 * SEGMENT_BYTES);
        store.sync().unwrap();
        assert_eq!(std::iter::from_fn(|| changes.try_next().unwrap()).count(), 6);
        assert_survives_a_kill(&store, folder.path());
    });
}

/// Fails one call on a segment, and every save until the test has looked.
fn fail_once(is_chosen: fn(Call) -> bool) {
    static MUST_FAIL: AtomicBool = AtomicBool::new(false);
    static SAVES_FAIL: AtomicBool = AtomicBool::new(true);
    system::intercept(move |call, path| {
        let fails = is_segment(path) && is_chosen(call) && MUST_FAIL.swap(false, SeqCst);
        if fails || is_unfinished_save(path) && SAVES_FAIL.load(SeqCst) {
            Answer::Fail(libc::EIO)
        } else {
            Answer::Proceed
        }
    });
    let folder = new_folder();
    let store = Store::open(&folder).unwrap();
    store.zadd_multiple("k", [("a", 1.0), ("b", 2.0)]).unwrap();
    store.sync().unwrap();
    MUST_FAIL.store(true, SeqCst);
    store.zadd("k", "c", 3.0).unwrap();
    for _ in 0..3 {
        assert!(store.sync().unwrap_err().to_string().contains("Input/output error"));
        assert!(pollster::block_on(store.sync_async()).is_err());
    }
    eventually("a save has failed", || store.log_status().unwrap().saves.last_error.is_some());
    assert!(store.has_lost_writes() && store.sync().is_err());
    assert_eq!(store.zadd("k", "d", 4.0), Err(Error::LogFailed));
    assert!(store.zrem("k", "a") && store.zcard("k") == 2);

    SAVES_FAIL.store(false, SeqCst);
    wait_until_healed(&store);
    assert!(!store.has_lost_writes());
    store.zadd("k", "d", 4.0).unwrap();
    store.sync().unwrap();
    assert_survives_a_kill(&store, folder.path());
}

#[test]
fn a_failed_sync_is_made_good_by_a_save_and_not_by_another_sync() {
    in_own_process(|| fail_once(|call| call == Call::Sync));
}

#[test]
fn a_failed_write_is_made_good_by_a_save() {
    in_own_process(|| {
        system::pose_as_btrfs();
        fail_once(|call| matches!(call, Call::Write { .. }));
    });
}

#[test]
fn recovery_writes_again_what_a_failed_sync_may_have_left_only_in_memory() {
    in_own_process(|| {
        static WRITTEN: AtomicUsize = AtomicUsize::new(0);
        let folder = new_folder();
        let store = Store::open(&folder).unwrap();
        store.zadd("k", [7; 1000], 1.0).unwrap();
        store.sync().unwrap();
        let killed = copy_of(folder.path());
        set_control_word(killed.path(), SYNCED_WORD, 8);
        system::intercept(|call, path| {
            if let (Call::Write { len }, true) = (call, is_segment(path)) {
                WRITTEN.fetch_add(len, SeqCst);
            }
            Answer::Proceed
        });
        assert_eq!(Store::open(&killed).unwrap().zcard("k"), 1);
        assert!(WRITTEN.load(SeqCst) > 1000);
    });
}

#[test]
fn a_save_that_fails_at_any_sync_leaves_a_folder_that_opens_whole_during_the_next() {
    in_own_process(|| {
        static SYNCS_UNTIL_FAILURE: AtomicUsize = AtomicUsize::new(0);
        static COPIES: Mutex<Vec<tempfile::TempDir>> = Mutex::new(Vec::new());
        let (folder, tester) = (new_folder(), thread::current().id());
        let (store, root) = (Store::open(&folder).unwrap(), folder.path().canonicalize().unwrap());
        system::intercept(move |call, path| {
            if call != Call::Sync || thread::current().id() != tester || !path.starts_with(&root) {
                return Answer::Proceed;
            }
            COPIES.lock().unwrap().push(copy_of(&root));
            let left = SYNCS_UNTIL_FAILURE.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1));
            if left == Ok(1) { Answer::Fail(libc::EIO) } else { Answer::Proceed }
        });
        // The new file, the control file, the folder, and the control file again.
        for failing in 1..=4 {
            for fails in [true, false] {
                store.zincr("k", "x", 1.0).unwrap();
                SYNCS_UNTIL_FAILURE.store(if fails { failing } else { 0 }, SeqCst);
                assert_eq!(store.save().is_err(), fails);
                for copy in COPIES.lock().unwrap().drain(..) {
                    assert_eq!(recover(copy.path()).unwrap().0, content(&store), "sync {failing} failed");
                }
            }
        }
    });
}
