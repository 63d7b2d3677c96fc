//! The format's numbers, and how its lengths and strings are written.

use crc_fast::CrcAlgorithm;

/// The last version that Redis and Valkey have in common.
pub const WRITTEN_VERSION: u16 = 11;
pub const NEWEST_REDIS_VERSION: u16 = 14;
pub const VALKEY_VERSION: u16 = 80;
pub const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;

pub const CHECKSUM: CrcAlgorithm = CrcAlgorithm::Crc64Redis;

/// After version 11, Redis and Valkey gave the same numbers different meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    pub fn of_version(version: u16) -> Option<Self> {
        match version {
            1..=NEWEST_REDIS_VERSION => Some(Self::Redis),
            VALKEY_VERSION => Some(Self::Valkey),
            _ => None,
        }
    }
}

/// First bytes of the records that are not keys.
pub mod opcode {
    pub const REDIS_KEY_METADATA: u8 = 243;
    pub const VALKEY_SLOT_IMPORT: u8 = 243;
    pub const SLOT_SIZES: u8 = 244;
    pub const FUNCTION_LIBRARY: u8 = 245;
    pub const MODULE_DATA: u8 = 247;
    pub const IDLE_TIME: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUXILIARY_FIELD: u8 = 250;
    pub const DATABASE_SIZES: u8 = 251;
    pub const DEADLINE_MILLISECONDS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT_DATABASE: u8 = 254;
    pub const END: u8 = 255;
}

/// First bytes of a length, or of a string that is not stored as it is.
pub mod prefix {
    pub const LENGTH_14: u8 = 0x40;
    pub const LENGTH_32: u8 = 0x80;
    pub const LENGTH_64: u8 = 0x81;
    pub const INTEGER_8: u8 = 0xC0;
    pub const INTEGER_16: u8 = 0xC1;
    pub const INTEGER_32: u8 = 0xC2;
    pub const LZF: u8 = 0xC3;
}

#[inline]
pub fn put_length(out: &mut Vec<u8>, length: u64) {
    if length < 1 << 6 {
        out.push(length as u8);
    } else if length < 1 << 14 {
        out.extend([prefix::LENGTH_14 | (length >> 8) as u8, length as u8]);
    } else if let Ok(length) = u32::try_from(length) {
        out.push(prefix::LENGTH_32);
        out.extend(length.to_be_bytes());
    } else {
        out.push(prefix::LENGTH_64);
        out.extend(length.to_be_bytes());
    }
}

#[inline]
pub fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    put_length(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}
