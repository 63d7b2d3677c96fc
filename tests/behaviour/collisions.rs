//! Members and keys that all have one position. Only the tiny build's positions are short enough to find some.
#![cfg(all(zstore_tiny, zstore_hooks))]

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::sync::LazyLock;

use fastrand::Rng;
use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;
use zstore::{Cursor, Members, ScanOptions, Sources, Store};

use crate::support::threads::{beside, watchdog};
use crate::support::{fill, pages};

const SEED: u64 = 1;
const POSITION_BITS: u32 = 20;

/// More than a bucket has slots, of lengths that are stored in different ways.
static COLLIDING: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let secret = SharedSeed::from_u64(SEED);
    let mut found = Vec::new();
    for (len, count) in [(8, 62), (16, 5), (65, 5)] {
        let (mut name, wanted) = (vec![b'x'; len], found.len() + count);
        for number in 0_u64.. {
            *name.first_chunk_mut().unwrap() = number.to_le_bytes();
            let mut hasher = FoldHasher::with_seed(SEED, &secret);
            hasher.write(&name);
            if hasher.finish() >> (64 - POSITION_BITS) == 0x5_5555 {
                found.push(name.clone());
                if found.len() == wanted {
                    break;
                }
            }
        }
    }
    found
});

fn new_store() -> Store {
    zstore::hooks::fix_hash_seed(SEED);
    Store::new()
}

#[track_caller]
fn assert_holds(store: &Store, key: &str, expected: &BTreeMap<Vec<u8>, f64>) {
    let options = ScanOptions::new().count(3);
    let mut scanned: Vec<_> =
        pages(|cursor| store.zscan(key, cursor, &options)).flat_map(|page| page.to_vec()).collect();
    scanned.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(scanned, Vec::from_iter(expected.clone()));
    let scores: Vec<_> = COLLIDING.iter().map(|member| expected.get(member).copied()).collect();
    assert_eq!(store.zmscore(key, &*COLLIDING), scores);
    assert!(COLLIDING.iter().map(|member| store.zscore(key, member)).eq(scores));
}

#[test]
fn a_set_takes_any_number_of_members_at_one_position() {
    let (store, mut rng) = (new_store(), Rng::with_seed(1));
    fill(&store, "k", 0..200);
    let mut expected = BTreeMap::from_iter(store.zrange("k", 0, -1).to_vec());
    for member in &*COLLIDING {
        assert!(store.zadd("k", member, 0.0).unwrap());
        expected.insert(member.clone(), 0.0);
    }
    let longest_page =
        pages(|cursor| store.zscan("k", cursor, &ScanOptions::new().count(1))).map(|page| page.len()).max();
    assert_eq!(longest_page, Some(COLLIDING.len()), "the members do not collide");

    for round in 0..600 {
        // The crowd fills up and drains by turns.
        let is_adding = rng.u8(..10) < if round / 100 % 2 == 0 { 8 } else { 0 };
        let batch = [1, 1, 3, 20][rng.usize(..4)];
        let (members, score) = (rng.choose_multiple(COLLIDING.iter(), batch), f64::from(round));
        if is_adding {
            let added = members.iter().filter(|&&member| expected.insert(member.clone(), score).is_none()).count();
            assert_eq!(store.zadd_multiple("k", members.iter().map(|member| (member, score))), Ok(added));
        } else {
            let removed = members.iter().filter_map(|&member| expected.remove(member)).count();
            assert_eq!(store.zrem_multiple("k", members), removed);
        }
        assert_holds(&store, "k", &expected);
    }
}

#[test]
fn sets_of_colliding_members_are_built_whole() {
    let store = new_store();
    let members: Members = COLLIDING.iter().zip(0..).map(|(member, score)| (member, f64::from(score))).collect();
    store.zload("loaded", &members, None).unwrap();
    store.copy("loaded", "copied").unwrap();
    store.zunionstore("united", &Sources::new(["loaded", "copied"]).aggregate(zstore::Aggregate::Max)).unwrap();
    let expected = BTreeMap::from_iter(members.to_vec());
    ["loaded", "copied", "united"].into_iter().for_each(|key| assert_holds(&store, key, &expected));

    {
        let mut file = Vec::new();
        zstore::rdb::save_to(&store, &mut file, |_| {}).unwrap();
        let loaded = zstore::rdb::load_from(&file[..], &Default::default(), |_| {}).unwrap();
        assert_holds(&loaded.store, "loaded", &expected);
    }
}

#[test]
fn a_store_takes_any_number_of_keys_at_one_position() {
    let store = new_store();
    COLLIDING.iter().for_each(|key| assert!(store.zadd(key, key, 0.0).unwrap()));
    assert_eq!(store.scan(Cursor::START, &ScanOptions::new().count(1)).len(), COLLIDING.len());
    for (index, key) in COLLIDING.iter().enumerate() {
        assert_eq!(store.keys("*").len(), COLLIDING.len() - index);
        assert!(store.zrem(key, key) && !store.exists(key));
    }
}

#[test]
fn colliding_members_that_stay_are_scanned_once_while_others_come_and_go() {
    watchdog(|| {
        let store = new_store();
        let (staying, moving) = COLLIDING.split_at(40);
        fill(&store, "k", 0..200);
        store.zadd_multiple("k", staying.iter().map(|member| (member, -1.0))).unwrap();
        let churn = |thread| {
            let own = || moving.iter().skip(thread).step_by(3);
            own().for_each(|member| assert!(store.zadd("k", member, 0.0).unwrap()));
            own().for_each(|member| assert_eq!(store.zincr("k", member, 1.0), Ok(1.0)));
            own().for_each(|member| assert!(store.zrem("k", member)));
        };
        beside(3, churn, || {
            for _ in 0..1000 {
                let mut seen = BTreeMap::new();
                for (member, score) in store.zscan_iter("k", ScanOptions::new()) {
                    assert!(seen.insert(member.to_vec(), score).is_none(), "{member:?} came twice");
                }
                assert!(staying.iter().all(|member| seen.get(member) == Some(&-1.0)));
            }
        });
    });
}
