//! `cmsgpack`: Lua values in MessagePack.

use mlua::{Error, Lua, LuaString, MultiValue, Result, Table, Value};
use rmp::{Marker, decode, encode};

use super::native::{Library, MAX_RESULTS, array_shape, as_number, fail};
use crate::scripting::meter;

/// A table that lies deeper is packed as nil, which also ends a cycle.
const MAX_PACKED_DEPTH: usize = 16;
const MAX_UNPACKED_DEPTH: usize = 200;

pub(super) fn install(library: &Library<'_>) -> Result<()> {
    library.add("pack", |lua, values: MultiValue| {
        if values.is_empty() {
            return fail("MessagePack pack needs input.");
        }
        let mut packed = Vec::new();
        values.iter().try_for_each(|value| pack(value, 0, &mut packed))?;
        lua.create_string(packed)
    })?;
    library.add("unpack", |lua, packed: LuaString| unpack_many(lua, &mut &packed.as_bytes()[..], usize::MAX))?;
    library.add("unpack_one", |lua, (packed, offset)| unpack_part(lua, (packed, 1, offset)))?;
    library.add("unpack_limit", unpack_part)
}

fn pack(value: &Value, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    meter::spend(16)?;
    match (value, as_number(value)) {
        (_, Some(number)) if number.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&number) => {
            encode::write_sint(out, number as i64).map(drop).map_err(Error::external)?;
        }
        (_, Some(number)) if f64::from(number as f32) == number => {
            encode::write_f32(out, number as f32).map_err(Error::external)?;
        }
        (_, Some(number)) => encode::write_f64(out, number).map_err(Error::external)?,
        (Value::Boolean(value), _) => encode::write_bool(out, *value)?,
        (Value::String(string), _) => {
            let bytes = string.as_bytes();
            encode::write_str_len(out, bytes.len() as u32).map_err(Error::external)?;
            out.extend_from_slice(&bytes);
        }
        (Value::Table(table), _) if depth < MAX_PACKED_DEPTH => pack_table(table, depth + 1, out)?,
        _ => encode::write_nil(out)?,
    }
    Ok(meter::fit(out.len())?)
}

fn pack_table(table: &Table, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    if let Some(shape) = array_shape(table)?.filter(|shape| shape.items == shape.last_index) {
        encode::write_array_len(out, shape.items as u32).map_err(Error::external)?;
        return (1..=shape.items).try_for_each(|index| pack(&table.raw_get(index)?, depth, out));
    }
    let len = table.pairs::<Value, Value>().try_fold(0, |len, _| meter::spend(16).map(|()| len + 1))?;
    encode::write_map_len(out, len).map_err(Error::external)?;
    table.pairs().try_for_each(|pair| {
        let (key, value) = pair?;
        pack(&key, depth, out)?;
        pack(&value, depth, out)
    })
}

/// Gives the offset of the next value, or -1 if there is none, and then up to `most` values.
fn unpack_part(lua: &Lua, (packed, most, offset): (LuaString, usize, Option<usize>)) -> Result<(f64, MultiValue)> {
    let packed = packed.as_bytes();
    let Some(mut rest) = packed.get(offset.unwrap_or(0)..) else {
        return fail("Start offset is greater than input length.");
    };
    let values = unpack_many(lua, &mut rest, most)?;
    Ok((if rest.is_empty() { -1.0 } else { (packed.len() - rest.len()) as f64 }, values))
}

fn unpack_many(lua: &Lua, input: &mut &[u8], most: usize) -> Result<MultiValue> {
    let mut values = MultiValue::new();
    while !input.is_empty() && values.len() < most {
        if values.len() == MAX_RESULTS {
            return fail("too many return values at once; use unpack_one or unpack_limit instead.");
        }
        values.push_back(unpack(lua, input, 0)?);
    }
    Ok(values)
}

fn unpack(lua: &Lua, input: &mut &[u8], depth: usize) -> Result<Value> {
    use Marker::*;

    meter::spend(16)?;
    if depth > MAX_UNPACKED_DEPTH {
        return fail("Input is nested too deeply.");
    }
    Ok(match Marker::from_u8(*input.first().ok_or_else(|| cut_short(()))?) {
        Null => decode::read_nil(input).map(|()| Value::Nil).map_err(cut_short)?,
        True | False => Value::Boolean(decode::read_bool(input).map_err(cut_short)?),
        FixPos(_) | FixNeg(_) | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => {
            Value::Number(decode::read_int(input).map_err(cut_short)?)
        }
        F32 => Value::Number(decode::read_f32(input).map_err(cut_short)?.into()),
        F64 => Value::Number(decode::read_f64(input).map_err(cut_short)?),
        FixStr(_) | Str8 | Str16 | Str32 => {
            let len = decode::read_str_len(input).map_err(cut_short)? as usize;
            Value::String(lua.create_string(input.split_off(..len).ok_or_else(|| cut_short(()))?)?)
        }
        FixArray(_) | Array16 | Array32 => {
            let table = lua.create_table()?;
            for index in 1..=decode::read_array_len(input).map_err(cut_short)? {
                table.raw_set(index, unpack(lua, input, depth + 1)?)?;
            }
            Value::Table(table)
        }
        FixMap(_) | Map16 | Map32 => {
            let table = lua.create_table()?;
            for _ in 0..decode::read_map_len(input).map_err(cut_short)? {
                table.raw_set(unpack(lua, input, depth + 1)?, unpack(lua, input, depth + 1)?)?;
            }
            Value::Table(table)
        }
        _ => return fail("Bad data format in input."),
    })
}

/// The marker has been checked, so nothing else can be wrong.
fn cut_short<E>(_: E) -> Error {
    Error::runtime("Missing bytes in input.")
}
