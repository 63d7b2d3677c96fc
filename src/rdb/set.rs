//! A sorted set's value, as it stands in a file and in a `DUMP` payload.

use std::io::Read;

use super::compact::{self, Layout};
use super::format::put_string;
use super::input::Input;
use super::{Error, Result};
use crate::order::Entry;
use crate::{Member, Members};

/// The one encoding that is written: a count, then each member with its exact
/// score. Members go from the highest down, the order that Redis loads fastest.
/// The sort in `zload` turns such a run in one pass.
pub const WRITTEN_TYPE: u8 = 5;

pub const REPEATED_MEMBER: &str = "a sorted set holds the same member twice";

/// A count is only a claim, so room is made for at most this many members.
const MAX_RESERVED_MEMBERS: u64 = 256;
const USUAL_MEMBER_LEN: usize = 16;
/// A load keeps a set in a flat list only up to this size, because the list stays until the set is built.
const MOST_LISTED_BYTES: usize = 32 << 10;

/// A set on its way into a new store.
pub enum Stored {
    Small(Members),
    /// The set takes these over.
    Large(Vec<Entry>),
}

impl Stored {
    pub fn len(&self) -> usize {
        match self {
            Stored::Small(members) => members.len(),
            Stored::Large(entries) => entries.len(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Encoding {
    TextScores,
    BinaryScores,
    Compact(Layout),
}

impl Encoding {
    /// Returns `None` for the types that are not sorted sets.
    pub fn of_type(value_type: u8) -> Option<Self> {
        match value_type {
            3 => Some(Self::TextScores),
            WRITTEN_TYPE => Some(Self::BinaryScores),
            12 => Some(Self::Compact(Layout::Ziplist)),
            17 => Some(Self::Compact(Layout::Listpack)),
            _ => None,
        }
    }
}

#[inline]
pub fn put_member(out: &mut Vec<u8>, member: &[u8], score: f64) {
    put_string(out, member);
    out.extend_from_slice(&score.to_le_bytes());
}

/// Reads a set in the order in which it is stored. No score is NaN, but members
/// may repeat.
pub fn read<R: Read>(input: &mut Input<R>, encoding: Encoding) -> Result<Members> {
    read_start(input, encoding, usize::MAX).map(|(members, _)| members)
}

/// As [`read`], in the form from which a set is built with the least memory.
pub fn read_stored<R: Read>(input: &mut Input<R>, encoding: Encoding) -> Result<Stored> {
    let (members, unread) = read_start(input, encoding, MOST_LISTED_BYTES)?;
    if unread == 0 {
        return Ok(Stored::Small(members));
    }
    let entry = |member, score: f64| Entry { score: score + 0.0, member };
    let mut entries: Vec<_> = members.iter().map(|(member, score)| entry(member.into(), score)).collect();
    for left in (1..=unread).rev() {
        if entries.len() == entries.capacity() {
            // Doubling stops at the count, which is only a claim.
            entries.reserve_exact(left.min(entries.len() as u64) as usize);
        }
        let member = Member::from(input.string()?);
        entries.push(entry(member, score(input, encoding)?));
    }
    Ok(Stored::Large(entries))
}

/// Reads until the list has `most_bytes`, unless the set is one string. Also returns how many members are left.
fn read_start<R: Read>(input: &mut Input<R>, encoding: Encoding, most_bytes: usize) -> Result<(Members, u64)> {
    if let Encoding::Compact(layout) = encoding {
        let offset = input.offset();
        let members = compact::decode(layout, input.string()?);
        return Ok((members.ok_or_else(|| Error::damaged(offset, "invalid listpack or ziplist"))?, 0));
    }
    let mut unread = input.length()?;
    let reserved = unread.min(MAX_RESERVED_MEMBERS) as usize;
    let mut members = Members::with_capacity(reserved, reserved * USUAL_MEMBER_LEN);
    let mut member = Vec::new();
    while unread > 0 && members.total_bytes() + members.len() * size_of::<f64>() < most_bytes {
        input.string()?.clone_into(&mut member);
        members.push(&member, score(input, encoding)?);
        unread -= 1;
    }
    Ok((members, unread))
}

#[inline]
fn score<R: Read>(input: &mut Input<R>, encoding: Encoding) -> Result<f64> {
    let offset = input.offset();
    let score = if matches!(encoding, Encoding::TextScores) { text_score(input) } else { binary_score(input) };
    score?.ok_or_else(|| Error::damaged(offset, "a score is not a number"))
}

fn binary_score<R: Read>(input: &mut Input<R>) -> Result<Option<f64>> {
    let score = f64::from_le_bytes(input.array()?);
    Ok((!score.is_nan()).then_some(score))
}

fn text_score<R: Read>(input: &mut Input<R>) -> Result<Option<f64>> {
    Ok(match input.byte()? {
        253 => None,
        254 => Some(f64::INFINITY),
        255 => Some(f64::NEG_INFINITY),
        len => compact::parse_score(input.take(len.into())?),
    })
}
