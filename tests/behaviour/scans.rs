//! The promises of ZSCAN and SCAN, with the writes placed exactly between pages.

use std::collections::BTreeSet;
use std::thread;

use rayon::iter::ParallelIterator;
use zstore::{Cursor, Encoding, Page, PositionRange, ScanOptions, Sources, Store};

use crate::support::{Seen, fill, name, number, numbered, numbers, pages};

/// A page holds COUNT members: fewer only at the end, and more only where
/// positions collide, which takes the short positions of the tiny build.
#[track_caller]
pub fn assert_full(page: &Page, count: usize) {
    assert!(page.len() >= count || page.next_cursor().is_none(), "a short page of {}", page.len());
    assert!(page.len() <= count + if cfg!(zstore_tiny) { 3 } else { 0 }, "a long page of {}", page.len());
}

fn filled(len: usize) -> Store {
    let store = Store::new();
    fill(&store, "k", 0..len);
    store
}

/// Scans "k" in pages of ten, calling `between(index, page)` after each.
fn scan_with(store: &Store, mut between: impl FnMut(usize, &Page)) -> Seen {
    let mut seen = Seen::default();
    for (index, page) in pages(|cursor| store.zscan("k", cursor, &ScanOptions::new())).enumerate() {
        seen.record_page(&page);
        between(index, &page);
    }
    seen
}

fn remove(store: &Store, numbers: impl IntoIterator<Item = usize>) {
    for number in numbers {
        assert!(store.zrem("k", name(number)));
    }
}

#[test]
fn removing_each_page_as_it_comes_empties_the_set() {
    let store = filled(300);
    scan_with(&store, |_, page| remove(&store, numbers(page))).assert_is(0..300);
    assert!(!store.exists("k"));
}

#[test]
fn a_set_that_shrinks_under_a_cursor_repeats_and_misses_nothing() {
    for (survivors, after_page) in [(60, 3), (60, 50), (60, 95), (1, 40), (200, 40)] {
        let store = filled(1000);
        let seen = scan_with(&store, |index, _| {
            if index == after_page {
                remove(&store, survivors..1000);
            }
        });
        seen.assert_includes(0..survivors);
    }
}

#[test]
fn a_set_that_grows_under_a_cursor_repeats_and_misses_nothing() {
    let store = filled(300);
    let seen = scan_with(&store, |index, _| {
        if index < 20 {
            fill(&store, "k", (index + 1) * 1000..(index + 2) * 1000);
        }
    });
    seen.assert_includes(0..300);
}

#[test]
fn members_removed_and_added_again_do_not_come_twice() {
    let store = filled(600);
    let seen = scan_with(&store, |_, page| {
        remove(&store, numbers(page));
        fill(&store, "k", numbers(page));
    });
    seen.assert_is(0..600);
}

#[test]
fn pages_carry_the_scores_of_their_moment() {
    let store = filled(400);
    let seen = scan_with(&store, |index, page| {
        for (member, score) in page.iter() {
            let direction = if index % 2 == 0 { 1.0 } else { -1.0 };
            assert_eq!(score, direction * number(member) as f64);
        }
        // Every page turns the whole order around.
        for (member, score) in store.zrange("k", 0, -1).iter() {
            store.zadd("k", member, -score).unwrap();
        }
    });
    seen.assert_is(0..400);
}

#[test]
fn a_cursor_survives_the_key_being_replaced() {
    let replacements: [fn(&Store); 5] = [
        |store| store.rename("new", "k").unwrap(),
        |store| store.copy("new", "k").unwrap(),
        |store| assert!(store.zunionstore("k", &Sources::new(["new"])).is_ok()),
        |store| assert!(store.zload("k", &store.zrange("new", 0, -1), None).is_ok()),
        |store| {
            let members = store.zrange("new", 0, -1);
            store.flushall();
            store.zadd_multiple("k", members.iter()).unwrap();
        },
    ];
    for replace in replacements {
        for sizes in [[50, 50], [50, 2000], [2000, 300]] {
            let store = filled(1000);
            let seen = scan_with(&store, |index, _| {
                if (5..25).contains(&index) {
                    store.zload("new", &numbered(0..sizes[index % 2]), None).unwrap();
                    replace(&store);
                }
            });
            seen.assert_includes(0..50);
        }
    }
}

#[test]
fn a_cursor_survives_a_trip_through_a_double_and_another_thread() {
    let store = filled(5000);
    let mut seen = Seen::default();
    let fetch = |cursor| {
        let (store, as_double) = (store.clone(), u64::from(cursor) as f64);
        let options = ScanOptions::new().count(100);
        thread::spawn(move || store.zscan("k", Cursor::from(as_double as u64), &options)).join().unwrap()
    };
    pages(fetch).for_each(|page| seen.record_page(&page));
    seen.assert_is(0..5000);
}

#[test]
fn a_cursor_holds_no_state_and_can_be_used_twice() {
    let store = filled(1000);
    let fetch = |cursor| store.zscan("k", cursor, &ScanOptions::new());
    let cursor = fetch(Cursor::START).next_cursor().unwrap();
    assert_eq!(numbers(&fetch(cursor)), numbers(&fetch(cursor)));
    assert_eq!(u64::from(Cursor::START), 0);
}

#[test]
fn any_number_is_a_cursor() {
    let options = ScanOptions::new();
    for store in [filled(0), filled(10), filled(1000)] {
        for raw in [1 << 53, (1 << 53) + 1, 1 << 63, u64::MAX] {
            let (page, keys) = (store.zscan("k", raw.into(), &options), store.scan(raw.into(), &options));
            assert!(page.is_empty() && page.next_cursor().is_none());
            assert!(keys.is_empty() && keys.next_cursor().is_none());
        }
        for raw in (0..53).map(|bit| 1_u64 << bit).chain([(1 << 53) - 1]) {
            let page = store.zscan("k", raw.into(), &options);
            assert!(page.next_cursor().is_none_or(|next| u64::from(next) > raw));
            assert!(page.iter().all(|(member, score)| store.zscore("k", member) == Some(score)));
        }
    }
}

#[test]
fn pages_hold_count_members_even_in_a_thinned_set() {
    let store = filled(20_000);
    remove(&store, 1000..20_000);
    for count in [0, 1, 7, 100, 999, 1000, 5000] {
        let mut seen = Seen::default();
        for page in pages(|cursor| store.zscan("k", cursor, &ScanOptions::new().count(count))) {
            assert_full(&page, count.max(1));
            seen.record_page(&page);
        }
        seen.assert_is(0..1000);
    }
}

/// Members that come and go leave buckets with gaps, and out of order.
#[test]
fn pages_hold_count_members_and_match_them_after_churn() {
    let (store, mut rng) = (filled(3000), fastrand::Rng::with_seed(1));
    let mut present: BTreeSet<_> = (0..3000).collect();
    for count in [1, 2, 7, 10, 33, 100] {
        for number in (0..2000).map(|_| rng.usize(..6000)) {
            if present.insert(number) {
                fill(&store, "k", number..number + 1);
            } else {
                remove(&store, present.take(&number));
            }
        }
        let mut seen = Seen::default();
        let options = ScanOptions::new().count(count);
        let matching = pages(|cursor| store.zscan("k", cursor, &options.clone().pattern("*7*")));
        for (page, matching) in pages(|cursor| store.zscan("k", cursor, &options)).zip(matching) {
            assert_full(&page, count);
            seen.record_page(&page);
            assert!(matching.iter().eq(page.iter().filter(|(member, _)| member.contains(&b'7'))));
        }
        seen.assert_is(present.iter().copied());
    }
}

#[test]
fn match_filters_a_page_after_it_is_counted() {
    let store = filled(1000);
    let scan = |options| pages(|cursor| store.zscan("k", cursor, &options)).collect::<Vec<_>>();
    let (all, matching) = (scan(ScanOptions::new()), scan(ScanOptions::new().pattern("*7")));
    assert_eq!(all.len(), matching.len());
    for (all, matching) in all.iter().zip(&matching) {
        let mut expected = numbers(all);
        expected.retain(|number| number % 10 == 7);
        assert_eq!(numbers(matching), expected);
    }
}

#[test]
fn the_one_page_shortcut_reaches_exactly_to_the_packed_limits() {
    let store = Store::new();
    let first_page = |key| store.zscan(key, Cursor::START, &ScanOptions::new().count(1));
    for key in ["many", "long"] {
        for number in (0..128).rev() {
            store.zadd(key, format!("{number:064}"), number as f64).unwrap();
        }
        assert_eq!(numbers(&first_page(key)), Vec::from_iter(0..128));
        assert_eq!(store.encoding(key), Some(Encoding::Packed));
    }

    store.zadd("many", "one more", 0.0).unwrap();
    store.zpopmin("long", 1);
    store.zadd("long", [b'x'; 65], 0.0).unwrap();
    for key in ["many", "long"] {
        assert_eq!(store.encoding(key), Some(Encoding::Indexed));
        assert!(first_page(key).next_cursor().is_some());
    }
}

#[test]
fn position_ranges_share_out_a_set_without_overlap() {
    for len in [0, 100, 5000] {
        let store = filled(len);
        for parts in [1, 2, 3, 16, 100] {
            let mut seen = Seen::default();
            let options = ScanOptions::new();
            for range in PositionRange::ALL.split(parts) {
                for page in pages(|cursor| store.zscan_range("k", range, cursor, &options)) {
                    assert_full(&page, 10);
                    seen.record_page(&page);
                }
            }
            seen.assert_is(0..len);
        }
    }
}

#[test]
fn split_cursors_get_fair_shares() {
    let scans = filled(8000).zscan_split("k", 4, ScanOptions::new());
    let shares: Vec<_> = scans.into_iter().map(Iterator::count).collect();
    assert_eq!(shares.iter().sum::<usize>(), 8000);
    assert!(shares.iter().all(|share| (1500..2500).contains(share)), "{shares:?}");
}

#[test]
fn every_way_to_drive_a_scan_returns_the_same_members() {
    for len in [0, 100, 5000] {
        let store = filled(len);
        let options = || ScanOptions::new().count(7).pattern("*0");
        let pair = |(member, score): (zstore::Member, f64)| (number(&member), score as usize);
        let paged = |page: Page| numbers(&page).into_iter().map(|number| (number, number));
        let mut by_page = store.zscan_iter("k", options());
        let results: [Vec<_>; 5] = [
            store.zscan_iter("k", options()).map(pair).collect(),
            std::iter::from_fn(|| by_page.next_page()).flat_map(paged).collect(),
            store.zscan_split("k", 5, options()).into_iter().flatten().map(pair).collect(),
            store.zscan_par("k", options()).map(pair).collect(),
            store.zscan_par_pages("k", options()).flat_map_iter(paged).collect(),
        ];
        for mut result in results {
            result.sort();
            assert_eq!(result, Vec::from_iter((0..len).step_by(10).map(|number| (number, number))));
        }
    }
}

/// Survivors of this loop crowd into an ever narrower range of positions.
#[test]
fn draining_from_the_start_while_refilling_keeps_pages_full() {
    // Short positions would soon put the whole set on the last one.
    let rounds = if cfg!(zstore_tiny) { 1000 } else { 100_000 };
    let store = filled(2000);
    let mut next = 2000;
    for _ in 0..rounds {
        let page = store.zscan("k", Cursor::START, &ScanOptions::new());
        assert!(page.len() >= 10 && (cfg!(zstore_tiny) || page.len() <= 12), "a page of {}", page.len());
        remove(&store, numbers(&page));
        fill(&store, "k", next..next + page.len());
        next += page.len();
    }
    let remaining = numbers(&store.zrange("k", 0, -1));
    assert_eq!(remaining.len(), 2000);
    scan_with(&store, |_, _| {}).assert_is(remaining.into_iter());
}

#[test]
fn a_key_scan_survives_the_keyspace_growing_and_shrinking() {
    let store = Store::new();
    let create = |numbers: std::ops::Range<usize>| numbers.for_each(|number| fill(&store, &name(number), [0]));
    create(0..3000);
    let mut seen = Seen::default();
    for (index, key) in store.scan_iter(ScanOptions::new()).enumerate() {
        seen.record(&key);
        match index {
            100 => create(3000..20_000),
            900 => assert_eq!(store.del_multiple((500..20_000).map(name)), 19_500),
            _ => {}
        }
    }
    seen.assert_includes(0..500);
}

#[test]
fn key_pages_hold_count_keys_and_then_match() {
    let store = Store::new();
    (0..1000).for_each(|number| fill(&store, &name(number), [0]));
    let page = store.scan(Cursor::START, &ScanOptions::new().count(25));
    assert!(page.len() == 25 || cfg!(zstore_tiny) && page.len() > 25, "a page of {}", page.len());

    let matching = store.scan_iter(ScanOptions::new().pattern("*99"));
    let found: BTreeSet<_> = matching.map(|key| number(&key)).collect();
    assert_eq!(found, (99..1000).step_by(100).collect());
}
