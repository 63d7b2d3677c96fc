//! The shape of the API: ids, standard traits and owned iterators.

use std::collections::VecDeque;
use std::fmt::Debug;

use zstore::leaderboard::{self, Bookmark, PlayerId};
use zstore::{Cursor, Error, Leaderboard, Member, Members, Query, RankRange, ScanOptions, Store};

use crate::model::ids;
use crate::support::fill;

#[test]
fn the_fixed_calls_compile_as_written() -> Result<(), Error> {
    let store = Store::new();
    let board = zstore::Leaderboard::<u64>::new(&store, "weekly");
    let total: i64 = board.add(&7, 25)?;
    let points: Option<i64> = board.points(&7);
    let rank: Option<usize> = board.rank(&7);
    let shared: Option<usize> = board.shared_rank(&7);
    assert_eq!((total, points, rank, shared), (25, Some(25), Some(0), Some(0)));
    assert_eq!(store.zscore("weekly", "7"), Some(25.0));
    Ok(())
}

const _: () = {
    const fn debug<T: Debug>() {}
    const fn owned<T: Clone + Debug + Send + Sync + 'static>() {}

    owned::<Leaderboard<u64>>();
    owned::<leaderboard::Snapshot<String>>();
    owned::<leaderboard::Page<u64>>();
    owned::<leaderboard::Entries<u64>>();
    owned::<leaderboard::Export<u64>>();
    owned::<zstore::MembersIntoIter>();
    owned::<zstore::SnapshotIntoIter>();
    debug::<zstore::MembersIter<'_>>();
    debug::<zstore::SnapshotIter<'_>>();
    debug::<zstore::Direct>();
    debug::<zstore::Reserved<'_>>();
};

fn round_trip<Id: PlayerId + PartialEq + Debug>(players: &[Id]) {
    let board = Leaderboard::<Id>::new(&Store::new(), "board");
    players.iter().for_each(|id| _ = board.add(id.borrow(), 1).unwrap());
    assert!(board.top(10).iter().map(|entry| &entry.id).eq(players));
}

#[test]
fn every_kind_of_id_comes_back() {
    round_trip(&[u64::MAX, 0, 10, 7]);
    round_trip(&[i128::MIN, -10, 0, i128::MAX]);
    round_trip(&["Zoë".to_string(), String::new(), "x".repeat(100)]);
    round_trip(&[vec![255, 0], vec![]]);
    round_trip(&[[255_u8; 16], [0; 16]]);
    round_trip(&[Member::from("b"), Member::from("a")]);
    let board = Leaderboard::<String>::new(&Store::new(), "board");
    board.add("Ann", 1).unwrap();
    assert_eq!(board.friends(["Ann", "Bob"])[0].id, "Ann");
}

#[test]
fn members_that_are_no_ids_hold_their_ranks_and_are_not_listed() {
    let store = Store::new();
    let strangers = [&b"007"[..], b"+7", b"-0", b"", b"\xff", b"John", b"18446744073709551616"];
    store.zadd_multiple("board", strangers.map(|member| (member, 9.0))).unwrap();
    let board = Leaderboard::<u64>::new(&store, "board");
    board.add(&7, 1).unwrap();
    assert_eq!((board.len(), board.rank(&7), board.top(8)[0].shared_rank), (8, Some(7), 7));
    assert_eq!(ids(&board.around(&7, usize::MAX)), [7]);
    assert_eq!(board.export().collect::<Vec<_>>(), [(7, 1)]);
    assert_eq!(board.snapshot().iter().count(), 1);
    let first = board.page(None, 5);
    assert_eq!((ids(&first), ids(&board.page(first.next.as_ref(), usize::MAX))), (vec![], vec![7]));
    assert_eq!(Leaderboard::<i8>::new(&store, "board").top(8).len(), 1);
}

#[test]
fn scores_beyond_the_limit_and_bad_bookmarks_give_no_panic() {
    let store = Store::new();
    store.zadd_multiple("board", [("1", f64::INFINITY), ("2", 1e300), ("3", f64::NEG_INFINITY)]).unwrap();
    let board = Leaderboard::<u64>::new(&store, "board");
    assert_eq!([1, 2, 3].map(|id| board.points(&id)), [i64::MAX, i64::MAX, i64::MIN].map(Some));
    assert_eq!([1, 2, 3].map(|id| board.shared_rank(&id)), [0, 0, 2].map(Some));
    assert_eq!((board.add(&1, -1), board.set(&1, 4)), (Err(Error::PointsOutOfRange), Ok(4)));
    assert_eq!(board.range(usize::MAX, usize::MAX), []);

    assert_eq!((Bookmark::from_bytes(b"short"), Bookmark::from_bytes(&[255; 9])), (None, None));
    assert_eq!(ids(&board.page(Bookmark::from_bytes(&(-0.0_f64).to_be_bytes()).as_ref(), 0)), [3]);
}

#[test]
fn members_convert_from_and_compare_with_strings() {
    let long = "a member too long to be inline";
    for text in ["", "John", long] {
        let member = Member::from(text);
        assert_eq!(member, text);
        assert_eq!(text.as_bytes(), member);
        assert_eq!((Member::from(text.to_string()), Member::from(Vec::from(member.clone()))), (member.clone(), member));
    }
    assert!(Member::from(b"Ann") < "Bob" && b"Bob" > Member::from("Ann") && Member::default() != "Ann");
}

#[test]
fn lists_and_pages_extend_and_iterate_by_value() {
    let mut members: Members = [("Ann", 1.0)].into_iter().collect();
    members.extend(&members.clone());
    members.extend([("Bob", 2.0)]);
    assert!(members.into_iter().rev().eq([("Bob", 2.0), ("Ann", 1.0), ("Ann", 1.0)].map(|(m, s)| (m.into(), s))));

    let store = Store::new();
    store.zadd("board", "Ann", 1.0).unwrap();
    let mut page = store.zscan("board", Cursor::START, &ScanOptions::new());
    page.extend([("Bob", 2.0)]);
    assert_eq!((&page).into_iter().len(), 2);
    assert!(page.into_iter().map(|(member, _)| member).eq(["Ann", "Bob"]));
    let mut keys = store.scan(Cursor::START, &ScanOptions::new());
    keys.extend(["more"]);
    assert!(keys.into_iter().eq(["board", "more"]));
}

#[test]
fn an_owned_iterator_agrees_with_a_borrowed_one_from_both_ends() {
    let mut rng = fastrand::Rng::with_seed(1);
    for len in [0, 5, 256, 257, 1000] {
        let store = Store::new();
        fill(&store, "set", 0..len);
        store.zadd_multiple("set", (0..len / 100).map(|n| (vec![n as u8; 9000], 3.0))).unwrap();
        let snapshot = store.snapshot("set");
        drop(store);
        let part = Query::new(RankRange::new(1, -2));
        for (query, from_back) in [(part, 0), (part, 50), (part.rev(), 3), (part.rev(), 100)] {
            let mut expected: VecDeque<_> = snapshot.iter_by(query).map(|(m, s)| (Member::from(m), s)).collect();
            let mut owned = snapshot.clone().into_iter_by(query);
            for _ in 0..=expected.len() {
                assert_eq!(owned.len(), expected.len());
                match rng.u32(..100) < from_back {
                    true => assert_eq!(owned.next_back(), expected.pop_back()),
                    false => assert_eq!(owned.next(), expected.pop_front()),
                }
            }
        }
        assert_eq!(snapshot.clone().into_iter().collect::<Members>(), snapshot.zrange(0, -1));
    }
}
