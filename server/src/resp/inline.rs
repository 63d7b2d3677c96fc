//! Inline requests: a line of words, quoted as in `redis-cli`.

use std::ops::Range;

use super::error::ProtocolError;
use super::number::is_space;

/// Reports where each word of `line` lies. Quotes and escapes are resolved in place, which works
/// because a word is never longer than its spelling.
pub(super) fn split(line: &mut [u8], mut found: impl FnMut(Range<usize>)) -> Result<(), ProtocolError> {
    let mut read = 0;
    while let Some(gap) = line[read..].iter().position(|&byte| !is_space(byte)) {
        read += gap;
        let start = read;
        let mut end = start;
        let mut quote = None;
        loop {
            let (byte, spelling) = match (quote, &line[read..]) {
                (None, [] | [b' ' | b'\t' | b'\r' | b'\n', ..]) => break,
                (None, &[opening @ (b'"' | b'\''), ..]) => {
                    quote = Some(opening);
                    read += 1;
                    continue;
                }
                (Some(_), []) => return Err(ProtocolError::UnbalancedQuotes),
                (Some(closing), [byte, after @ ..]) if *byte == closing => {
                    if after.first().is_some_and(|&next| !is_space(next)) {
                        return Err(ProtocolError::UnbalancedQuotes);
                    }
                    read += 1;
                    break;
                }
                (Some(b'"'), [b'\\', first, rest @ ..]) => escape(*first, rest),
                (Some(b'\''), [b'\\', b'\'', ..]) => (b'\'', 2),
                (_, &[byte, ..]) => (byte, 1),
            };
            line[end] = byte;
            end += 1;
            read += spelling;
        }
        found(start..end);
    }
    Ok(())
}

/// The byte that a backslash, `first` and perhaps some of `rest` stand for, and their length.
fn escape(first: u8, rest: &[u8]) -> (u8, usize) {
    let hex = |index: usize| char::from(*rest.get(index)?).to_digit(16);
    match (first, hex(0), hex(1)) {
        (b'x', Some(high), Some(low)) => ((high * 16 + low) as u8, 4),
        (b'n', ..) => (b'\n', 2),
        (b'r', ..) => (b'\r', 2),
        (b't', ..) => (b'\t', 2),
        (b'b', ..) => (0x08, 2),
        (b'a', ..) => (0x07, 2),
        (other, ..) => (other, 2),
    }
}
