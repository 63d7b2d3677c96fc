//! A cursor shows no more of a member's hash than it takes to part two pages.
#![cfg(not(zstore_tiny))] // Its buckets are often empty, and a page may end at the border of any of them.

use zstore::{Cursor, PositionRange, ScanOptions, Store};

use crate::support::{name, numbered};

/// `page` gives the first name of the page at a cursor, and the next cursor.
#[track_caller]
fn assert_cursors_are_roundest(page: impl Fn(Cursor, &ScanOptions) -> (Option<Vec<u8>>, Option<Cursor>)) {
    let first_at = |cursor: u64| page(cursor.into(), &ScanOptions::new().count(1)).0;
    for count in [1, 3, 10] {
        let next = |&cursor: &Cursor| page(cursor, &ScanOptions::new().count(count)).1;
        let cursors: Vec<_> = std::iter::successors(next(&Cursor::START), next).map(u64::from).collect();
        assert!(cursors.len() > 5);
        for cursor in cursors {
            let lowest_bit = 1 << cursor.trailing_zeros();
            for rounder in [cursor - lowest_bit, cursor + lowest_bit] {
                assert_ne!(first_at(rounder), first_at(cursor), "{rounder:#x} would do as well as {cursor:#x}");
            }
        }
    }
}

#[track_caller]
fn assert_for_set(store: &Store) {
    assert_cursors_are_roundest(|cursor, options| {
        let page = store.zscan_range("k", PositionRange::ALL, cursor, options);
        (page.first().map(|(member, _)| member.to_vec()), page.next_cursor())
    });
}

#[test]
fn of_a_packed_set() {
    let store = Store::new();
    store.zload("k", &numbered(0..100), None).unwrap();
    assert_for_set(&store);
}

#[test]
fn of_an_indexed_set() {
    let store = Store::new();
    store.zload("k", &numbered(0..5000), None).unwrap();
    assert_for_set(&store);
}

#[test]
fn of_keys() {
    let store = Store::new();
    (0..5000).for_each(|key| assert!(store.zadd(name(key), "m", 0.0).unwrap()));
    assert_cursors_are_roundest(|cursor, options| {
        let page = store.scan(cursor, options);
        (page.iter().next().map(<[u8]>::to_vec), page.next_cursor())
    });
}
