//! Loading a file takes little more memory than the store that it gives.
#![cfg(not(zstore_tiny))]

use zstore::rdb::{self, LoadOptions};
use zstore::{Members, Store};

use crate::{Meter, metered, player, players};

#[track_caller]
fn assert_loads_within_half_again(members: &Members) {
    let (store, mut file) = (Store::new(), Vec::new());
    store.zload("k", members, None).unwrap();
    let saved = rdb::save_to(&store, &mut file, |_| {}).unwrap();

    let (meter, mut loaded) = (Meter::start(), None);
    let peak = meter.peak_during(|| loaded = Some(rdb::load_from(&file[..], &LoadOptions::new(), |_| {}).unwrap()));
    let live = meter.settled();
    assert_eq!(loaded.unwrap().totals, saved);
    println!("live {live}, peak {peak}");
    assert!(peak < live + live / 2, "{peak} bytes at the peak for {live} of live data");
}

#[test]
fn one_set_of_short_members() {
    // Just past a power of two, where a list that doubles wastes the most.
    metered(|_| assert_loads_within_half_again(&players(530_000)));
}

#[test]
fn one_set_of_long_members() {
    metered(|_| {
        for (len, width) in [(300_000, 40), (20_000, 1000), (100, 400_000)] {
            let member = |number| (player(number) + &"x".repeat(width), 0.0);
            assert_loads_within_half_again(&(0..len).map(member).collect());
        }
    });
}
