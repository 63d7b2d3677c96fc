//! No log may panic or hang recovery, and whatever it accepts must come back the same after another kill.
#![no_main]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::xxh3_64;
use zstore::{ManualClock, Members, OpenError, Store};

const FIRST_OFFSET: u64 = 8;
const END: u64 = 0x66;

fn open(folder: &Path) -> Result<Store, OpenError> {
    Store::builder().clock(ManualClock::new(UNIX_EPOCH)).open(folder)
}

fn content(store: &Store) -> BTreeMap<Vec<u8>, (Option<SystemTime>, Members)> {
    let sets = store.snapshot_all().into_iter();
    sets.map(|(key, set)| (key.to_vec(), (set.deadline(), set.zrange(0, -1)))).collect()
}

/// A right control file, with `changes` laid over it before its checksum is made.
fn control(synced: u64, is_same_boot: bool, changes: &[u8]) -> Vec<u8> {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").map_or(0, |id| xxh3_64(&id)) ^ u64::from(!is_same_boot);
    let words = [u64::from_le_bytes(*b"zstorlog"), 1, 0, FIRST_OFFSET, 0, 0, FIRST_OFFSET, 0, synced, boot];
    let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    bytes.iter_mut().rev().zip(changes).for_each(|(byte, change)| *byte ^= change);
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

/// Reads the input as a byte for a status, a byte for a length and a body, over and over, and adds right checksums.
fn segments(mut input: &[u8]) -> BTreeMap<u64, Vec<u8>> {
    let (mut segments, mut start, mut offset) = (BTreeMap::<_, Vec<u8>>::new(), FIRST_OFFSET, FIRST_OFFSET);
    while let [status, len, rest @ ..] = input {
        let status = [0x55, 0x55, 0x55, 0x55, 0x55, 0x0f, 0x33, END][usize::from(status % 8)];
        let body;
        (body, input) = rest.split_at(if status == END { 0 } else { rest.len().min(usize::from(*len)) });
        let (len, hash) = if status == END { (u64::from(*len), 0) } else { (body.len() as u64, xxh3_64(body)) };
        let checksum = (hash ^ offset ^ len << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let bytes = segments.entry(start).or_default();
        bytes.extend((status | len << 8 | checksum << 32).to_le_bytes().iter().chain(body));
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        offset += 8 + len.next_multiple_of(8);
        start = if status == END { offset } else { start };
    }
    segments
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [mode, synced, input @ ..] = data else { return };
    let (synced, is_same_boot) = (FIRST_OFFSET + 8 * u64::from(synced / 4), mode & 0x80 == 0);
    let (control, segments) = match mode % 8 {
        0 => (input.to_vec(), BTreeMap::new()),
        1 => (control(synced, is_same_boot, &[]), [(FIRST_OFFSET, input.to_vec())].into()),
        2 => (control(synced, is_same_boot, input), segments(input.get(80..).unwrap_or_default())),
        _ => (control(synced, is_same_boot, &[]), segments(input)),
    };
    let [folder, killed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [log, killed_log] = [&folder, &killed].map(|folder| folder.path().join("zstore-log"));
    fs::create_dir(&log).unwrap();
    fs::write(log.join("control"), control).unwrap();
    for (start, bytes) in segments {
        fs::write(log.join(format!("{start:016x}.segment")), bytes).unwrap();
    }
    let Ok(store) = open(folder.path()) else { return };
    store.zadd("afterwards", "x", 1.0).unwrap();
    fs::create_dir(&killed_log).unwrap();
    for entry in fs::read_dir(log).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), killed_log.join(entry.file_name())).unwrap();
    }
    assert!(content(&open(killed.path()).unwrap()) == content(&store));
});
