//! `string.find` and `string.match`, and the search under the `gmatch` and `gsub` of `sandbox.lua`.

use mlua::{Lua, LuaString, MultiValue, Result, Value};

use super::matcher::{Capture, Matcher};
use super::native::{Text, fail};
use crate::scripting::meter;

pub(super) fn find(lua: &Lua, args: (LuaString, LuaString, Option<f64>, bool)) -> Result<MultiValue> {
    let (subject, pattern, is_plain) = (args.0.as_bytes(), args.1.as_bytes(), args.3);
    let (from, mut matcher) = (offset(args.2, &subject), Matcher::new(&subject));
    meter::spend(pattern.len())?;
    let found = if is_plain || !pattern.iter().take_while(|&&byte| byte != 0).any(|byte| b"^$*+?.([%-".contains(byte)) {
        meter::spend(subject.len() / 16)?;
        memchr::memmem::find(&subject[from..], &pattern).map(|at| from + at..from + at + pattern.len())
    } else {
        matcher.search(&pattern, from, true)?
    };
    let Some(found) = found else { return Ok(nothing()) };
    values(lua, [found.start + 1, found.end], &matcher.captures)
}

pub(super) fn first_match(lua: &Lua, args: (LuaString, LuaString, Option<f64>)) -> Result<MultiValue> {
    let (subject, pattern) = (args.0.as_bytes(), args.1.as_bytes());
    let mut matcher = Matcher::new(&subject);
    let Some(found) = matcher.search(&pattern, offset(args.2, &subject), true)? else { return Ok(nothing()) };
    values(lua, [], captures_or_whole(&mut matcher, &subject[found]))
}

/// Gives the offsets of a match, and then its captures, or else `template` with them filled in.
pub(super) fn next_match(
    lua: &Lua,
    (subject, pattern, from, may_anchor, template): (LuaString, LuaString, usize, bool, Option<LuaString>),
) -> Result<MultiValue> {
    let subject = subject.as_bytes();
    let mut matcher = Matcher::new(&subject);
    let Some(found) = matcher.search(&pattern.as_bytes(), from, may_anchor)? else { return Ok(nothing()) };
    let (offsets, whole) = ([found.start, found.end], &subject[found]);
    let captures = captures_or_whole(&mut matcher, whole);
    match template {
        Some(template) => values(lua, offsets, &[Capture::Text(&expand(&template.as_bytes(), whole, captures)?.0)]),
        None => values(lua, offsets, captures),
    }
}

/// Lua's positions count from 1, or back from the end if negative.
fn offset(position: Option<f64>, subject: &[u8]) -> usize {
    let (position, len) = (position.map_or(1, |position| position as i64), subject.len() as i64);
    (if position < 0 { len + position } else { position - 1 }).clamp(0, len) as usize
}

fn nothing() -> MultiValue {
    MultiValue::from_vec(vec![Value::Nil])
}

fn captures_or_whole<'m, 'a>(matcher: &'m mut Matcher<'a>, whole: &'a [u8]) -> &'m [Capture<'a>] {
    if matcher.captures.is_empty() {
        matcher.captures.push(Capture::Text(whole));
    }
    &matcher.captures
}

fn values<const N: usize>(lua: &Lua, numbers: [usize; N], captures: &[Capture<'_>]) -> Result<MultiValue> {
    let number = |number: usize| Ok(Value::Number(number as f64));
    let captures = captures.iter().map(|capture| match *capture {
        Capture::Text(text) => lua.create_string(text).map(Value::String),
        Capture::Position(offset) => number(offset + 1),
        Capture::Open(_) => fail("unfinished capture"),
    });
    numbers.into_iter().map(number).chain(captures).collect()
}

fn expand(template: &[u8], whole: &[u8], captures: &[Capture<'_>]) -> Result<Text> {
    let (mut text, mut bytes) = (Text::default(), template.iter().copied());
    while let Some(byte) = bytes.next() {
        match (byte == b'%').then(|| bytes.next().unwrap_or(0)) {
            Some(b'0') => text.push(whole)?,
            Some(digit @ b'1'..=b'9') => match captures.get(usize::from(digit - b'1')) {
                Some(Capture::Text(captured)) => text.push(captured)?,
                Some(Capture::Position(offset)) => text.push((offset + 1).to_string().as_bytes())?,
                Some(Capture::Open(_)) => return fail("unfinished capture"),
                None => return fail("invalid capture index"),
            },
            escaped => text.push(&[escaped.unwrap_or(byte)])?,
        }
    }
    Ok(text)
}
