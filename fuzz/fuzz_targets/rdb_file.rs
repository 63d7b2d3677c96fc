//! No file may panic the reader, and whatever it accepts must survive a save.
#![no_main]

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use zstore::rdb::{self, LoadOptions};
use zstore::{ManualClock, Members, Store};

fn content(store: &Store) -> BTreeMap<Vec<u8>, (Option<SystemTime>, Members)> {
    let sets = store.snapshot_all().into_iter();
    sets.map(|(key, set)| (key.to_vec(), (set.deadline(), set.zrange(0, -1)))).collect()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // A checksum of zero is not checked, which lets changed files through.
    let file = [&data[..data.len().saturating_sub(8)], &[0; 8]].concat();
    let options = LoadOptions::new().clock(ManualClock::new(UNIX_EPOCH));
    if let Ok((imported, _)) = rdb::import_from(&file[..], &options, |_| {}) {
        let mut saved = Vec::new();
        rdb::save_to(&imported.store, &mut saved, |_| {}).unwrap();
        let loaded = rdb::load_from(&saved[..], &options, |_| {}).unwrap();
        assert!(content(&loaded.store) == content(&imported.store));
    }
});
