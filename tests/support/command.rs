//! Every call of the API as data, so that the store and the model can run the same one.

use std::fmt;
use std::ops::{Bound, Deref};
use std::sync::Arc;

use zstore::{AddIf, Aggregate, End, ExpireIf};

use super::Millis;

/// A key, member or pattern: cheap to clone and readable in a failure report.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(Arc<[u8]>);

impl Bytes {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().into())
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.len() {
            ..=24 => write!(f, "\"{}\"", self.escape_ascii()),
            len => write!(f, "\"…{}\"({len})", self[len - 12..].escape_ascii()),
        }
    }
}

pub type Pairs = Vec<(Bytes, f64)>;

#[derive(Clone, Debug)]
pub enum Edge {
    Lowest,
    Highest,
    Included(Bytes),
    Excluded(Bytes),
}

#[derive(Clone, Debug)]
pub enum Span {
    Rank(isize, isize),
    Score(Bound<f64>, Bound<f64>),
    Lex(Edge, Edge),
}

#[derive(Clone, Debug)]
pub struct Selection {
    pub span: Span,
    pub reverse: bool,
    pub after: Option<(f64, Bytes)>,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

impl From<Span> for Selection {
    fn from(span: Span) -> Self {
        Self { span, reverse: false, after: None, offset: None, limit: None }
    }
}

/// The reads that a store and a snapshot both offer. `End` is where ranks start.
#[derive(Clone, Debug)]
pub enum Read {
    Card,
    Score(Bytes),
    Scores(Vec<Bytes>),
    Rank(End, Bytes),
    RankWithScore(End, Bytes),
    Range(End, isize, isize),
    RangeBy(Selection),
    Count(Span),
    Sample(usize),
    SampleRepeating(usize),
}

#[derive(Clone, Debug)]
pub struct Inputs {
    pub keys: Vec<Bytes>,
    pub weights: Option<Vec<f64>>,
    pub aggregate: Option<Aggregate>,
}

#[derive(Clone, Debug)]
pub enum Algebra {
    Union(Inputs),
    Inter(Inputs),
    Diff(Vec<Bytes>),
}

impl Algebra {
    pub fn keys(&self) -> &[Bytes] {
        match self {
            Self::Union(inputs) | Self::Inter(inputs) => &inputs.keys,
            Self::Diff(keys) => keys,
        }
    }
}

/// A command on the one key that `Command::Key` names.
#[derive(Clone, Debug)]
pub enum KeyCommand {
    Read(Read),
    ReadSnapshot(Read),
    Add(Bytes, f64),
    AddMultiple(Pairs),
    AddWith(Pairs, AddIf),
    Incr(Bytes, f64),
    IncrWith(Bytes, f64, AddIf),
    Load(Pairs, Option<Millis>),
    Rem(Bytes),
    RemMultiple(Vec<Bytes>),
    RemRange(Span),
    Pop(End, usize),
    Del,
    Exists,
    Expire(Millis),
    ExpireAt(Millis),
    ExpireWith(Millis, ExpireIf),
    Persist,
    Ttl,
    ExpireTime,
    /// A full ZSCAN with COUNT and a prefix to MATCH, over `parts` position ranges if given.
    Scan {
        count: usize,
        prefix: Option<Bytes>,
        parts: Option<usize>,
    },
}

/// What a store and a transaction both offer. Sources come before destinations.
#[derive(Clone, Debug)]
pub enum Command {
    Key(Bytes, KeyCommand),
    PopFirst(Vec<Bytes>, End, usize),
    RangeStore(Bytes, Selection, Bytes),
    Combine(Algebra),
    CombineStore(Algebra, Bytes),
    InterCard(Vec<Bytes>, Option<usize>),
    DelMultiple(Vec<Bytes>),
    ExistsMultiple(Vec<Bytes>),
    Rename(Bytes, Bytes),
    RenameNx(Bytes, Bytes),
    Copy(Bytes, Bytes),
    CopyNx(Bytes, Bytes),
    FlushAll,
    /// A full SCAN with this COUNT.
    ScanKeys(usize),
    KeysWithPrefix(Bytes),
    RandomKey,
    DbSize,
    ExpiringKeys,
}

impl Command {
    /// The keys that a transaction must declare, with any repeats.
    pub fn keys(&self) -> Vec<&Bytes> {
        match self {
            Self::Key(key, _) => vec![key],
            Self::PopFirst(keys, ..)
            | Self::InterCard(keys, _)
            | Self::DelMultiple(keys)
            | Self::ExistsMultiple(keys) => keys.iter().collect(),
            Self::Combine(algebra) => algebra.keys().iter().collect(),
            Self::CombineStore(algebra, to) => algebra.keys().iter().chain([to]).collect(),
            Self::RangeStore(from, _, to)
            | Self::Rename(from, to)
            | Self::RenameNx(from, to)
            | Self::Copy(from, to)
            | Self::CopyNx(from, to) => vec![from, to],
            Self::FlushAll
            | Self::ScanKeys(_)
            | Self::KeysWithPrefix(_)
            | Self::RandomKey
            | Self::DbSize
            | Self::ExpiringKeys => vec![],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Commit,
    Err,
    Panic,
}

/// One atomic thing that a caller does.
#[derive(Clone, Debug)]
pub enum Step {
    Command(Command),
    Transaction(Vec<Command>, Ending),
    /// BZMPOP with a timeout of zero.
    BlockingPop(Vec<Bytes>, End, usize),
    SnapshotAll,
    AdvanceClock(Millis),
}

impl Step {
    pub fn on(key: &Bytes, command: KeyCommand) -> Self {
        Self::Command(Command::Key(key.clone(), command))
    }
}
