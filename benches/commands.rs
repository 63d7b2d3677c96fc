//! Criterion benches: each single call and each family of commands, on sets of
//! 100, 10,000 and 1M members.
//!
//! A bench that removes members also puts them back, and its name says so.

use std::cell::LazyCell;
use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use rayon::prelude::*;
use zstore::{
    AddIf, Cursor, End, Error, LexBound, LexRange, Members, Query, RankRange, ScanOptions, ScoreRange, Sources, Store,
};

const SIZES: [usize; 3] = [100, 10_000, 1_000_000];
const BOARD: &str = "board";
/// As large as the board, and sharing half of its members.
const OTHER: &str = "other";
/// The board's members, all with score 0.
const LEX: &str = "lex";
const SMALL_KEYS: usize = 1000;
const HOUR: Duration = Duration::from_secs(3600);

/// A 14-byte member, made on the spot so that no list of names shares the cache.
fn member(index: usize) -> [u8; 14] {
    let mut name = *b"user::........";
    name[6..].copy_from_slice(&(index as u64).to_be_bytes());
    name
}

struct Fixture {
    store: Store,
    len: usize,
    contents: Members,
    /// The cursors of one full scan of the board.
    cursors: Vec<Cursor>,
}

impl Fixture {
    fn new(len: usize) -> Self {
        fastrand::seed(1);
        let score = || fastrand::f64() * len as f64;
        let (store, mut contents) = (Store::new(), Members::new());
        for index in 0..len {
            contents.push(&member(index), score());
        }
        for (name, score) in contents.iter() {
            store.zadd(BOARD, name, score).unwrap();
        }
        store.zadd_multiple(OTHER, (len / 2..len + len / 2).map(|index| (member(index), score()))).unwrap();
        store.zadd_multiple(LEX, (0..len).map(|index| (member(index), 0.0))).unwrap();
        for key in 0..SMALL_KEYS {
            store.zadd(member(key), "member", 0.0).unwrap();
        }
        let next = |&cursor: &Cursor| store.zscan(BOARD, cursor, &page_of_100()).next_cursor();
        let cursors = std::iter::successors(Some(Cursor::START), next).collect();
        Self { store, len, contents, cursors }
    }

    fn member(&self) -> [u8; 14] {
        member(fastrand::usize(..self.len))
    }

    fn score(&self) -> f64 {
        fastrand::f64() * self.len as f64
    }

    /// Ten neighbouring ranks.
    fn ranks(&self) -> RankRange {
        let start = fastrand::usize(..self.len - 10) as isize;
        RankRange::new(start, start + 9)
    }

    fn scores_from(&self) -> ScoreRange {
        ScoreRange::new(self.score()..).unwrap()
    }

    fn cursor(&self) -> Cursor {
        self.cursors[fastrand::usize(..self.cursors.len())]
    }

    /// With new scores, or pops would take the same members every time.
    fn put_back(&self, members: &Members) -> usize {
        self.store.zadd_multiple(BOARD, members.iter().map(|(name, _)| (name, self.score()))).unwrap()
    }
}

fn page_of_100() -> ScanOptions {
    ScanOptions::new().count(100)
}

/// The benches of one size. The sets are filled only if a bench is selected.
struct Suite<'a> {
    criterion: &'a mut Criterion,
    len: usize,
    fixture: LazyCell<Fixture, Box<dyn FnOnce() -> Fixture>>,
}

impl Suite<'_> {
    fn bench<T>(&mut self, name: &str, call: impl Fn(&Store, &Fixture) -> T) {
        self.criterion.benchmark_group(name).bench_function(BenchmarkId::from_parameter(self.len), |bencher| {
            let fixture = &*self.fixture;
            bencher.iter(|| call(black_box(&fixture.store), fixture));
        });
    }

    fn reads(&mut self) {
        self.bench("zscore", |store, set| store.zscore(BOARD, set.member()));
        self.bench("zmscore-10", |store, set| store.zmscore(BOARD, [(); 10].map(|()| set.member())));
        self.bench("zcard", |store, _| store.zcard(BOARD));
        self.bench("zrank", |store, set| store.zrank(BOARD, set.member()));
        self.bench("zrevrank", |store, set| store.zrevrank(BOARD, set.member()));
        self.bench("zrandmember-10", |store, _| store.zrandmember(BOARD, 10));
        self.bench("zrandmember-repeating-10", |store, _| store.zrandmember_repeating(BOARD, 10));
    }

    fn ranges(&mut self) {
        fn from(name: &[u8]) -> LexRange<'_> {
            LexRange::new(LexBound::Included(name), LexBound::Highest)
        }
        self.bench("top-10", |store, _| store.zrevrange(BOARD, 0, 9));
        self.bench("zrange-by-rank-10", |store, set| store.zrange_by(BOARD, set.ranks()));
        self.bench("zrange-by-score-10", |store, set| store.zrange_by(BOARD, Query::new(set.scores_from()).limit(10)));
        self.bench("zrange-by-lex-10", |store, set| store.zrange_by(LEX, Query::new(from(&set.member())).limit(10)));
        self.bench("zrange-offset-10", |store, set| {
            store.zrange_by(BOARD, Query::new(ScoreRange::ALL).offset(set.len / 2).limit(10))
        });
        self.bench("zrange-after-10", |store, set| {
            store.zrange_by(BOARD, Query::new(ScoreRange::ALL).limit(10).after(set.score(), &set.member()).unwrap())
        });
        self.bench("zrange-all", |store, _| store.zrange(BOARD, 0, -1));
        self.bench("zcount", |store, set| store.zcount(BOARD, set.scores_from()));
        self.bench("zlexcount", |store, set| store.zcount(LEX, from(&set.member())));
        self.bench("zrangestore-10", |store, set| store.zrangestore("result", BOARD, set.ranks()));
    }

    fn scans(&mut self) {
        let (plain, matching) = (page_of_100(), page_of_100().pattern("*77*"));
        self.bench("zscan-100", |store, set| store.zscan(BOARD, set.cursor(), &plain));
        self.bench("zscan-match-100", |store, set| store.zscan(BOARD, set.cursor(), &matching));
        self.bench("zscan-iter-all", |store, _| store.zscan_iter(BOARD, page_of_100()).map(black_box).count());
        self.bench("zscan-par-all", |store, _| store.zscan_par(BOARD, page_of_100()).map(black_box).count());
        self.bench("scan-100", |store, _| store.scan(Cursor::START, &plain));
    }

    fn snapshots(&mut self) {
        self.bench("snapshot", |store, _| store.snapshot(BOARD));
        self.bench("snapshot-iter-all", |store, _| store.snapshot(BOARD).iter().map(black_box).count());
        self.bench("snapshot+zadd", |store, set| (store.snapshot(BOARD), store.zadd(BOARD, set.member(), set.score())));
        self.bench("snapshot-all", |store, _| store.snapshot_all());
    }

    fn algebra(&mut self) {
        let both = [BOARD, OTHER];
        let sources = Sources::new(both);
        self.bench("zunion", |store, _| store.zunion(&sources));
        self.bench("zinter", |store, _| store.zinter(&sources));
        self.bench("zdiff", |store, _| store.zdiff(both));
        self.bench("zintercard", |store, _| store.zintercard(both, None));
        self.bench("zunionstore", |store, _| store.zunionstore("result", &sources));
        self.bench("zinterstore", |store, _| store.zinterstore("result", &sources));
        self.bench("zdiffstore", |store, _| store.zdiffstore("result", both));
        self.bench("zload", |store, set| store.zload("result", &set.contents, None));
    }

    fn keys(&mut self) {
        self.bench("exists", |store, _| store.exists(BOARD));
        self.bench("zadd+del", |store, _| (store.zadd("new", "member", 0.0), store.del("new")));
        self.bench("rename-twice", |store, _| (store.rename(BOARD, "moved"), store.rename("moved", BOARD)));
        self.bench("copy", |store, _| store.copy(BOARD, "result"));
        self.bench("keys", |store, _| store.keys("b*"));
        self.bench("randomkey", |store, _| store.randomkey());
        self.bench("dbsize", |store, _| store.dbsize());
        self.bench("memory-usage", |store, _| store.memory_usage(BOARD));
        self.bench("expire+persist", |store, _| (store.expire(BOARD, HOUR), store.persist(BOARD)));
        self.bench("ttl", |store, _| store.ttl(BOARD));
    }

    fn writes(&mut self) {
        self.bench("zadd", |store, set| store.zadd(BOARD, set.member(), set.score()));
        self.bench("zadd-10", |store, set| store.zadd_multiple(BOARD, [(); 10].map(|()| (set.member(), set.score()))));
        self.bench("zadd-refused", |store, set| store.zadd_with(BOARD, [(set.member(), 0.0)], AddIf::Absent));
        self.bench("zincr", |store, set| store.zincr(BOARD, set.member(), fastrand::f64() - 0.5));
        self.bench("zrem+zadd", |store, set| {
            let name = set.member();
            (store.zrem(BOARD, name), store.zadd(BOARD, name, set.score()))
        });
        self.bench("zrange+zremrange+zadd-10", |store, set| {
            let ranks = set.ranks();
            let members = store.zrange_by(BOARD, ranks);
            (store.zremrange(BOARD, ranks), set.put_back(&members))
        });
    }

    fn transactions(&mut self) {
        self.bench("transaction-one-key", |store, set| {
            store.transaction([BOARD], |held| held.zadd(BOARD, set.member(), set.score()))
        });
        self.bench("transaction-two-keys", |store, set| {
            store.transaction([BOARD, OTHER], |held| {
                held.zincr(BOARD, set.member(), 1.0)?;
                held.zincr(OTHER, member(set.len), -1.0)
            })
        });
        self.bench("watch+transaction", |store, _| {
            let watch = store.watch(BOARD);
            store.transaction([BOARD], |held| Ok::<_, Error>(held.is_unchanged(&watch)))
        });
    }

    fn pops(&mut self) {
        self.bench("zpopmin+zadd", |store, set| set.put_back(&store.zpopmin(BOARD, 1)));
        self.bench("zpopmax+zadd-10", |store, set| set.put_back(&store.zpopmax(BOARD, 10)));
        self.bench("zmpop+zadd", |store, set| {
            set.put_back(&store.zmpop(["none", BOARD], End::Min, 1).unwrap().members)
        });
        self.bench("bzpopmin+zadd", |store, set| set.put_back(&store.bzpopmin([BOARD], None).unwrap().members));
    }
}

fn commands(criterion: &mut Criterion) {
    for len in SIZES {
        let mut suite = Suite { criterion, len, fixture: LazyCell::new(Box::new(move || Fixture::new(len))) };
        suite.reads();
        suite.ranges();
        suite.scans();
        suite.snapshots();
        suite.algebra();
        suite.keys();
        suite.writes();
        suite.transactions();
        // Last, because popping from one end skews the scores.
        suite.pops();
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = commands
}
criterion_main!(benches);
