//! Parsers for option values.

use std::ops::RangeInclusive;
use std::time::Duration;

use zstore::{MAX_MEMBER_LEN, MAX_SET_LEN};

const MAX_THREADS: usize = 1024;

fn whole_number(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let scales = [(['k', 'K'], 1_000), (['m', 'M'], 1_000_000)];
    let scaled = scales.into_iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, scale)));
    let (digits, scale) = scaled.unwrap_or((text, 1));
    let number = digits.replace('_', "").parse::<usize>().ok().and_then(|number| number.checked_mul(scale));
    number
        .filter(|number| range.contains(number))
        .ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}

/// A positive number such as `500`, `10k` or `1M`.
pub fn count(text: &str) -> Result<usize, String> {
    whole_number(text, 1..=MAX_SET_LEN)
}

pub fn threads(text: &str) -> Result<usize, String> {
    whole_number(text, 0..=MAX_THREADS)
}

pub fn some_threads(text: &str) -> Result<usize, String> {
    whole_number(text, 1..=MAX_THREADS)
}

/// `14` or `12-14`.
pub fn lengths(text: &str) -> Result<RangeInclusive<usize>, String> {
    let (min, max) = text.split_once('-').unwrap_or((text, text));
    let min = whole_number(min, 1..=MAX_MEMBER_LEN)?;
    Ok(min..=whole_number(max, min..=MAX_MEMBER_LEN)?)
}

/// Seconds, or a number with `ms`, `s`, `m` or `h`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
    let with_unit = units.into_iter().find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, unit) = with_unit.unwrap_or((text, 1.0));
    let seconds = number.parse::<f64>().ok().map(|number| number * unit);
    let in_range = seconds.filter(|seconds| (0.001..=1000.0 * 3600.0).contains(seconds));
    in_range
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "expected a time from 1ms to 1000h, such as 500ms, 2s or 10m".into())
}
