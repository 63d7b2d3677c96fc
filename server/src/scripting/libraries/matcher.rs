//! Lua 5.1's patterns. Its own matcher can backtrack for years with no hook firing; this one is metered.

use std::ops::Range;

use arrayvec::ArrayVec;
use mlua::Result;

use super::native::fail;
use crate::scripting::meter;

const MAX_CAPTURES: usize = 32;
/// Each repeated or optional item and each parenthesis takes one level.
const MAX_DEPTH: usize = 400;

#[derive(Clone, Copy)]
pub(super) enum Capture<'a> {
    Text(&'a [u8]),
    /// `()`, with its offset.
    Position(usize),
    /// Where one started that has not ended yet.
    Open(usize),
}

pub(super) struct Matcher<'a> {
    subject: &'a [u8],
    pub captures: ArrayVec<Capture<'a>, MAX_CAPTURES>,
    depth: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(subject: &'a [u8]) -> Self {
        Self { subject, captures: ArrayVec::new(), depth: 0 }
    }

    /// The first match that starts at `from` or later. A leading `^` is an anchor only if `may_anchor`.
    pub fn search(&mut self, pattern: &[u8], from: usize, may_anchor: bool) -> Result<Option<Range<usize>>> {
        // Lua 5.1 takes a pattern for a C string.
        let pattern = &pattern[..memchr::memchr(0, pattern).unwrap_or(pattern.len())];
        let (pattern, last) = match pattern {
            [b'^', rest @ ..] if may_anchor => (rest, from.min(self.subject.len())),
            _ => (pattern, self.subject.len()),
        };
        for start in from..=last {
            if let Some(end) = self.attempt(start, pattern)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    /// Where a match that starts at `at` ends. A failure leaves the captures as they were.
    fn attempt(&mut self, at: usize, pattern: &[u8]) -> Result<Option<usize>> {
        if self.depth == MAX_DEPTH {
            return fail("pattern too complex");
        }
        self.depth += 1;
        let end = self.match_items(at, pattern);
        self.depth -= 1;
        end
    }

    fn match_items(&mut self, mut at: usize, mut pattern: &[u8]) -> Result<Option<usize>> {
        loop {
            meter::spend(1)?;
            let ahead = &self.subject[at..];
            let (len, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok(ahead.is_empty().then_some(at)),
                [b'(', b')', rest @ ..] => return self.open(Capture::Position(at), at, rest),
                [b'(', rest @ ..] => return self.open(Capture::Open(at), at, rest),
                [b')', rest @ ..] => return self.close(at, rest),
                [b'%', b'b', open, close, rest @ ..] => (balanced_len(ahead, *open, *close)?, rest),
                [b'%', b'b', ..] => return fail("unbalanced pattern"),
                [b'%', b'f', rest @ ..] if rest.starts_with(b"[") => {
                    let (set, rest) = split_class(rest)?;
                    let [before, after] = [self.subject[..at].last(), ahead.first()].map(|byte| *byte.unwrap_or(&0));
                    ((!is_in_class(before, set) && is_in_class(after, set)).then_some(0), rest)
                }
                [b'%', b'f', ..] => return fail("missing '[' after '%f' in pattern"),
                [b'%', digit @ b'0'..=b'9', rest @ ..] => {
                    let len = match self.captures.get(usize::from(digit.wrapping_sub(b'1'))) {
                        Some(Capture::Text(text)) => {
                            meter::spend(text.len() / 16)?;
                            ahead.starts_with(text).then_some(text.len())
                        }
                        Some(Capture::Position(_)) => None,
                        Some(Capture::Open(_)) | None => return fail("invalid capture index"),
                    };
                    (len, rest)
                }
                _ => match split_class(pattern)? {
                    (class, [b'?', rest @ ..]) => return self.repeat_longest(at, class, 0, 1, rest),
                    (class, [b'*', rest @ ..]) => return self.repeat_longest(at, class, 0, usize::MAX, rest),
                    (class, [b'+', rest @ ..]) => return self.repeat_longest(at, class, 1, usize::MAX, rest),
                    (class, [b'-', rest @ ..]) => return self.repeat_shortest(at, class, rest),
                    (class, rest) => (self.accepts(at, class)?.then_some(1), rest),
                },
            };
            let Some(len) = len else { return Ok(None) };
            (at, pattern) = (at + len, rest);
        }
    }

    fn accepts(&self, at: usize, class: &[u8]) -> Result<bool> {
        meter::spend(class.len())?;
        Ok(self.subject.get(at).is_some_and(|&byte| is_in_class(byte, class)))
    }

    fn repeat_longest(
        &mut self,
        at: usize,
        class: &[u8],
        min: usize,
        max: usize,
        rest: &[u8],
    ) -> Result<Option<usize>> {
        let mut most = 0;
        while most < max && self.accepts(at + most, class)? {
            most += 1;
        }
        (min..=most).rev().find_map(|count| self.attempt(at + count, rest).transpose()).transpose()
    }

    fn repeat_shortest(&mut self, mut at: usize, class: &[u8], rest: &[u8]) -> Result<Option<usize>> {
        loop {
            let end = self.attempt(at, rest)?;
            if end.is_some() || !self.accepts(at, class)? {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn open(&mut self, capture: Capture<'a>, at: usize, rest: &[u8]) -> Result<Option<usize>> {
        self.captures.try_push(capture).or_else(|_| fail("too many captures"))?;
        let end = self.attempt(at, rest)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close(&mut self, at: usize, rest: &[u8]) -> Result<Option<usize>> {
        let innermost = self.captures.iter().enumerate().rev().find_map(|(index, capture)| match capture {
            Capture::Open(start) => Some((index, *start)),
            _ => None,
        });
        let Some((index, start)) = innermost else { return fail("invalid pattern capture") };
        self.captures[index] = Capture::Text(&self.subject[start..at]);
        let end = self.attempt(at, rest)?;
        if end.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(end)
    }
}

/// The length of the text up to the `close` that balances its first byte, which must be `open`.
fn balanced_len(text: &[u8], open: u8, close: u8) -> Result<Option<usize>> {
    let mut depth = usize::from(text.first() == Some(&open));
    let mut len = 1;
    while depth > 0 && len < text.len() {
        meter::spend(1)?;
        depth = if text[len] == close { depth - 1 } else { depth + usize::from(text[len] == open) };
        len += 1;
    }
    Ok((depth == 0 && len > 1).then_some(len))
}

/// Splits off the first item, which stands for one byte: `a`, `.`, `%d` or `[...]`.
fn split_class(pattern: &[u8]) -> Result<(&[u8], &[u8])> {
    let len = match pattern {
        [b'%'] => return fail("malformed pattern (ends with '%')"),
        [b'%', ..] => 2,
        [b'[', rest @ ..] => {
            // A `]` in first place is a member.
            let mut at = 1 + usize::from(rest.starts_with(b"^"));
            loop {
                let Some(&byte) = pattern.get(at) else { return fail("malformed pattern (missing ']')") };
                at += 1 + usize::from(byte == b'%');
                if pattern.get(at) == Some(&b']') {
                    meter::spend(at)?;
                    break at + 1;
                }
            }
        }
        _ => 1,
    };
    Ok(pattern.split_at(len))
}

fn is_in_class(byte: u8, class: &[u8]) -> bool {
    match class {
        [b'.'] => true,
        [b'%', name] => is_in_named_class(byte, *name),
        [b'[', b'^', members @ .., b']'] => !is_in_set(byte, members),
        [b'[', members @ .., b']'] => is_in_set(byte, members),
        _ => class[0] == byte,
    }
}

fn is_in_set(byte: u8, mut members: &[u8]) -> bool {
    loop {
        let (found, rest) = match members {
            [] => return false,
            [b'%', name, rest @ ..] => (is_in_named_class(byte, *name), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if found {
            return true;
        }
        members = rest;
    }
}

fn is_in_named_class(byte: u8, name: u8) -> bool {
    let found = match name.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return name == byte,
    };
    found != name.is_ascii_uppercase()
}
