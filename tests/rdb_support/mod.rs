//! What the tests of `zstore::rdb` share.
#![allow(dead_code, reason = "each test file uses a part")]

use std::collections::BTreeMap;
use std::time::SystemTime;

use zstore::rdb::{self, LoadOptions, Loaded};
use zstore::{Members, Store};

pub type Content = BTreeMap<Vec<u8>, (Option<SystemTime>, Vec<(Vec<u8>, f64)>)>;

/// Read through the ordinary commands, and not through the call that saves use.
pub fn content(store: &Store) -> Content {
    let describe = |key: Vec<u8>| {
        let deadline = store.snapshot(&key).deadline();
        let members = store.zrange(&key, 0, -1).to_vec();
        (key, (deadline, members))
    };
    store.keys("*").into_iter().map(describe).collect()
}

pub fn fill(store: &Store, key: &str, len: usize) {
    let mut members = Members::new();
    for index in 0..len {
        members.push(format!("member:{index:07}").as_bytes(), (index / 3) as f64);
    }
    store.zload(key, &members, None).unwrap();
}

pub fn saved(store: &Store) -> Vec<u8> {
    let mut bytes = Vec::new();
    rdb::save_to(store, &mut bytes, |_| {}).unwrap();
    bytes
}

pub fn load(bytes: &[u8]) -> Result<Loaded, rdb::Error> {
    rdb::load_from(bytes, &LoadOptions::new(), |_| {})
}
