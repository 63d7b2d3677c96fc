//! Seeded random commands that favour awkward input.

use std::ops::Bound;

use fastrand::Rng;
use zstore::{AddIf, Aggregate, End, ExpireIf};

use super::command::{Algebra, Bytes, Command, Edge, Ending, Inputs, KeyCommand, Pairs, Read, Selection, Span, Step};
use super::{Millis, START};

#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// From 1 to 6.
    pub keys: usize,
    /// How many different members there are to choose from.
    pub members: usize,
    /// The most members that one command names.
    pub batch: usize,
    /// Ordinary scores are halves in `0..=scores`. Zero makes every score zero.
    pub scores: u32,
    pub long_members: bool,
    /// Of 100 commands, how many are single-member writes on top of the usual mix.
    /// They let sets grow and change in place between the commands that replace them.
    pub extra_writes: u32,
    /// Leave out what is not one instant's view, and the clock, for use by many threads.
    pub atomic_only: bool,
}

pub struct Generator {
    pub rng: Rng,
    /// Deadlines are chosen around this time.
    pub now: Millis,
    pub keys: Vec<Bytes>,
    members: Vec<Bytes>,
    profile: Profile,
}

/// Lengths on both sides of each limit at which a member's storage may change.
const LONG_LENGTHS: [usize; 13] = [14, 15, 16, 17, 23, 24, 63, 64, 65, 254, 255, 256, 700];

fn nth_member(index: usize, long_members: bool) -> Bytes {
    const ODD: [&[u8]; 10] = [b"", b"a", b"\0", b"a\0", b"\xff", b"\0\0", b"\xff\xff", b"*", b"\\", b"\x80\r\n"];
    if long_members && index % 3 == 2 {
        // The shared prefix leaves the order to the last bytes.
        let len = LONG_LENGTHS[index / 3 % LONG_LENGTHS.len()];
        Bytes::new(format!("{index:a>len$}"))
    } else if let Some(odd) = ODD.get(index) {
        Bytes::new(odd)
    } else if index % 3 == 1 {
        Bytes::new((index as u64).to_be_bytes())
    } else {
        Bytes::new(index.to_string())
    }
}

impl Generator {
    pub fn new(seed: u64, profile: Profile) -> Self {
        let keys: [&[u8]; 6] = [b"a", b"b", b"", b"a\0\xff", &[b'k'; 16], &[b'k'; 300]];
        Self {
            rng: Rng::with_seed(seed),
            now: START,
            keys: keys[..profile.keys].iter().map(Bytes::new).collect(),
            members: (0..profile.members).map(|index| nth_member(index, profile.long_members)).collect(),
            profile,
        }
    }

    pub fn step(&mut self) -> Step {
        match self.rng.u32(..100) {
            0..12 => {
                let commands = self.several(6, Self::command);
                let ending = self.pick(&[Ending::Commit, Ending::Commit, Ending::Err, Ending::Panic]);
                Step::Transaction(commands, ending)
            }
            12 => Step::BlockingPop(self.some_keys(), self.end(), self.count().max(1)),
            13 => Step::SnapshotAll,
            14 if !self.profile.atomic_only => {
                let by = self.rng.u64(..4);
                self.now += by;
                Step::AdvanceClock(by)
            }
            _ => Step::Command(self.command()),
        }
    }

    fn command(&mut self) -> Command {
        use Command::*;
        if self.rng.u32(..100) < self.profile.extra_writes {
            return Key(self.key(), self.single_write());
        }
        match self.rng.u32(..if self.profile.atomic_only { 180 } else { 194 }) {
            0..50 => Key(self.key(), KeyCommand::Read(self.read())),
            50..56 => Key(self.key(), KeyCommand::ReadSnapshot(self.read())),
            56..90 => Key(self.key(), self.single_write()),
            90..130 => Key(self.key(), self.bulk_write()),
            130..146 => Key(self.key(), self.lifetime()),
            146..150 => PopFirst(self.some_keys(), self.end(), self.count().max(1)),
            150..153 => RangeStore(self.key(), self.selection(), self.key()),
            153..159 => Combine(self.algebra()),
            159..165 => CombineStore(self.algebra(), self.key()),
            165..167 => InterCard(self.some_keys(), self.maybe(Self::count)),
            167 => DelMultiple(self.some_keys()),
            168..171 => ExistsMultiple(self.some_keys()),
            171..173 => Rename(self.key(), self.key()),
            173..175 => RenameNx(self.key(), self.key()),
            175..177 => Copy(self.key(), self.key()),
            177..179 => CopyNx(self.key(), self.key()),
            179 => FlushAll,
            180..188 => Key(self.key(), self.scan()),
            188..190 => ScanKeys(self.count()),
            190 => KeysWithPrefix(self.key()),
            191 => RandomKey,
            192 => DbSize,
            _ => ExpiringKeys,
        }
    }

    pub fn single_write(&mut self) -> KeyCommand {
        match self.rng.u32(..10) {
            0..4 => KeyCommand::Add(self.member(), self.score_or_nan()),
            4 | 5 => KeyCommand::Incr(self.member(), self.score_or_nan()),
            6 => KeyCommand::IncrWith(self.member(), self.score_or_nan(), self.add_if()),
            _ => KeyCommand::Rem(self.member()),
        }
    }

    fn bulk_write(&mut self) -> KeyCommand {
        match self.rng.u32(..20) {
            0..5 => KeyCommand::AddMultiple(self.pairs()),
            5..10 => KeyCommand::AddWith(self.pairs(), self.add_if()),
            10 => KeyCommand::Load(self.pairs(), self.maybe(Self::deadline)),
            11..14 => KeyCommand::RemMultiple(self.batch(Self::member)),
            14..17 => KeyCommand::RemRange(self.span()),
            _ => KeyCommand::Pop(self.end(), self.count()),
        }
    }

    fn lifetime(&mut self) -> KeyCommand {
        use ExpireIf::*;
        match self.rng.u32(..16) {
            0 => KeyCommand::Del,
            1 | 2 => KeyCommand::Exists,
            3 => KeyCommand::Expire(self.rng.u64(..6)),
            4 => KeyCommand::ExpireAt(self.deadline()),
            5..10 => {
                let condition = self.pick(&[Always, Persistent, Expiring, Later, Sooner, ExpiringAndSooner]);
                KeyCommand::ExpireWith(self.deadline(), condition)
            }
            10 | 11 => KeyCommand::Persist,
            12 | 13 => KeyCommand::Ttl,
            _ => KeyCommand::ExpireTime,
        }
    }

    fn scan(&mut self) -> KeyCommand {
        let prefix = self.maybe(Self::member).map(|member| Bytes::new(&member[..member.len().min(2)]));
        KeyCommand::Scan { count: self.count(), prefix, parts: self.maybe(|this| this.rng.usize(1..8)) }
    }

    pub fn read(&mut self) -> Read {
        match self.rng.u32(..20) {
            0 | 1 => Read::Card,
            2 | 3 => Read::Score(self.member()),
            4 | 5 => Read::Scores(self.batch(Self::member)),
            6 | 7 => Read::Rank(self.end(), self.member()),
            8 => Read::RankWithScore(self.end(), self.member()),
            9 | 10 => Read::Range(self.end(), self.index(), self.index()),
            11..16 => Read::RangeBy(self.selection()),
            16 | 17 => Read::Count(self.span()),
            18 => Read::Sample(self.count()),
            _ => Read::SampleRepeating(self.count().min(2 * self.profile.members)),
        }
    }

    pub fn selection(&mut self) -> Selection {
        Selection {
            span: self.span(),
            reverse: self.rng.bool(),
            after: self.maybe(|this| (this.score(), this.member())),
            offset: self.maybe(Self::count),
            limit: self.maybe(Self::count),
        }
    }

    fn span(&mut self) -> Span {
        match self.rng.u32(..5) {
            0 | 1 => Span::Rank(self.index(), self.index()),
            2 | 3 => Span::Score(self.score_bound(), self.score_bound()),
            _ if self.rng.bool() => Span::Lex(self.edge(), self.edge()),
            _ if self.rng.bool() => Span::Lex(Edge::Lowest, self.edge()),
            _ => Span::Lex(self.edge(), Edge::Highest),
        }
    }

    fn score_bound(&mut self) -> Bound<f64> {
        let score = self.score();
        self.pick(&[Bound::Unbounded, Bound::Included(score), Bound::Excluded(score)])
    }

    fn edge(&mut self) -> Edge {
        match self.rng.u32(..8) {
            0 => Edge::Lowest,
            1 => Edge::Highest,
            2..5 => Edge::Included(self.member()),
            _ => Edge::Excluded(self.member()),
        }
    }

    pub fn algebra(&mut self) -> Algebra {
        use Aggregate::*;
        let keys = self.some_keys();
        let weight = |this: &mut Self| this.pick(&[1.0, 2.0, 0.5, -1.0, 0.0, f64::INFINITY]);
        let inputs = Inputs {
            weights: self.maybe(|this| keys.iter().map(|_| weight(this)).collect()),
            aggregate: self.pick(&[None, Some(Sum), Some(Min), Some(Max), Some(Count)]),
            keys,
        };
        match self.rng.u32(..5) {
            0 | 1 => Algebra::Union(inputs),
            2 | 3 => Algebra::Inter(inputs),
            _ => Algebra::Diff(inputs.keys),
        }
    }

    pub fn key(&mut self) -> Bytes {
        self.keys[self.rng.usize(..self.keys.len())].clone()
    }

    fn some_keys(&mut self) -> Vec<Bytes> {
        self.several(4, Self::key)
    }

    pub fn member(&mut self) -> Bytes {
        self.members[self.rng.usize(..self.members.len())].clone()
    }

    pub fn score(&mut self) -> f64 {
        const ODD: [f64; 8] = [f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, f64::MAX, f64::MIN, 5e-324, 0.1];
        match (self.profile.scores, self.rng.u32(..16)) {
            (0, _) => self.pick(&[0.0, -0.0]),
            (_, 0) => self.pick(&ODD),
            (most, 1..5) => -f64::from(self.rng.u32(..=most)) / 2.0,
            (most, _) => f64::from(self.rng.u32(..=most)) / 2.0,
        }
    }

    fn score_or_nan(&mut self) -> f64 {
        if self.rng.u32(..50) == 0 { f64::NAN } else { self.score() }
    }

    fn pairs(&mut self) -> Pairs {
        let mut pairs = self.batch(|this| (this.member(), this.score()));
        match self.rng.u32(..6) {
            0 => pairs.sort_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0))),
            // Last, so that a command which fails has had something to change.
            1 => pairs.push((self.member(), self.score_or_nan())),
            _ => {}
        }
        pairs
    }

    pub fn deadline(&mut self) -> Millis {
        self.now - 1 + self.rng.u64(..8)
    }

    fn index(&mut self) -> isize {
        let reach = self.profile.members as isize;
        match self.rng.u32(..8) {
            0 => self.pick(&[isize::MIN, isize::MIN + 1, isize::MAX - 1, isize::MAX]),
            1..4 => self.rng.isize(-3..3),
            _ => self.rng.isize(-reach..=reach) / 2,
        }
    }

    fn count(&mut self) -> usize {
        match self.rng.u32(..16) {
            0 => self.pick(&[usize::MAX, usize::MAX / 2, 1 << 32]),
            1..6 => self.rng.usize(..=self.profile.batch),
            _ => self.rng.usize(..4),
        }
    }

    fn add_if(&mut self) -> AddIf {
        use AddIf::*;
        self.pick(&[Always, Absent, Present, Greater, Less, PresentAndGreater, PresentAndLess])
    }

    fn end(&mut self) -> End {
        self.pick(&[End::Min, End::Max])
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.rng.u32(..3) == 0).then(|| make(self))
    }

    fn several<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(1..=most)).map(|_| make(self)).collect()
    }

    fn batch<T>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let most = self.pick(&[3, self.profile.batch]);
        (0..self.rng.usize(..=most)).map(|_| make(self)).collect()
    }
}
