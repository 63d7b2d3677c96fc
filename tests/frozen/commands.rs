//! The commands, by their row in the progress table.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::task::{Context, Waker};

use zstore::{AddIf, End, RankRange, ScanOptions, ScoreRange, Sources};

use crate::scenes::{KEY, SECOND, Scene};

#[derive(Clone, Copy)]
pub struct Command {
    pub source: &'static str,
    pub run: fn(&Scene) -> String,
}

/// `commands![s => s.zadd(..), s.zcard(..)]`
macro_rules! commands {
    ($scene:ident => $($call:expr),+ $(,)?) => {
        &[$($crate::commands::Command { source: stringify!($call), run: |$scene| format!("{:?}", $call) }),+]
    };
}
pub(crate) use commands;

pub const LOCK_FREE_READS: &[Command] = commands![s =>
    s.zscore(KEY, "a"),
    s.zmscore(KEY, ["a", "b", "new"]),
    s.zcard(KEY),
    s.exists(KEY),
    scan_finds(s, "b"),
    s.scan_iter(ScanOptions::new()).any(|key| key == KEY.as_bytes()),
];

pub const LOCK_FREE_WRITES: &[Command] = commands![s =>
    s.zadd(KEY, "new", 0.5),
    s.zincr(KEY, "a", 10.0),
    s.zrem(KEY, "a"),
    s.del(KEY),
    s.expire(KEY, 5 * SECOND),
];

pub const ORDERED_READS: &[Command] = commands![s =>
    s.zrank(KEY, "a"),
    s.zrange(KEY, 0, -1),
    s.zcount(KEY, ScoreRange::ALL),
    s.zrandmember(KEY, 100).len(),
    s.snapshot(KEY).zscore("a"),
    s.ttl(KEY),
    _ = s.memory_usage(KEY),
];

/// None of these reserves the key.
pub const UPKEEP: &[Command] = commands![s =>
    drop(s.watch(KEY)),
    s.flushall(),
    s.persist(KEY),
    _ = s.dbsize(),
    _ = s.randomkey(),
];

pub const RESERVING_WRITES: &[Command] = commands![s =>
    s.zadd_with(KEY, [("a", 7.0), ("other", 8.0)], AddIf::Greater),
    s.zrem_multiple(KEY, ["a", "b"]),
    s.zpopmin(KEY, 1),
    s.zremrange(KEY, RankRange::new(1, 2)),
    Pin::new(&mut s.bzmpop_async([KEY], End::Min, 1, None)).poll(&mut Context::from_waker(Waker::noop())),
    // Too many changes for the tiny build's log.
    s.zadd_multiple(KEY, ('a'..='i').map(|member| (member.to_string(), 9.0))),
];

pub const TRANSACTIONS: &[Command] = commands![s =>
    s.transaction([KEY, "other"], |t| t.zincr(KEY, "a", 100.0).and(t.zadd("other", "a", 1.0))),
    s.transaction([KEY], |t| t.zincr(KEY, "a", 100.0).and(t.zadd(KEY, "a", f64::NAN))),
    s.flushing_transaction([KEY], |t| (t.zcard(KEY), t.flushall(), t.zadd(KEY, "b", 9.0)).2),
    s.rename(KEY, "other"),
    s.copy(KEY, "other"),
    s.zload(KEY, &[("b", 7.0), ("loaded", 8.0)].into_iter().collect(), None),
    s.zunionstore(KEY, &Sources::new([KEY, KEY])),
    s.zmpop(["other", KEY], End::Min, 1),
    s.del_multiple([KEY, "other"]),
];

/// Scans the whole set, in which nothing may come twice. Only the answer for one member is of one instant.
fn scan_finds(scene: &Scene, wanted: &str) -> bool {
    let mut found = BTreeSet::new();
    for (member, _) in scene.zscan_iter(KEY, ScanOptions::new().count(3)) {
        assert!(found.insert(member), "a scan repeated a member");
    }
    found.contains(wanted.as_bytes())
}
