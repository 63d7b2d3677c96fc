//! `struct`: Lua values in the layouts of C, on a 64-bit machine.

use mlua::{Lua, LuaString, MultiValue, Result, Value};

use super::native::{Library, MAX_RESULTS, Text, as_number, fail};
use crate::scripting::meter;

const MAX_INTEGER_LEN: usize = 32;

pub(super) fn install(library: &Library<'_>) -> Result<()> {
    library.add("pack", pack)?;
    library.add("unpack", unpack)?;
    library.add("size", size)
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// Without a length, as many bytes as the value has, or as the value before says.
    Chars,
    /// Ends with a zero byte.
    String,
}

struct Field {
    kind: Kind,
    len: usize,
    /// The padding before it.
    gap: usize,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(format: &'a [u8]) -> Self {
        Self { rest: format, is_big_endian: cfg!(target_endian = "big"), alignment: 1 }
    }

    /// The next field, if `offset` bytes come before it.
    fn next_field(&mut self, offset: usize) -> Result<Option<Field>> {
        while let Some(&letter) = self.rest.split_off_first() {
            meter::spend(8)?;
            let integer = if letter.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, len) = match letter {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.number(4)? {
                    len @ ..=MAX_INTEGER_LEN => (integer, len),
                    len => return fail(format!("integral size {len} is larger than limit of {MAX_INTEGER_LEN}")),
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Chars, self.number(1)?),
                b's' => (Kind::String, 0),
                _ => {
                    self.apply(letter)?;
                    continue;
                }
            };
            let alignment = if kind == Kind::Chars { 1 } else { len.clamp(1, self.alignment) };
            return Ok(Some(Field { kind, len, gap: offset.wrapping_neg() & (alignment - 1) }));
        }
        Ok(None)
    }

    fn apply(&mut self, option: u8) -> Result<()> {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => match self.number(8)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                alignment => return fail(format!("alignment {alignment} is not a power of 2")),
            },
            _ => return fail(format!("invalid format option '{}'", option.escape_ascii())),
        }
        Ok(())
    }

    fn number(&mut self, default: usize) -> Result<usize> {
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        match String::from_utf8_lossy(digits).parse::<i32>() {
            _ if digits.is_empty() => Ok(default),
            Ok(number) => Ok(number as usize),
            Err(_) => fail("integral size overflow"),
        }
    }

    /// Turns little-endian bytes into this format's order, or back.
    fn reorder(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.reverse();
        }
    }
}

fn pack(lua: &Lua, (format, mut values): (LuaString, MultiValue)) -> Result<LuaString> {
    let format = format.as_bytes();
    let (mut format, mut packed) = (Format::new(&format), Text::default());
    while let Some(Field { kind, len, gap }) = format.next_field(packed.0.len())? {
        let mut bytes = [0; MAX_INTEGER_LEN];
        packed.push(&bytes[..gap])?;
        let mut value = || values.pop_front().unwrap_or(Value::Nil);
        match kind {
            Kind::Padding => packed.push(&[0])?,
            Kind::Chars | Kind::String => {
                let string = lua.unpack::<LuaString>(value())?.as_bytes();
                let Some(kept) = string.get(..if len == 0 { string.len() } else { len }) else {
                    return fail("string too short");
                };
                packed.push(kept)?;
                packed.push(&bytes[..usize::from(kind == Kind::String)])?;
            }
            Kind::Signed | Kind::Unsigned | Kind::Float => {
                let number: f64 = lua.unpack(value())?;
                let bits = match (kind, len) {
                    (Kind::Float, 4) => (number as f32).to_bits().into(),
                    (Kind::Float, _) => number.to_bits(),
                    _ => number as i128 as u64,
                };
                bytes[..8].copy_from_slice(&bits.to_le_bytes());
                format.reorder(&mut bytes[..len]);
                packed.push(&bytes[..len])?;
            }
        }
    }
    lua.create_string(packed.0)
}

/// Gives the values, and then the position after them.
fn unpack(lua: &Lua, (format, packed, position): (LuaString, LuaString, Option<usize>)) -> Result<MultiValue> {
    let (format, packed) = (format.as_bytes(), packed.as_bytes());
    let (mut format, mut values) = (Format::new(&format), MultiValue::new());
    let Some(mut at) = position.unwrap_or(1).checked_sub(1) else { return fail("offset must be 1 or greater") };
    while let Some(Field { kind, len, gap }) = format.next_field(at)? {
        let rest = packed.get(at.saturating_add(gap)..).unwrap_or_default();
        let len = match (kind, len) {
            (Kind::String, _) => memchr::memchr(0, rest).map_or_else(|| fail("unfinished string in data"), Ok)?,
            (Kind::Chars, 0) => match values.pop_back().as_ref().and_then(as_number) {
                Some(len) => len as usize,
                None => return fail("format 'c0' needs a previous size"),
            },
            _ => len,
        };
        let Some(bytes) = rest.get(..len) else { return fail("data string too short") };
        at += gap + len + usize::from(kind == Kind::String);
        match kind {
            Kind::Padding => {}
            _ if values.len() == MAX_RESULTS => return fail("too many results"),
            Kind::Chars | Kind::String => values.push_back(Value::String(lua.create_string(bytes)?)),
            _ => values.push_back(Value::Number(read_number(&format, kind, bytes))),
        }
    }
    values.push_back(Value::Number(at as f64 + 1.0));
    Ok(values)
}

fn read_number(format: &Format<'_>, kind: Kind, field: &[u8]) -> f64 {
    let mut bytes = [0; MAX_INTEGER_LEN];
    bytes[..field.len()].copy_from_slice(field);
    format.reorder(&mut bytes[..field.len()]);
    let bits = u64::from_le_bytes(std::array::from_fn(|index| bytes[index]));
    match (kind, field.len()) {
        (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
        (Kind::Float, _) => f64::from_bits(bits),
        (Kind::Signed, len @ 1..) => {
            let unused = 64 - 8 * len.min(8);
            ((bits << unused) as i64 >> unused) as f64
        }
        _ => bits as f64,
    }
}

fn size(_: &Lua, format: LuaString) -> Result<usize> {
    let format = format.as_bytes();
    let (mut format, mut size) = (Format::new(&format), 0);
    while let Some(Field { kind, len, gap }) = format.next_field(size)? {
        if len == 0 && matches!(kind, Kind::Chars | Kind::String) {
            return fail("options 'c0' and 's' have no fixed size");
        }
        size += gap + len;
    }
    Ok(size)
}
