//! Arguments that several commands share, with Redis's error for each.

use std::ops::RangeInclusive;

use arrayvec::ArrayVec;

use crate::failure::{Failure, Outcome};
use crate::limits::MAX_PATTERN_LEN;
use crate::resp::{Args, number};

/// An option's name in lower case, to match on. Anything too long to be one comes out empty.
#[inline]
pub fn keyword(arg: &[u8]) -> ArrayVec<u8, 16> {
    let mut word = ArrayVec::try_from(arg).unwrap_or_default();
    word.make_ascii_lowercase();
    word
}

/// Takes the value that must follow an option.
pub fn value<'a>(options: &mut Args<'a>) -> Outcome<&'a [u8]> {
    options.shift().ok_or(Failure::SYNTAX)
}

/// Whether `options`, which may hold `word` and nothing else, does.
pub fn flag(options: Args<'_>, word: &[u8]) -> Outcome<bool> {
    match options.len() {
        0 => Ok(false),
        1 if options[0].eq_ignore_ascii_case(word) => Ok(true),
        _ => Err(Failure::SYNTAX),
    }
}

#[inline]
pub fn integer(arg: &[u8]) -> Outcome<i64> {
    number::parse_integer(arg).ok_or_else(|| "ERR value is not an integer or out of range".into())
}

pub fn integer_in(arg: &[u8], range: RangeInclusive<i64>) -> Outcome<i64> {
    let value = integer(arg)?;
    if !range.contains(&value) {
        let (min, max) = range.into_inner();
        return Err(format!("ERR value is out of range, value must between {min} and {max}").into());
    }
    Ok(value)
}

/// An integer of at least `min`. Anything else gives `error`.
pub fn count(arg: &[u8], min: i64, error: &'static str) -> Outcome<usize> {
    number::parse_integer(arg).filter(|&count| count >= min).map(size).ok_or_else(|| error.into())
}

/// The magnitude of `value`.
pub fn size(value: i64) -> usize {
    value.unsigned_abs().try_into().unwrap_or(usize::MAX)
}

#[inline]
pub fn score(arg: &[u8]) -> Outcome<f64> {
    number::parse_score(arg).ok_or_else(|| "ERR value is not a valid float".into())
}

/// Accepts the one database that there is.
pub fn database(arg: &[u8]) -> Outcome {
    match integer_in(arg, i32::MIN.into()..=i32::MAX.into())? {
        0 => Ok(()),
        // The ones that a stock Redis has.
        1..16 => Err("ERR DB index is out of range: zstore has only database 0".into()),
        _ => Err("ERR DB index is out of range".into()),
    }
}

pub fn pattern(arg: &[u8]) -> Outcome<&[u8]> {
    if arg.len() > MAX_PATTERN_LEN {
        return Err(format!("ERR pattern is longer than the limit of {MAX_PATTERN_LEN} bytes").into());
    }
    Ok(arg)
}

/// Splits `count` keys from the options after them.
pub fn keys_and_options(args: Args<'_>, count: usize) -> Outcome<(Args<'_>, Args<'_>)> {
    if count > args.len() {
        return Err(Failure::SYNTAX);
    }
    Ok((args.slice(0..count), args.tail(count)))
}

/// Whether `options` is empty, SYNC or ASYNC.
pub fn is_flush_mode(options: Args<'_>) -> bool {
    flag(options, b"sync").or_else(|_| flag(options, b"async")).is_ok()
}
