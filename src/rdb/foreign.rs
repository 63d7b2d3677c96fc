//! Passing over the values that are not sorted sets.
//!
//! A value does not state its size, so each type is described here by the
//! fields that it is made of.

use std::io::Read;

use super::format::Dialect;
use super::input::Input;
use super::skipped::Kind;
use super::{Error, Result};

#[derive(Clone, Copy)]
pub enum Field {
    /// A number, stored as a length is.
    Number,
    Text,
    Bytes(u64),
    /// A count, and then these fields that many times.
    Each(&'static [Field]),
    /// As `Each`, with one field between the count and the rest.
    EachAfter(&'static Field, &'static [Field]),
    /// These fields, once.
    All(&'static [Field]),
    /// Tagged values up to an end tag.
    ModuleValues,
    /// A tag, and a value of the type that it names.
    ArrayElement,
    /// A flag, and a number if the flag is set.
    OptionalNumber,
}

use Field::{All, ArrayElement, Bytes, Each, EachAfter, ModuleValues, Number, OptionalNumber, Text};

const TIME: Field = Bytes(8);
const RAW_ID: Field = Bytes(16);
const ID: Field = All(&[Number, Number]);

/// The listpacks with their first IDs, the length and the last ID.
const STREAM_1: Field = All(&[Each(&[Text, Text]), Number, ID]);
/// Adds the first ID, the highest deleted ID and the count of entries ever added.
const STREAM_2: Field = All(&[STREAM_1, ID, ID, Number]);
/// Delivered entries, each with the time and the count of its deliveries.
const PENDING: Field = Each(&[RAW_ID, TIME, Number]);
const IDS: Field = Each(&[RAW_ID]);
const GROUP_1: Field = All(&[Text, ID, PENDING, Each(&[Text, TIME, IDS])]);
/// Adds the count of entries read.
const GROUP_2: Field = All(&[Text, ID, Number, PENDING, Each(&[Text, TIME, IDS])]);
/// Adds the time at which each consumer was last active.
const GROUP_3: Field = All(&[Text, ID, Number, PENDING, Each(&[Text, TIME, TIME, IDS])]);
/// Two settings, each idempotent producer with its entries, and two counters.
const PRODUCERS: Field = All(&[Number, Number, Each(&[Text, Each(&[Text, ID])]), Number, Number]);
/// Each field with its deadline, its name and its value.
const EXPIRING_FIELDS: Field = Each(&[Number, Text, Text]);

pub const KEY_METADATA: Field = Each(&[Bytes(4), ModuleValues]);
pub const SLOT_RANGES: Field = Each(&[Number, Number]);

/// What a value of this type is and how it is laid out, if the type is known.
pub fn describe(value_type: u8, dialect: Dialect) -> Option<(Kind, Field)> {
    Some(match (value_type, dialect) {
        (0, _) => (Kind::String, Text),
        (1 | 14, _) => (Kind::List, Each(&[Text])),
        (10, _) => (Kind::List, Text),
        (18, _) => (Kind::List, Each(&[Number, Text])),
        (2, _) => (Kind::Set, Each(&[Text])),
        (11 | 20, _) => (Kind::Set, Text),
        (4, _) => (Kind::Hash, Each(&[Text, Text])),
        (9 | 13 | 16, _) | (23, Dialect::Redis) => (Kind::Hash, Text),
        (22, Dialect::Valkey) => (Kind::Hash, Each(&[Text, Text, TIME])),
        (22, Dialect::Redis) => (Kind::Hash, EXPIRING_FIELDS),
        (24, Dialect::Redis) => (Kind::Hash, All(&[TIME, EXPIRING_FIELDS])),
        (25, Dialect::Redis) => (Kind::Hash, All(&[TIME, Text])),
        (7, _) => (Kind::Module, All(&[Number, ModuleValues])),
        (15, _) => (Kind::Stream, All(&[STREAM_1, Each(&[GROUP_1])])),
        (19, _) => (Kind::Stream, All(&[STREAM_2, Each(&[GROUP_2])])),
        (21, _) => (Kind::Stream, All(&[STREAM_2, Each(&[GROUP_3])])),
        (26, Dialect::Redis) => (Kind::Stream, All(&[STREAM_2, Each(&[GROUP_3]), PRODUCERS])),
        // Adds each group's released entries.
        (27, Dialect::Redis) => (Kind::Stream, All(&[STREAM_2, Each(&[GROUP_3, IDS]), PRODUCERS])),
        (28, Dialect::Redis) => (Kind::Array, EachAfter(&OptionalNumber, &[Number, ArrayElement])),
        _ => return None,
    })
}

/// Every field takes at least a byte, so a false count ends with the data.
pub fn skip<R: Read>(input: &mut Input<R>, field: Field) -> Result<()> {
    let offset = input.offset();
    match field {
        Number => input.length().map(drop),
        Text => input.skip_string(),
        Bytes(len) => input.skip(len),
        All(fields) => fields.iter().try_for_each(|&field| skip(input, field)),
        Each(fields) => skip(input, EachAfter(&All(&[]), fields)),
        EachAfter(between, fields) => {
            let count = input.length()?;
            skip(input, *between)?;
            (0..count).try_for_each(|_| skip(input, All(fields)))
        }
        OptionalNumber => match input.length()? {
            0 => Ok(()),
            _ => skip(input, Number),
        },
        ArrayElement => match input.length()? {
            0 | 3 => skip(input, Text),
            1 | 2 => skip(input, Bytes(8)),
            _ => Err(Error::damaged(offset, "unknown type of array element")),
        },
        ModuleValues => loop {
            let value = match input.length()? {
                0 => return Ok(()),
                1 | 2 => Number,
                3 => Bytes(4),
                4 => Bytes(8),
                5 => Text,
                _ => return Err(Error::damaged(offset, "unknown type of module value")),
            };
            skip(input, value)?;
        },
    }
}

/// A module's ID is nine characters of six bits, then ten bits of version.
pub fn module_name(id: u64) -> Vec<u8> {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    (1..=9).map(|place| ALPHABET[(id >> (64 - 6 * place)) as usize % 64]).collect()
}
