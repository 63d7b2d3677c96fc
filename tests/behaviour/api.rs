//! The shape of the API, and its two basic uses.

use std::future::Future;

use zstore::{Cursor, Error, ManualClock, Member, Members, Page, PopFuture, Scan, ScanOptions, Snapshot, Store, Watch};

use crate::support::{Seen, fill, names, pages};

#[test]
fn the_api_core_compiles_as_written() -> Result<(), Error> {
    let store = Store::new();
    let added: bool = store.zadd("board", "John", 12.0)?;
    let total: f64 = store.zincr("board", "John", 1.0)?;
    let score: Option<f64> = store.zscore("board", "John");
    let rank: Option<usize> = store.zrank("board", "John");
    let len: usize = store.zcard("board");
    let mut listed: Vec<(Vec<u8>, f64)> = Vec::new();
    for (member, score) in store.zrevrange("board", 0, 9).iter() {
        listed.push((member.to_vec(), score));
    }

    let options = ScanOptions::new().count(100).pattern("J*");
    let mut cursor = Cursor::START;
    loop {
        let page = store.zscan("board", cursor, &options);
        for (member, score) in page.iter() {
            listed.push((member.to_vec(), score));
        }
        match page.next_cursor() {
            Some(next) => cursor = next,
            None => break,
        }
    }
    let removed: bool = store.zrem("board", "John");

    assert_eq!((added, total, score, rank, len, removed), (true, 13.0, Some(13.0), Some(0), 1, true));
    assert_eq!(listed, vec![(b"John".to_vec(), 13.0); 2]);
    Ok(())
}

// Handles and results cross threads.
const _: () = {
    const fn shared<T: Send + Sync + 'static>() {}
    const fn cloned<T: Clone + Send + Sync + 'static>() {}
    const fn sent<T: Send + 'static>() {}
    const fn spawned<T: Future + Send + Unpin + 'static>() {}
    const fn boxed<T: std::error::Error + Send + Sync + 'static>() {}

    cloned::<Store>();
    cloned::<Snapshot>();
    cloned::<ManualClock>();
    cloned::<Cursor>();
    cloned::<ScanOptions>();
    cloned::<Member>();
    shared::<Members>();
    shared::<Page>();
    sent::<Scan>();
    sent::<Watch>();
    spawned::<PopFuture>();
    boxed::<Error>();
};

const PLAYERS: [&str; 10] = ["Zoe", "Jeremy", "Ana", "Raj", "john", "Mei", "John", "Omar", "Kai", "Bea"];

fn ten_players() -> Store {
    let store = Store::new();
    for (rank, player) in PLAYERS.iter().enumerate().rev() {
        store.zadd("board", player, rank as f64).unwrap();
    }
    store
}

#[test]
fn ten_players_come_back_whole_and_in_order_whatever_the_count() {
    let store = ten_players();
    for count in [0, 1, 3, 10, usize::MAX] {
        let page = store.zscan("board", Cursor::START, &ScanOptions::new().count(count));
        assert_eq!(names(&page), PLAYERS);
        assert!(page.next_cursor().is_none());
    }
}

#[test]
fn a_pattern_picks_jeremy_and_john() {
    let page = ten_players().zscan("board", Cursor::START, &ScanOptions::new().pattern("J*"));
    assert_eq!(names(&page), ["Jeremy", "John"]);
}

#[test]
fn hundreds_of_players_come_in_pages_of_ten() {
    let store = Store::new();
    fill(&store, "board", 0..500);
    let mut seen = Seen::default();
    for page in pages(|cursor| store.zscan("board", cursor, &ScanOptions::new())) {
        crate::scans::assert_full(&page, 10);
        seen.record_page(&page);
    }
    seen.assert_is(0..500);
}

#[test]
fn clones_share_their_data_and_separate_stores_do_not() {
    let clone = ten_players().clone();
    clone.clone().zadd("board", "Eve", 1.0).unwrap();
    assert_eq!(clone.zcard("board"), 11);
    assert_eq!(Store::default().zcard("board"), 0);
}

#[test]
fn snapshots_and_pages_outlive_their_store() {
    let store = Store::new();
    let members: Vec<_> = (0..500).map(|number| format!("{number:0100}")).collect();
    store.zadd_multiple("k", members.iter().map(|member| (member, 0.0))).unwrap();
    let snapshot = store.snapshot("k");
    let page = store.zscan("k", Cursor::START, &ScanOptions::new().count(500));
    drop(store);
    zstore::reclaim();

    assert_eq!(names(&snapshot.zrange(0, -1)), members);
    assert_eq!(snapshot.zrank(&members[321]), Some(321));
    let mut scanned = names(&page);
    scanned.sort();
    assert_eq!(scanned, members);
}

#[test]
fn a_snapshot_iterator_meets_in_the_middle() {
    for len in [7, 1001] {
        let store = Store::new();
        fill(&store, "k", 0..len);
        let snapshot = store.snapshot("k");
        let (mut actual, mut expected) = (snapshot.iter().map(|(_, score)| score as usize), 0..len);
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..len + 4 {
            assert_eq!(actual.len(), expected.len());
            if rng.bool() {
                assert_eq!(actual.next(), expected.next());
            } else {
                assert_eq!(actual.next_back(), expected.next_back());
            }
        }
    }
}

#[test]
fn argument_iterators_may_call_the_store() {
    crate::support::threads::watchdog(|| {
        let store = Store::new();
        fill(&store, "k", 0..300);
        let meddling = || {
            ["x", "y"].into_iter().inspect(|_| {
                store.zincr("k", "calls", 1.0).unwrap();
                store.copy("k", "x").unwrap();
            })
        };
        assert_eq!(store.zadd_multiple("k", meddling().map(|member| (member, 1.0))).unwrap(), 2);
        assert_eq!(store.zmscore("k", meddling()), [Some(1.0); 2]);
        assert_eq!(store.zrem_multiple("k", meddling()), 2);
        assert_eq!(store.del_multiple(meddling()), 1);
        assert_eq!(store.zscore("k", "calls"), Some(8.0));
    });
}

#[test]
fn prefetch_is_only_a_hint() {
    let store = ten_players();
    fill(&store, "large", 0..1000);
    store.prefetch([("board", "John"), ("large", "m00000001"), ("large", ""), ("missing", "x")]);
    assert_eq!((store.dbsize(), store.zcard("board"), store.zcard("large")), (2, 10, 1000));
}
