//! Ranges by member, in sets whose scores differ.

use std::collections::BTreeSet;

use fastrand::Rng;
use zstore::LexBound::{Excluded, Highest, Included, Lowest};
use zstore::{LexRange, Query, Store};

use crate::support::{name, names, numbers};

#[test]
fn every_command_takes_members_of_all_scores() {
    let store = Store::new();
    store.zadd_multiple("k", [("a", 1.0), ("b", 2.0), ("c", 3.0), ("d", 4.0)]).unwrap();
    let range = LexRange::new(Included(b"b"), Included(b"c"));
    assert_eq!(names(&store.zrange_by("k", range)), ["b", "c"]);
    assert_eq!(names(&store.zrange_by("k", Query::new(range).rev())), ["c", "b"]);
    assert_eq!(store.zcount("k", LexRange::ALL), 4);
    assert_eq!(store.zrangestore("part", "k", range), Ok(2));
    assert_eq!(store.zremrange("k", range), 2);
    assert_eq!(names(&store.zrange("k", 0, -1)), ["a", "d"]);
}

/// A write before each read leaves changes that the order index has yet to take in.
#[test]
fn they_are_right_whenever_members_rise_with_scores() {
    let mut rng = Rng::with_seed(1);
    for (len, ties) in [(20, 1), (20, 3), (1000, 1), (1000, 70)] {
        let (store, mut present) = (Store::new(), BTreeSet::new());
        for _ in 0..1500 {
            let number = rng.usize(..len);
            if present.remove(&number) {
                assert!(store.zrem("k", name(number)));
            } else {
                assert!(present.insert(number) && store.zadd("k", name(number), (number / ties) as f64).unwrap());
            }
            let low = rng.usize(..len);
            let high = low + rng.usize(1..30);
            let (min, max) = (name(low), name(high));
            let closed = LexRange::new(Included(min.as_bytes()), Included(max.as_bytes()));
            assert!(numbers(&store.zrange_by("k", closed)).iter().eq(present.range(low..=high)));
            let open = LexRange::new(Excluded(min.as_bytes()), Excluded(max.as_bytes()));
            assert_eq!(store.zcount("k", open), present.range(low + 1..high).count());
        }
    }
}

#[test]
fn in_any_set_the_ranges_below_and_from_a_bound_share_out_all_members() {
    let (store, mut rng) = (Store::new(), Rng::with_seed(1));
    for number in 0..300 {
        store.zadd("k", name(number), rng.f64()).unwrap();
        let bound = name(rng.usize(..300));
        let below = store.zrange_by("k", LexRange::new(Lowest, Excluded(bound.as_bytes())));
        let from = store.zrange_by("k", LexRange::new(Included(bound.as_bytes()), Highest));
        assert_eq!([numbers(&below), numbers(&from)].concat(), numbers(&store.zrange("k", 0, -1)));
    }
}
