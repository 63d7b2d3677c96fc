//! `cjson.encode`, with the settings that Redis starts with. Strings are bytes, and need not be UTF-8.

use mlua::{Lua, LuaString, Result, Table, Value};

use super::native::{ArrayShape, Text, array_shape, as_number, fail};

pub(super) const MAX_DEPTH: usize = 1000;
/// A longer array may be at most half holes.
const MAX_SPARSE_LEN: usize = 10;

pub(super) fn encode(lua: &Lua, value: Value) -> Result<LuaString> {
    let mut encoder = Encoder { lua, text: Text::default() };
    encoder.value(&value, 1)?;
    lua.create_string(encoder.text.0)
}

struct Encoder<'a> {
    lua: &'a Lua,
    text: Text,
}

impl Encoder<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        match value {
            Value::Table(table) => self.table(table, depth),
            Value::String(string) => self.string(&string.as_bytes()),
            Value::Integer(_) | Value::Number(_) => self.number(value),
            Value::Boolean(true) => self.text.push(b"true"),
            Value::Boolean(false) => self.text.push(b"false"),
            _ if value.is_nil() || value.is_null() => self.text.push(b"null"),
            _ => refuse(value.type_name(), "type not supported"),
        }
    }

    fn number(&mut self, number: &Value) -> Result<()> {
        // Lua prints 14 digits, just as cjson does.
        match self.lua.coerce_string(number.clone())? {
            Some(digits) if as_number(number).is_some_and(f64::is_finite) => self.text.push(&digits.as_bytes()),
            _ => refuse("number", "must not be NaN or Inf"),
        }
    }

    fn string(&mut self, string: &[u8]) -> Result<()> {
        self.text.push(b"\"")?;
        for &byte in string {
            match byte {
                b'"' | b'\\' | b'/' => self.text.push(&[b'\\', byte]),
                8..=10 | 12 | 13 => self.text.push(&[b'\\', b"btn fr"[usize::from(byte - 8)]]),
                _ if byte.is_ascii_control() => self.text.push(format!("\\u{byte:04x}").as_bytes()),
                _ => self.text.push(&[byte]),
            }?;
        }
        self.text.push(b"\"")
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return fail(format!("Cannot serialise, excessive nesting ({depth})"));
        }
        match array_shape(table)? {
            None | Some(ArrayShape { items: 0, .. }) => self.object(table, depth),
            Some(ArrayShape { items, last_index }) if last_index > MAX_SPARSE_LEN.max(items * 2) => {
                refuse("table", "excessively sparse array")
            }
            Some(ArrayShape { last_index, .. }) => {
                for index in 1..=last_index {
                    self.text.push(if index == 1 { b"[" } else { b"," })?;
                    self.value(&table.raw_get(index)?, depth + 1)?;
                }
                self.text.push(b"]")
            }
        }
    }

    fn object(&mut self, table: &Table, depth: usize) -> Result<()> {
        self.text.push(b"{")?;
        for (index, pair) in table.pairs::<Value, Value>().enumerate() {
            let (key, value) = pair?;
            self.text.push(if index == 0 { b"" } else { b"," })?;
            self.key(key)?;
            self.value(&value, depth + 1)?;
        }
        self.text.push(b"}")
    }

    fn key(&mut self, key: Value) -> Result<()> {
        let kind = key.type_name();
        let Some(name) = self.lua.coerce_string(key)? else {
            return refuse(kind, "table key must be a number or string");
        };
        self.string(&name.as_bytes())?;
        self.text.push(b":")
    }
}

fn refuse(kind: &str, reason: &str) -> Result<()> {
    fail(format!("Cannot serialise {kind}: {reason}"))
}
