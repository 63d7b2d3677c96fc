//! Saves beside writers, and saves that are cut short.
#![cfg(unix)]

mod rdb_support;

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rdb_support::{content, fill, load, saved};
use zstore::Store;
use zstore::rdb::{self, Error, LoadOptions};

const KEYS: usize = 16;

fn key(family: &str, index: usize) -> String {
    format!("{family}:{}", index % KEYS)
}

/// Checks saves taken while each writer repeats its step, until `check` has told
/// enough of them apart to show that the writers really ran in between.
fn check_saves(
    store: &Store,
    writers: usize,
    step: impl Fn(usize, usize) + Sync,
    check: impl Fn(&Store) -> usize + Sync,
) {
    thread::scope(|scope| {
        let saver = scope.spawn(|| {
            let started = Instant::now();
            let mut states = BTreeSet::new();
            while states.len() < 100 {
                assert!(started.elapsed() < Duration::from_secs(120), "writers stalled");
                states.insert(check(&load(&saved(store)).unwrap().store));
            }
        });
        thread::scope(|scope| {
            for writer in 0..writers {
                let (saver, step) = (&saver, &step);
                scope.spawn(move || {
                    for round in (0..).take_while(|_| !saver.is_finished()) {
                        step(writer, round);
                    }
                });
            }
        });
    });
}

/// Keys that take no part but make the capture last, so that writers overtake it.
fn store_with_bystanders() -> Store {
    let store = Store::new();
    (0..1000).for_each(|index| fill(&store, &format!("bystander:{index}"), 1));
    // Half of the keys are indexed and stay. The others are packed, and come and go.
    for index in (0..KEYS).step_by(2) {
        fill(&store, &key("0", index), 200);
        fill(&store, &key("1", index), 200);
    }
    store
}

/// The indexes and scores of the keys of a family that hold `member`.
fn holders(store: &Store, family: &str, member: &str) -> Vec<(usize, usize)> {
    let holder = |index| Some((index, store.zscore(key(family, index), member)? as usize));
    (0..KEYS).filter_map(holder).collect()
}

#[test]
fn a_member_moved_by_plain_commands_is_saved_in_a_state_that_it_had() {
    // Round n adds the token to key n + 1, then removes it from key n. So at any
    // instant one key holds it, or two with consecutive scores.
    let store = store_with_bystanders();
    for family in ["0", "1"] {
        store.zadd(key(family, 0), "token", 0.0).unwrap();
    }
    let step = |writer: usize, round: usize| {
        let family = writer.to_string();
        store.zadd(key(&family, round + 1), "token", (round + 1) as f64).unwrap();
        assert!(store.zrem(key(&family, round), "token"));
    };
    check_saves(&store, 2, step, |saved| {
        let newest = |family| match holders(saved, family, "token")[..] {
            [(_, round)] => round,
            [(_, one), (_, other)] if one.abs_diff(other) == 1 => one.max(other),
            ref impossible => panic!("the store never held {impossible:?}"),
        };
        newest("0") + newest("1")
    });
}

#[test]
fn a_save_holds_each_transaction_and_rename_whole_or_not_at_all() {
    // All writers move their own token through the same keys, and count the move.
    let store = store_with_bystanders();
    for token in ["0", "1", "2"] {
        store.zadd(key("0", 0), token, 0.0).unwrap();
        store.zadd("moves", token, 0.0).unwrap();
    }
    store.zadd(key("renamed", 0), "token", 0.0).unwrap();
    let step = |writer: usize, round: usize| {
        if writer == 3 {
            return store.rename(key("renamed", round), key("renamed", round + 1)).unwrap();
        }
        let (token, from, to) = (writer.to_string(), key("0", round), key("0", round + 1));
        let moved = store.transaction([&from, &to, "moves"], |keys| {
            assert!(keys.zrem(&from, &token));
            keys.zadd(&to, &token, keys.zincr("moves", &token, 1.0)?)
        });
        assert!(moved.unwrap());
    };
    check_saves(&store, 4, step, |saved| {
        assert_eq!(holders(saved, "renamed", "token").len(), 1);
        let moves = ["0", "1", "2"].map(|token| {
            let moves = saved.zscore("moves", token).unwrap() as usize;
            assert_eq!(holders(saved, "0", token), [(moves % KEYS, moves)]);
            moves
        });
        moves.iter().sum()
    });
}

#[test]
fn writers_go_on_while_a_save_is_stalled_and_do_not_show_in_it() {
    let store = Store::new();
    fill(&store, "board", 300_000);
    let before = content(&store);
    let mut bytes = Vec::new();
    let change_everything = |_| {
        store.zpopmin("board", 1000);
        store.zadd("board", "late", 1.0).unwrap();
        store.zadd("late", "late", 1.0).unwrap();
    };
    rdb::save_to(&store, &mut bytes, change_everything).unwrap();
    assert!(content(&load(&bytes).unwrap().store) == before);
}

/// Tells a second run of this program where to save.
const CHILD_PATH: &str = "ZSTORE_TEST_SAVE_TO";
/// Enough for a file of several MiB, as a save reports its progress after each.
const CHILD_MEMBERS: usize = 200_000;

/// Runs one test of this file again in a child process, after a shell command.
fn child(test: &str, setup: &str, path: &Path) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("{setup}; exec \"$@\""), "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", test, "--nocapture"])
        .env(CHILD_PATH, path);
    command
}

fn child_store() -> Store {
    let store = Store::new();
    fill(&store, "board", CHILD_MEMBERS);
    store
}

fn folder_with_good_file() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("dump.rdb");
    let store = Store::new();
    fill(&store, "board", 10);
    rdb::save(&store, &path, |_| {}).unwrap();
    (folder, path)
}

fn saved_members(path: &Path) -> usize {
    let loaded = rdb::load(path, &LoadOptions::new(), |_| {}).unwrap();
    loaded.store.zcard("board")
}

fn file_count(folder: &tempfile::TempDir) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn a_kill_at_any_stage_leaves_a_whole_file() {
    if let Some(path) = env::var_os(CHILD_PATH) {
        // Announces each stage of the save, and waits for leave to go on.
        let wait_for_parent = |_| {
            eprintln!("stage");
            io::stdin().read_exact(&mut [0]).unwrap();
        };
        rdb::save(&child_store(), path, wait_for_parent).unwrap();
        return;
    }
    let (folder, path) = folder_with_good_file();
    fs::write(folder.path().join("dump.rdb.backup"), "not ours").unwrap();
    for stage in 0.. {
        let mut saver = child("a_kill_at_any_stage_leaves_a_whole_file", ":", &path)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        io::Write::write_all(saver.stdin.as_mut().unwrap(), &vec![0; stage]).unwrap();
        let mut stages = BufReader::new(saver.stderr.take().unwrap()).lines();
        let is_stopped_midway = stages.nth(stage).is_some();
        saver.kill().unwrap();
        saver.wait().unwrap();

        if !is_stopped_midway {
            assert!(stage > 3, "the save ended after {stage} stages");
            assert_eq!(saved_members(&path), CHILD_MEMBERS);
            break;
        }
        assert_eq!(saved_members(&path), 10);
        assert_eq!(rdb::remove_unfinished(&path).unwrap(), 1);
    }
    assert_eq!(file_count(&folder), 2);
}

#[test]
fn a_reader_of_the_path_never_meets_a_partial_file() {
    // What a reader finds at some instant is what a kill at that instant leaves.
    let (_folder, path) = folder_with_good_file();
    let store = Store::new();
    fill(&store, "board", 5000);
    thread::scope(|scope| {
        let saver = scope.spawn(|| (0..30).try_for_each(|_| rdb::save(&store, &path, |_| {}).map(drop)));
        while !saver.is_finished() {
            assert!([10, 5000].contains(&saved_members(&path)));
        }
        saver.join().unwrap().unwrap();
    });
}

#[test]
fn a_full_disk_fails_the_save_and_keeps_the_last_good_file() {
    if let Some(path) = env::var_os(CHILD_PATH) {
        let result = rdb::save(&child_store(), path, |_| {});
        assert!(matches!(result, Err(Error::Io(error)) if error.kind() == io::ErrorKind::FileTooLarge));
        return;
    }
    // A limit on file size makes writes fail as a full disk does, and needs no privilege.
    let (folder, path) = folder_with_good_file();
    let test = "a_full_disk_fails_the_save_and_keeps_the_last_good_file";
    let output = child(test, "trap '' XFSZ; ulimit -f 2000", &path).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    assert_eq!(saved_members(&path), 10);
    assert_eq!(file_count(&folder), 1);
}

#[test]
fn a_writer_that_fills_up_at_any_point_ends_the_save_with_an_error() {
    let store = Store::new();
    fill(&store, "board", 300_000);
    let len = saved(&store).len();
    for room in [0, 100, len / 2, len - 1] {
        let result = rdb::save_to(&store, &mut vec![0; room][..], |_| {});
        assert!(matches!(result, Err(Error::Io(_))), "{room}");
    }
}

#[test]
fn a_first_file_is_private_and_a_later_one_keeps_its_permissions() {
    let (_folder, path) = folder_with_good_file();
    let mode = || fs::metadata(&path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o600);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    rdb::save(&Store::new(), &path, |_| {}).unwrap();
    assert_eq!(mode(), 0o640);
}
