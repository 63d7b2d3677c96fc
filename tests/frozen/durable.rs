//! Frozen threads on a durable store. Its folder is on tmpfs, where the log is mapped and a sync costs nothing.

use std::fs;
use std::path::Path;
use std::pin::pin;
use std::task::{Context, Waker};

use tempfile::TempDir;
use zstore::{ManualClock, ScanOptions, Store};

use crate::commands::{Command, LOCK_FREE_WRITES, TRANSACTIONS, commands};
use crate::scenes::{self, KEY, Scene, Setup};
use crate::stepped::{Stepped, note_progress, supervised};

fn folder() -> TempDir {
    tempfile::tempdir_in("/dev/shm").unwrap()
}

/// Gives `trial` a new store with `victim` frozen at each of its steps in turn, and the store's folder.
fn at_each_step(setup: Setup, victim: Command, mut trial: impl FnMut(&Scene, Stepped, &Path)) {
    for steps in 0.. {
        note_progress(format!("{} frozen after {steps} steps, on {}, durably", victim.source, setup.name));
        let folder = folder();
        let scene = setup.build_with(|builder| builder.open(&folder).unwrap());
        let frozen = Stepped::start(&scene, victim, steps);
        if !frozen.is_frozen() {
            frozen.finish();
            return assert!(steps > 0);
        }
        trial(&scene, frozen, folder.path());
    }
}

/// The control file is read before the segments that it vouches for.
fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    let mut paths: Vec<_> = fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort_by_key(|path| !path.ends_with("control"));
    for path in paths {
        let copy = to.join(path.file_name().unwrap());
        if path.is_dir() { copy_folder(&path, &copy) } else { _ = fs::copy(&path, &copy).unwrap() }
    }
}

fn shown(store: &Store) -> [Vec<String>; 2] {
    [KEY, "other"].map(|key| {
        let mut members: Vec<_> = store.zscan_iter(key, ScanOptions::new()).map(|pair| format!("{pair:?}")).collect();
        members.sort();
        members
    })
}

/// A copy of the folder is what a kill would leave. It is opened with the clock turned back.
fn check_a_kill(scene: &Scene, frozen: Stepped, live_folder: &Path) {
    let (expected, copy) = (shown(scene), folder());
    copy_folder(live_folder, copy.path());
    frozen.finish();
    let recovered = Store::builder().clock(ManualClock::new(std::time::UNIX_EPOCH)).open(&copy).unwrap();
    assert_eq!(shown(&recovered), expected, "a kill lost what a read had shown");
}

#[test]
fn what_a_read_has_shown_survives_a_kill() {
    supervised(|| {
        for &victim in [LOCK_FREE_WRITES, TRANSACTIONS].concat().iter() {
            at_each_step(scenes::TREE_BEHIND, victim, check_a_kill);
        }
        for setup in [scenes::ONE_PACKED, scenes::EXPIRED] {
            LOCK_FREE_WRITES.iter().for_each(|&victim| at_each_step(setup, victim, check_a_kill));
        }
    });
}

#[test]
fn writes_go_on_past_a_frozen_write_save_or_sync_and_survive_a_kill() {
    // Enough to fill a segment of the tiny build.
    const WRITES: usize = 80;
    let victims = commands![s => s.zincr(KEY, "a", 10.0), s.save().is_ok(), s.sync().is_ok()];
    supervised(|| {
        for &victim in victims {
            at_each_step(scenes::ONE_PACKED, victim, |scene, frozen, folder| {
                (0..WRITES).for_each(|_| _ = scene.zincr("other", [b'x'; 200], 1.0).unwrap());
                scene.zincr(KEY, "a", 1.0).unwrap();
                check_a_kill(scene, frozen, folder);
            });
        }
    });
}

#[test]
fn a_frozen_write_holds_up_the_feed_and_sync_until_it_ends() {
    let mut held_up = 0;
    supervised(|| {
        at_each_step(scenes::FOLLOWED_MISSING, commands![s => s.zadd(KEY, "a", 1.0)][0], |scene, frozen, _| {
            scene.zadd("other", "a", 1.0).unwrap();
            let mut sync = pin!(scene.sync_async());
            if !scene.replay().unwrap().0.contains_key("other".as_bytes()) {
                held_up += 1;
                for _ in 0..5 {
                    let poll = sync.as_mut().poll(&mut Context::from_waker(Waker::noop()));
                    assert!(poll.is_pending(), "a sync passed a record that is still tentative");
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
            }
            frozen.finish();
            pollster::block_on(sync).unwrap();
            scene.check_replay();
        });
    });
    assert!(held_up > 0, "the write was never frozen with a tentative record");
}

/// A durable store's cut does not wait for a write that has read its key, but has no record yet.
#[test]
fn a_write_that_was_overtaken_before_a_cut_sets_nothing_aside() {
    let [write, subscribe] = commands![s => s.zincr(KEY, "a", 10.0), s.follow()];
    supervised(|| {
        for steps in (20..120).step_by(3) {
            at_each_step(scenes::ONE_PACKED, *write, |scene, frozen, _| {
                scene.zincr(KEY, "a", 100.0).unwrap();
                let capture = Stepped::start(scene, *subscribe, steps);
                frozen.finish();
                capture.finish();
                scene.check_replay();
            });
        }
    });
}
