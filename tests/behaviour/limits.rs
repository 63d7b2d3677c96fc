//! Bad input gets a typed error and changes nothing.

use std::time::Duration;

use zstore::{
    AddIf, Cursor, Encoding, Error, Expiry, MAX_KEY_LEN, MAX_MEMBER_LEN, MAX_SAMPLE, Members, PackedLimits, Query,
    ScanOptions, ScoreRange, Sources, Store,
};

use crate::support::{fill, numbered};

/// Runs `check` on a missing, a packed and an indexed "k", none of which it may change.
fn leaves_every_form_unchanged(check: impl Fn(&Store)) {
    for len in [0, 10, 1000] {
        let store = Store::new();
        fill(&store, "k", 0..len);
        check(&store);
        assert_eq!(store.zrange("k", 0, -1), numbered(0..len));
        assert_eq!(store.dbsize(), usize::from(len > 0));
    }
}

#[test]
fn nan_is_refused_wherever_a_score_goes() {
    leaves_every_form_unchanged(|store| {
        let pairs = [("good", 1.0), ("bad", f64::NAN)];
        assert!(matches!(store.zadd("k", "m", f64::NAN), Err(Error::NanScore)));
        assert!(matches!(store.zincr("k", "m", f64::NAN), Err(Error::NanScore)));
        assert!(matches!(store.zadd_multiple("k", pairs), Err(Error::NanScore)));
        assert!(matches!(store.zadd_with("k", pairs, AddIf::Present), Err(Error::NanScore)));
    });
    assert!(matches!(ScoreRange::new(f64::NAN..), Err(Error::NanScore)));
    assert!(matches!(ScoreRange::new(..=f64::NAN), Err(Error::NanScore)));
    assert!(matches!(Query::new(ScoreRange::ALL).after(f64::NAN, b"m"), Err(Error::NanScore)));
    assert!(matches!(Sources::weighted([("k", f64::NAN)]), Err(Error::NanScore)));
}

#[test]
fn opposite_infinities_do_not_add_up() {
    let store = Store::new();
    store.zadd("k", "m", f64::INFINITY).unwrap();
    assert!(matches!(store.zincr("k", "m", f64::NEG_INFINITY), Err(Error::NanResult)));
    assert_eq!(store.zscore("k", "m"), Some(f64::INFINITY));
}

#[test]
fn a_member_past_the_limit_is_refused_and_reads_of_it_find_nothing() {
    let long = vec![b'x'; MAX_MEMBER_LEN + 1];
    let mut members = numbered(0..3);
    members.push(&long, 0.0);
    leaves_every_form_unchanged(|store| {
        let errors = [
            store.zadd("k", &long, 0.0).err(),
            store.zincr("k", &long, 0.0).err(),
            store.zadd_multiple("k", members.iter()).err(),
            store.zload("k", &members, None).err(),
        ];
        for error in errors {
            assert!(matches!(error, Some(Error::MemberTooLong { len }) if len == long.len()));
        }
        assert_eq!((store.zscore("k", &long), store.zrank("k", &long)), (None, None));
        assert!(!store.zrem("k", &long));
    });
}

#[test]
fn a_key_past_the_limit_is_refused_and_reads_of_it_find_nothing() {
    let long = vec![b'x'; MAX_KEY_LEN + 1];
    let store = Store::new();
    fill(&store, "k", 0..10);
    let errors = [
        store.zadd(&long, "m", 0.0).err(),
        store.zincr(&long, "m", 0.0).err(),
        store.zload(&long, &numbered(0..3), None).err(),
        store.rename("k", &long).err(),
        store.copy("k", &long).err(),
        store.zunionstore(&long, &Sources::new(["k"])).err(),
        store.zrangestore(&long, "k", ScoreRange::ALL).err(),
        store.transaction([&long], |tx| tx.zadd(&long, "m", 0.0)).err(),
    ];
    for error in errors {
        assert!(matches!(error, Some(Error::KeyTooLong { len }) if len == long.len()), "{error:?}");
    }
    assert!(!store.exists(&long) && !store.del(&long));
    assert!(store.bzpopmin([&long], Some(Duration::from_millis(1))).is_none());
    assert_eq!((store.dbsize(), store.zcard("k")), (1, 10));
}

#[test]
fn a_key_and_a_member_at_the_limit_work() {
    let (key, member) = (vec![1; MAX_KEY_LEN], vec![2; MAX_MEMBER_LEN]);
    let store = Store::new();
    assert!(store.zadd(&key, &member, 1.0).unwrap());
    assert_eq!(store.zrank_withscore(&key, &member), Some((0, 1.0)));
    assert!(store.zscan(&key, Cursor::START, &ScanOptions::new()).first() == Some((&member, 1.0)));
    assert!(store.randomkey() == Some(key));
}

#[test]
fn huge_counts_allocate_nothing() {
    leaves_every_form_unchanged(|store| {
        let len = store.zcard("k");
        let options = ScanOptions::new().count(usize::MAX);
        assert_eq!(store.zscan("k", Cursor::START, &options).len(), len);
        assert_eq!(store.scan(Cursor::START, &options).len(), store.dbsize());
        assert_eq!(store.zrandmember("k", usize::MAX).len(), len);
        assert_eq!(store.zrange("k", isize::MIN, isize::MAX).len(), len);
        for asked in [MAX_SAMPLE + 1, 1 << 62] {
            let refused = store.zrandmember_repeating("k", asked);
            assert!(matches!(refused, Err(Error::SampleTooLarge { count }) if count == asked));
        }
    });
}

#[test]
fn empty_lists_of_keys_and_members_do_nothing() {
    leaves_every_form_unchanged(|store| {
        let none: [&str; 0] = [];
        assert_eq!(store.zadd_multiple("k", Members::new().iter()).unwrap(), 0);
        assert!(store.zunion(&Sources::new(none)).is_empty());
        assert!(store.zinter(&Sources::new(none)).is_empty());
        assert!(store.zdiff(none).is_empty());
        assert!(store.zmpop(none, zstore::End::Min, 1).is_none());
        assert_eq!((store.zintercard(none, None), store.del_multiple(none)), (0, 0));
    });
}

#[test]
fn the_longest_time_to_live_does_not_overflow() {
    let store = Store::new();
    fill(&store, "k", [0]);
    assert!(store.expire("k", Duration::MAX));
    assert!(matches!(store.ttl("k"), Expiry::Expires(left) if left.as_secs() > 1 << 32));
    assert!(store.bzpopmin(["k"], Some(Duration::MAX)).is_some());
}

#[test]
fn packed_limits_take_effect_and_are_themselves_limited() {
    let store = Store::new();
    store.set_packed_limits(PackedLimits { members: 4096, member_len: 255 }).unwrap();
    for (members, member_len) in [(4097, 255), (4096, 256)] {
        let refused = store.set_packed_limits(PackedLimits { members, member_len });
        assert!(matches!(refused, Err(Error::PackedLimitTooLarge)));
    }
    assert_eq!((store.packed_limits().members, store.packed_limits().member_len), (4096, 255));

    store.zadd_multiple("k", (0..4096).map(|number| (format!("{number:0255}"), 0.0))).unwrap();
    assert_eq!(store.encoding("k"), Some(Encoding::Packed));
    assert_eq!(store.zrank("k", format!("{:0255}", 4095)), Some(4095));
    store.zadd("k", "one more", 0.0).unwrap();
    assert_eq!((store.encoding("k"), store.zcard("k")), (Some(Encoding::Indexed), 4097));
}
