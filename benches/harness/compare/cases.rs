//! What the library comparison times, on which data, against which targets.

use std::ops::RangeInclusive;

use super::boards::Play;
use crate::contenders::Kind::{
    Btree, BtreeArc, BtreeLog, Indexset, IndexsetArc, IndexsetLog, Skiplist, SkiplistArc, Zstore, ZstoreLog,
};
use crate::contenders::{Algebra, Kind};
use crate::dataset::Scores;
use crate::mix::{Choice, Mix};
use crate::results::Target;
use crate::workload::Role;

/// Cases that share filled sets, and a process.
pub struct Group {
    pub name: &'static str,
    pub keys: usize,
    pub members: Members,
    pub scores: Scores,
    /// zstore, and then its peers.
    pub contenders: &'static [Kind],
    /// Too slow to fill for `--quick`.
    pub huge: bool,
    pub cases: Vec<Case>,
}

pub enum Members {
    Generated(usize, RangeInclusive<usize>),
    /// Each word this many times, told apart by a digit after the first.
    WordList(u8),
}

pub struct Case {
    pub name: String,
    pub title: String,
    pub job: Job,
    pub rivals: Rivals,
    pub target: Target,
}

/// One of the figures that a case yields.
pub struct Measure {
    pub title: String,
    pub unit: &'static str,
    pub target: Target,
}

impl Measure {
    pub fn new(case: &Case, unit: &'static str) -> Self {
        Self { title: case.title.clone(), unit, target: case.target }
    }
}

pub enum Job {
    Threads {
        roles: Vec<Role>,
        choice: Choice,
        pattern: Option<&'static str>,
    },
    /// Threads that only ZADD beside threads that only ZRANK, and then each side alone.
    Sides {
        writers: usize,
        readers: usize,
    },
    /// Submissions to a leaderboard, which the case fills for itself, from this many threads.
    Board(Play, usize),
    /// The filling itself.
    Growth,
    /// Removes ranges of about this many members.
    RangeRemoval(usize),
    Algebra(Algebra),
    ParallelScan,
    /// Resident bytes, in a process that holds one contender.
    Memory,
}

#[derive(Clone, Copy)]
pub enum Rivals {
    All,
    LockFree,
    /// The peers that give zstore's guarantee.
    Atomic,
    /// zstore itself, without its log.
    LogOff,
    None,
}

impl Rivals {
    pub fn include(self, kind: Kind) -> bool {
        match self {
            Self::All => kind.is_peer(),
            Self::LockFree => kind.is_peer() && !kind.is_atomic(),
            Self::Atomic => kind.is_peer() && kind.is_atomic(),
            Self::LogOff => kind == Zstore,
            Self::None => false,
        }
    }
}

impl Case {
    /// By default a case must be no slower than the best atomic peer.
    fn new(name: impl Into<String>, title: impl Into<String>, job: Job) -> Self {
        Self { name: name.into(), title: title.into(), job, rivals: Rivals::Atomic, target: Target::Ratio(1.0) }
    }

    fn beats(self, rivals: Rivals, ratio: f64) -> Self {
        Self { rivals, target: Target::Ratio(ratio), ..self }
    }

    fn zipf(mut self) -> Self {
        if let Job::Threads { choice, .. } = &mut self.job {
            *choice = Choice::Zipf;
        }
        Self { name: format!("zipf-{}", self.name), title: format!("{}, Zipf", self.title), ..self }
    }

    pub fn runs_on(&self, kind: Kind) -> bool {
        match &self.job {
            Job::Threads { roles, .. } => roles.iter().all(|role| role.beyond(kind).is_none()),
            Job::Sides { .. } => kind.has_rank(),
            Job::Algebra(_) | Job::ParallelScan => kind.is_atomic(),
            Job::Board(..) | Job::Growth | Job::RangeRemoval(_) | Job::Memory => true,
        }
    }
}

fn threads(roles: Vec<Role>, pattern: Option<&'static str>) -> Job {
    Job::Threads { roles, choice: Choice::Uniform, pattern }
}

pub fn callers(mix: &str, count: usize) -> Vec<Role> {
    vec![Role::Calls(mix.parse().expect("a valid mix")); count]
}

/// `op` is an operation's name, or `mixed`.
fn calls(op: &str, count: usize) -> Case {
    let title = match op {
        "mixed" => "leaderboard mix",
        "top10" => "top 10",
        "readd" => "ZREM then ZADD",
        "queue" => "ZADD then ZPOPMIN",
        "limit" => "rate-limiter transaction",
        "transfer" => "two-key transaction",
        command => &command.to_uppercase(),
    };
    let mix = if op == "mixed" { Mix::LEADERBOARD } else { op };
    let title = format!("{title}, {count} thread{}", if count == 1 { "" } else { "s" });
    Case::new(format!("{op}-{count}"), title, threads(callers(mix, count), None))
}

fn scan() -> Case {
    Case::new("scan", "scan alone", threads(vec![Role::Scans], None))
}

fn matching(name: &str, pattern: &'static str) -> Case {
    Case::new(format!("match-{name}"), format!("scan with MATCH {pattern}"), threads(vec![Role::Scans], Some(pattern)))
}

fn write_scan(each: usize, ratio: f64) -> Case {
    let roles = [callers("zadd", each), vec![Role::Scans; each]].concat();
    let title = format!("{each} writing + {each} scanning");
    Case::new(format!("write-scan-{each}"), title, threads(roles, None)).beats(Rivals::LockFree, ratio)
}

fn sides((writers, readers): (usize, usize)) -> Case {
    let (name, title) = (format!("write-rank-{writers}+{readers}"), format!("{writers} writing + {readers} ranking"));
    Case { rivals: Rivals::None, target: Target::None, ..Case::new(name, title, Job::Sides { writers, readers }) }
}

fn submissions() -> Vec<Case> {
    let case = |name, play, count| {
        let title = format!("Leaderboard::{name}, {count} thread{}", if count == 1 { "" } else { "s" });
        Case::new(format!("{name}-{count}"), title, Job::Board(play, count)).beats(Rivals::Atomic, 2.0)
    };
    [1, 2].into_iter().flat_map(|count| [case("add", Play::Add, count), case("set", Play::Set, count)]).collect()
}

fn growth() -> Case {
    Case::new("growth", "growth from empty", Job::Growth)
}

fn range_removal(width: usize) -> Case {
    Case::new(format!("remove-range-{width}"), format!("removing ranges of {width}"), Job::RangeRemoval(width))
}

fn parallel_scan() -> Case {
    Case::new("parallel-scan", "parallel scan", Job::ParallelScan)
}

fn algebra() -> Vec<Case> {
    vec![
        Case::new("union", "ZUNIONSTORE", Job::Algebra(Algebra::Union)),
        Case::new("intersection", "ZINTERSTORE", Job::Algebra(Algebra::Intersection)),
        Case::new("difference", "ZDIFFSTORE", Job::Algebra(Algebra::Difference)),
    ]
}

fn memory(most_bytes: f64) -> Case {
    Case {
        rivals: Rivals::All,
        target: Target::AtMost(most_bytes),
        ..Case::new("memory", "resident memory", Job::Memory)
    }
}

/// One column of the table of targets: the ratio due in each of its rows.
struct Column {
    scan: f64,
    write_scan: Option<f64>,
    zadd: f64,
    /// ZSCORE, ZRANK and top 10.
    reads: Option<[f64; 3]>,
    mixed: f64,
}

impl Column {
    fn cases(self) -> Vec<Case> {
        let all = Rivals::All;
        let mut cases = vec![scan().beats(all, self.scan)];
        cases.extend(self.write_scan.into_iter().flat_map(|ratio| [1, 8].map(|each| write_scan(each, ratio))));
        cases.extend([1, 2, 16].map(|count| calls("zadd", count).beats(all, self.zadd)));
        let reads = ["zscore", "zrank", "top10"].into_iter().zip(self.reads.into_iter().flatten());
        cases.extend(reads.map(|(op, ratio)| calls(op, 2).beats(all, ratio)));
        cases.extend([2, 16].map(|count| calls("mixed", count).beats(all, self.mixed)));
        cases
    }
}

const EVERY_PEER: &[Kind] = &[Zstore, Indexset, IndexsetArc, Btree, BtreeArc, Skiplist, SkiplistArc];
/// Where the lock-free peer is no rival, one form of it is enough to show.
const ATOMIC_RIVALS: &[Kind] = &[Zstore, Indexset, IndexsetArc, Btree, BtreeArc, Skiplist];
/// The forms that win on short members once a set has outgrown the caches.
const INLINE_RIVALS: &[Kind] = &[Zstore, Indexset, Btree];

pub fn groups() -> Vec<Group> {
    const MILLION: usize = 1_000_000;
    let group = |name, keys, members, cases| Group {
        name,
        keys,
        members,
        scores: Scores::Random,
        contenders: EVERY_PEER,
        huge: false,
        cases,
    };
    let short = |count| Members::Generated(count, 12..=14);
    let queue = |name, count| Group {
        scores: Scores::Rising,
        contenders: ATOMIC_RIVALS,
        ..group(name, 1, short(count), vec![growth(), calls("queue", 1), calls("queue", 2)])
    };
    let equal = |name, count| Group {
        scores: Scores::Equal,
        contenders: ATOMIC_RIVALS,
        ..group(name, 1, short(count), vec![growth(), calls("readd", 1), calls("zrank", 2)])
    };
    let small_keys = |name, keys| {
        // The limiter comes last, because it replaces the members.
        let cases = vec![growth(), calls("zadd", 2), calls("mixed", 2), calls("transfer", 2), calls("limit", 2)];
        Group { contenders: ATOMIC_RIVALS, ..group(name, keys, short(10), cases) }
    };
    let basics = || vec![growth(), scan(), calls("zadd", 1), calls("zscore", 2), calls("zrank", 2), calls("mixed", 2)];
    let extras =
        || vec![matching("prefix", "user:01*"), matching("infix", "*77*"), parallel_scan(), range_removal(100)];

    let mut million =
        Column { scan: 4.0, write_scan: Some(3.0), zadd: 2.0, reads: Some([1.5, 2.0, 1.0]), mixed: 2.5 }.cases();
    million.extend([growth(), calls("zadd", 2).zipf(), calls("mixed", 2).zipf()]);
    million.extend(extras().into_iter().chain([range_removal(10_000)]));
    let long = Column { scan: 2.0, write_scan: Some(2.0), zadd: 1.5, reads: None, mixed: 2.0 }.cases();
    let thousand = Column { scan: 1.0, write_scan: None, zadd: 1.0, reads: Some([1.0; 3]), mixed: 1.0 }.cases();
    let words = || {
        vec![
            scan().beats(Rivals::All, 2.0),
            write_scan(1, 2.0),
            calls("zadd", 1).beats(Rivals::All, 1.5),
            calls("mixed", 2),
        ]
    };
    let logged = |rivals, ratio| [1, 2].map(|count| calls("zadd", count).beats(rivals, ratio)).into();
    let both_sides = [(1, 1), (4, 1), (8, 8), (32, 2), (2, 32)].map(sides).into();
    let ten_million = basics().into_iter().chain([calls("mixed", 2).zipf()]).chain(extras()).collect();

    vec![
        group("1m", 1, short(MILLION), million),
        Group { contenders: &[Zstore, Indexset], ..group("sides", 1, short(MILLION), both_sides) },
        Group {
            contenders: &[ZstoreLog, Zstore],
            ..group("log-cost", 1, short(MILLION), logged(Rivals::LogOff, 0.75))
        },
        Group {
            contenders: &[ZstoreLog, IndexsetLog, BtreeLog],
            ..group("log-peers", 1, short(MILLION), logged(Rivals::Atomic, 3.0))
        },
        group("1m-long", 1, Members::Generated(MILLION, 36..=40), long),
        group("1k", 1, short(1_000), thousand),
        group("words", 1, Members::WordList(1), words()),
        group("1m-words", 1, Members::WordList(3), words()),
        small_keys("100k-keys", 100_000),
        small_keys("10k-keys", 10_000),
        Group {
            contenders: ATOMIC_RIVALS,
            ..group("lone", 1_000, Members::Generated(1, 100..=100), vec![calls("readd", 2)])
        },
        equal("1m-equal", MILLION),
        equal("100k-equal", 100_000),
        queue("1m-rising", MILLION),
        queue("100k-rising", 100_000),
        group("500k-pair", 1, short(500_000), algebra()),
        group("50k-pair", 1, short(50_000), algebra()),
        Group { contenders: INLINE_RIVALS, ..group("board", 1, short(1), submissions()) },
        Group { huge: true, contenders: INLINE_RIVALS, ..group("10m", 1, short(10 * MILLION), ten_million) },
        group("per-member", 1, Members::Generated(MILLION, 14..=14), vec![memory(56.0)]),
        group("per-key", 100_000, Members::Generated(10, 14..=14), vec![memory(340.0)]),
    ]
}
