//! A sorted set's value, as it stands in a file and in a `DUMP` payload.

use std::io::Read;

use super::compact::{self, Layout};
use super::format::put_string;
use super::input::Input;
use super::{Error, Result};
use crate::Members;

/// The one encoding that is written: a count, then each member with its exact
/// score. Members go from the highest down, the order that Redis loads fastest.
/// The sort in `zload` turns such a run in one pass.
pub const WRITTEN_TYPE: u8 = 5;

pub const REPEATED_MEMBER: &str = "a sorted set holds the same member twice";

/// A count is only a claim, so room is made for at most this many members.
const MAX_RESERVED_MEMBERS: u64 = 256;
const USUAL_MEMBER_LEN: usize = 16;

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
    match encoding {
        Encoding::TextScores => read_pairs(input, text_score),
        Encoding::BinaryScores => read_pairs(input, binary_score),
        Encoding::Compact(layout) => {
            let offset = input.offset();
            compact::decode(layout, input.string()?)
                .ok_or_else(|| Error::damaged(offset, "invalid listpack or ziplist"))
        }
    }
}

fn read_pairs<R: Read>(
    input: &mut Input<R>,
    read_score: impl Fn(&mut Input<R>) -> Result<Option<f64>>,
) -> Result<Members> {
    let count = input.length()?;
    let reserved = count.min(MAX_RESERVED_MEMBERS) as usize;
    let mut members = Members::with_capacity(reserved, reserved * USUAL_MEMBER_LEN);
    let mut member = Vec::new();
    for _ in 0..count {
        input.string()?.clone_into(&mut member);
        let offset = input.offset();
        let score = read_score(input)?.ok_or_else(|| Error::damaged(offset, "a score is not a number"))?;
        members.push(&member, score);
    }
    Ok(members)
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
