//! Logs that end early or have changed.

use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use zstore::{OpenError, Store};

use crate::folder::{SYNCED_WORD, content, copy_of, files, reboot, recover, scratch_folder, set_control_word};
use crate::support::mirror::Mirror;

const FIRST_OFFSET: u64 = 8;
const TENTATIVE: u8 = 0x33;

/// What a kill left of a short log in one segment.
struct Sample {
    folder: TempDir,
    bytes: Vec<u8>,
    /// Before the first write and after each: the segment's length, and the content.
    states: Vec<(usize, Mirror)>,
}

fn segment(folder: &Path) -> PathBuf {
    folder.join(format!("zstore-log/{FIRST_OFFSET:016x}.segment"))
}

impl Sample {
    fn new() -> Self {
        let writes: [fn(&Store); 5] = [
            |store| _ = store.zadd("a", "x", 0.1),
            |store| _ = store.zadd("b", "y", 0.1),
            |store| _ = store.transaction(["a", "c"], |tx| tx.zadd("a", "z", 0.1).and(tx.zadd("c", "z", 0.1))),
            |store| _ = store.zadd("c", [7; 60], 0.1),
            |store| _ = store.rename("a", "d"),
        ];
        let live = scratch_folder();
        let (store, mut states) = (Store::open(&live).unwrap(), vec![(0, Mirror::default())]);
        for write in writes {
            write(&store);
            // A snapshot of all keys would add a record.
            let keys = store.keys("*").into_iter().map(|key| (key[..].into(), store.snapshot(key)));
            states.push((store.log_status().unwrap().bytes as usize, Mirror::of(keys.collect())));
        }
        store.sync().unwrap();
        let folder = scratch_folder();
        fs::create_dir(folder.path().join("zstore-log")).unwrap();
        fs::copy(live.path().join("zstore-log/control"), folder.path().join("zstore-log/control")).unwrap();
        let bytes = fs::read(segment(live.path())).unwrap()[..states[writes.len()].0].to_vec();
        Sample { folder, bytes, states }
    }

    /// The header and body of each record, without its padding.
    fn records(&self) -> impl Iterator<Item = Range<usize>> {
        let at = |start: usize| {
            let header = u32::from_le_bytes(*self.bytes[start..].first_chunk()?);
            Some(start..start + 8 + (header >> 8) as usize)
        };
        std::iter::successors(at(0), move |last| at(last.end.next_multiple_of(8)))
    }

    /// A folder whose segment has `bytes`, and that was synced after this many writes.
    fn with(&self, bytes: &[u8], synced_writes: usize) -> TempDir {
        let folder = copy_of(self.folder.path());
        fs::write(segment(folder.path()), bytes).unwrap();
        set_control_word(folder.path(), SYNCED_WORD, FIRST_OFFSET + self.states[synced_writes].0 as u64);
        folder
    }
}

#[track_caller]
fn refusal(folder: &Path) -> OpenError {
    let all = || -> Vec<_> {
        let kept = files(folder).into_iter().filter(|path| !path.ends_with("zstore.lock"));
        kept.map(|path| (fs::read(&path).unwrap(), path)).collect()
    };
    let before = all();
    let error = Store::open(folder).expect_err("the folder was opened");
    assert!(all() == before, "the files were changed");
    error
}

#[test]
fn a_cut_at_every_byte_keeps_the_whole_writes_before_it() {
    let sample = Sample::new();
    for len in 0..=sample.bytes.len() {
        let whole = sample.records().take_while(|record| record.end <= len).last();
        let whole = whole.map_or(0, |record| record.end.next_multiple_of(8));
        let (_, expected) = sample.states.iter().rfind(|(end, _)| *end <= whole).unwrap();
        let folder = sample.with(&sample.bytes[..len], 0);
        let (found, recovery) = recover(folder.path()).unwrap();
        assert_eq!(&found, expected, "cut at {len}");
        assert!(recovery.torn_bytes as usize <= len.saturating_sub(whole));
        assert_eq!(recovery.torn_bytes > 0, len > whole, "cut at {len}");
    }
}

#[test]
fn what_followed_a_torn_record_does_not_come_back_behind_new_writes() {
    let sample = Sample::new();
    let mut bytes = sample.bytes.clone();
    bytes[..sample.states[1].0].fill(0);
    for kept in [0, 1] {
        let folder = sample.with(&bytes, 0);
        let store = Store::open(&folder).unwrap();
        assert!(store.log_status().unwrap().recovery.torn_bytes > 0);
        assert_eq!(store.dbsize(), kept);
        // It is as long as the record that is missing.
        store.zadd("n", "x", 0.1).unwrap();
        let (found, recovery) = recover(copy_of(folder.path()).path()).unwrap();
        assert_eq!((found, recovery.torn_bytes), (content(&store), 0));
        bytes = sample.bytes.clone();
        bytes[sample.states[1].0..sample.states[2].0].fill(0);
    }
}

#[test]
fn a_log_that_ends_before_its_synced_point_is_refused() {
    let sample = Sample::new();
    for len in 0..sample.records().last().unwrap().end {
        let error = refusal(sample.with(&sample.bytes[..len], 5).path());
        assert!(
            matches!(error, OpenError::Damaged { at, .. } if at as usize <= len.next_multiple_of(8)),
            "cut at {len}: {error}"
        );
    }
    let folder = sample.with(&[], 5);
    fs::remove_file(segment(folder.path())).unwrap();
    assert!(matches!(refusal(folder.path()), OpenError::Damaged { at: 0, .. }));
}

#[test]
fn a_flipped_bit_before_the_synced_point_is_refused() {
    let sample = Sample::new();
    for Range { start, end } in sample.records() {
        for index in start..end {
            let mut bytes = sample.bytes.clone();
            bytes[index] ^= 1 << (index % 7);
            let error = refusal(sample.with(&bytes, 5).path());
            assert!(matches!(error, OpenError::Damaged { at, .. } if at as usize == start), "byte {index}: {error}");
        }
    }
}

#[test]
fn a_tentative_record_is_skipped_only_if_the_system_has_stayed_up() {
    let sample = Sample::new();
    let mut bytes = sample.bytes.clone();
    bytes[sample.states[1].0] = TENTATIVE;
    let mut all_but_it = sample.states[5].1.clone();
    all_but_it.0.remove(&b"b"[..]).unwrap();

    let killed = sample.with(&bytes, 1);
    let store = Store::open(&killed).unwrap();
    let later = copy_of(killed.path());
    assert_eq!(content(&store), all_but_it);
    reboot(later.path());
    assert_eq!(recover(later.path()).unwrap().0, all_but_it, "recovery has settled it for good");

    let rebooted = sample.with(&bytes, 1);
    reboot(rebooted.path());
    assert_eq!(recover(rebooted.path()).unwrap().0, sample.states[1].1);
    assert!(matches!(refusal(sample.with(&bytes, 2).path()), OpenError::Damaged { .. }));
}

#[test]
fn a_control_file_that_is_damaged_missing_or_newer_is_refused() {
    let sample = Sample::new();
    let kind_after = |change: &dyn Fn(&Path)| {
        let folder = sample.with(&sample.bytes, 5);
        change(folder.path());
        let OpenError::Io { source, .. } = refusal(folder.path()) else { panic!("another error") };
        source.kind()
    };
    for index in (0..88).filter(|index| index / 8 != 1) {
        let flip = |folder: &Path| {
            let mut bytes = fs::read(folder.join("zstore-log/control")).unwrap();
            bytes[index] ^= 1;
            fs::write(folder.join("zstore-log/control"), bytes).unwrap();
        };
        assert_eq!(kind_after(&flip), ErrorKind::InvalidData, "byte {index}");
    }
    assert_eq!(kind_after(&|folder| set_control_word(folder, 6, u64::MAX - 7)), ErrorKind::InvalidData);
    assert_eq!(kind_after(&|folder| set_control_word(folder, 1, 2)), ErrorKind::Unsupported);
    assert_eq!(kind_after(&|folder| fs::remove_file(folder.join("zstore-log/control")).unwrap()), ErrorKind::NotFound);
}

#[test]
fn a_save_that_is_missing_or_damaged_is_refused() {
    let live = scratch_folder();
    let store = Store::open(&live).unwrap();
    store.zadd("k", "saved", 1.0).unwrap();
    store.save().unwrap();
    store.zadd("k", "logged", 1.0).unwrap();
    let folder = copy_of(live.path());
    let save = folder.path().join("dump.rdb");
    let bytes = fs::read(&save).unwrap();
    fs::write(&save, &bytes[..bytes.len() - 1]).unwrap();
    assert!(matches!(refusal(folder.path()), OpenError::Save { .. }));
    fs::remove_file(&save).unwrap();
    assert!(matches!(refusal(folder.path()), OpenError::MissingSave(_)));
}
