//! One type for what any command returns.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::time::{Duration, SystemTime};

use zstore::{Added, Error, Expiry, Members, Popped};

use super::command::Bytes;

/// A score compared bit for bit, so that a stray `-0.0` shows.
#[derive(Clone, Copy, Debug)]
pub struct Score(pub f64);

impl PartialEq for Score {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Score {}

impl Hash for Score {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Nil,
    Bool(bool),
    Number(u64),
    Score(Score),
    Bytes(Bytes),
    Members(Vec<(Bytes, Score)>),
    List(Vec<Reply>),
    /// The name of an error, or of an `Expiry` without a value.
    Word(String),
    /// From the model only: any one of these is right.
    OneOf(Vec<Reply>),
    /// From the model only: any `len` members of `from` are right.
    Sample {
        from: std::collections::BTreeMap<Bytes, Score>,
        len: usize,
        distinct: bool,
    },
}

impl Reply {
    /// Whether the store may answer `actual` where the model answered `self`.
    pub fn admits(&self, actual: &Reply) -> bool {
        match (self, actual) {
            (Self::List(expected), Self::List(actual)) => {
                expected.len() == actual.len() && expected.iter().zip(actual).all(|(e, a)| e.admits(a))
            }
            (Self::OneOf(choices), _) => choices.contains(actual),
            (Self::Sample { from, len, distinct }, Self::Members(drawn)) => {
                let different: BTreeSet<_> = drawn.iter().map(|(member, _)| member).collect();
                drawn.len() == *len
                    && drawn.iter().all(|(member, score)| from.get(member) == Some(score))
                    && (!distinct || different.len() == *len)
            }
            _ => self == actual,
        }
    }

    pub fn members<M: AsRef<[u8]>>(pairs: impl IntoIterator<Item = (M, f64)>) -> Self {
        let owned = |(member, score)| (Bytes::new(member), Score(score));
        Self::Members(pairs.into_iter().map(owned).collect())
    }

    pub fn list(items: impl IntoIterator<Item = impl Into<Reply>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! reply_from {
    ($($value:ident: $type:ty => $reply:expr,)*) => {$(
        impl From<$type> for Reply {
            fn from($value: $type) -> Self {
                $reply
            }
        }
    )*};
}

reply_from! {
    _done: () => Self::Nil,
    flag: bool => Self::Bool(flag),
    count: usize => Self::Number(count as u64),
    score: f64 => Self::Score(Score(score)),
    bytes: Bytes => Self::Bytes(bytes),
    span: Duration => Self::Number(span.as_millis() as u64),
    time: SystemTime => time.duration_since(SystemTime::UNIX_EPOCH).unwrap().into(),
    members: Members => Self::members(members.iter()),
    counts: Added => (counts.added, counts.updated).into(),
    popped: Popped => (Bytes::new(popped.key), popped.members).into(),
    error: Error => Self::Word(format!("{error:?}")),
}

impl<T: Into<Reply>> From<Option<T>> for Reply {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::Nil, Into::into)
    }
}

impl<T: Into<Reply>> From<Result<T, Error>> for Reply {
    fn from(result: Result<T, Error>) -> Self {
        result.map_or_else(Into::into, Into::into)
    }
}

impl<A: Into<Reply>, B: Into<Reply>> From<(A, B)> for Reply {
    fn from((first, second): (A, B)) -> Self {
        Self::List(vec![first.into(), second.into()])
    }
}

impl<T: Into<Reply>> From<Expiry<T>> for Reply {
    fn from(expiry: Expiry<T>) -> Self {
        match expiry {
            Expiry::Missing => Self::Word("Missing".into()),
            Expiry::Persistent => Self::Word("Persistent".into()),
            Expiry::Expires(value) => value.into(),
        }
    }
}
