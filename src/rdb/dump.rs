//! The payloads of `DUMP` and `RESTORE`: a type, a value, a version and a checksum.

use std::time::SystemTime;

use foldhash::{HashSet, HashSetExt};

use super::format::{CHECKSUM, Dialect, WRITTEN_VERSION, opcode, put_length};
use super::input::Input;
use super::set::{self, Encoding};
use super::{Error, Kind, Result, foreign};
use crate::{Members, Mode, Snapshot, Store};

const MAX_READ_SIZE: usize = 64 << 10;

/// Encodes a set as Redis's `DUMP` does, for `RESTORE` in Redis or Valkey or for
/// [`restore`]. Returns `None` for the snapshot of a missing key. The payload does
/// not hold the deadline.
///
/// ```
/// use zstore::{Store, rdb};
///
/// let store = Store::new();
/// store.zadd("board", "John", 12.0)?;
/// let payload = rdb::dump(&store.snapshot("board")).expect("the key exists");
///
/// rdb::restore(&store, "copy", &payload, None)?;
/// assert_eq!(store.zscore("copy", "John"), Some(12.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn dump(snapshot: &Snapshot) -> Option<Vec<u8>> {
    if snapshot.zcard() == 0 {
        return None;
    }
    let mut payload = vec![set::WRITTEN_TYPE];
    put_length(&mut payload, snapshot.zcard() as u64);
    for (member, score) in snapshot.iter().rev() {
        set::put_member(&mut payload, member, score);
    }
    payload.extend(WRITTEN_VERSION.to_le_bytes());
    payload.extend(crc_fast::checksum(CHECKSUM, &payload).to_le_bytes());
    Some(payload)
}

/// Replaces `key` with the set in a `DUMP` payload, and returns its size.
///
/// # Errors
///
/// As [`decode_dump`], and [`Error::Store`]. The key is then unchanged.
pub fn restore<M: Mode>(
    store: &Store<M>,
    key: impl AsRef<[u8]>,
    payload: &[u8],
    deadline: Option<SystemTime>,
) -> Result<usize> {
    store.zload(key, &decode_dump(payload)?, deadline).map_err(|source| Error::Store { offset: 0, source })
}

/// Decodes a `DUMP` payload of this library, Redis or Valkey, ready for
/// [`Store::zload`].
///
/// # Errors
///
/// Fails if the payload is damaged, of a newer version, or not a sorted set.
pub fn decode_dump(payload: &[u8]) -> Result<Members> {
    let (body, dialect) = check_footer(payload)?;
    let mut input = Input::new(body, payload.len().min(MAX_READ_SIZE));
    let value_type = input.byte()?;
    let encoding = Encoding::of_type(value_type).ok_or_else(|| not_a_set(value_type, dialect))?;
    let members = set::read(&mut input, encoding)?;
    input.expect_end()?;

    if members.is_empty() {
        return Err(Error::damaged(0, "a sorted set is empty"));
    }
    let mut seen = HashSet::with_capacity(members.len());
    if !members.iter().all(|(member, _)| seen.insert(member)) {
        return Err(Error::damaged(0, set::REPEATED_MEMBER));
    }
    Ok(members)
}

/// Returns what comes before the footer, and whose numbers it uses.
fn check_footer(payload: &[u8]) -> Result<(&[u8], Dialect)> {
    let too_short = || Error::Checksum { offset: 0 };
    let (checked, checksum) = payload.split_last_chunk().ok_or_else(too_short)?;
    let (body, version) = checked.split_last_chunk().ok_or_else(too_short)?;
    if u64::from_le_bytes(*checksum) != crc_fast::checksum(CHECKSUM, checked) {
        let offset = checked.len() as u64;
        return Err(Error::Checksum { offset });
    }
    let (offset, version) = (body.len() as u64, u16::from_le_bytes(*version));
    let dialect = Dialect::of_version(version).ok_or(Error::Version { offset, version })?;
    Ok((body, dialect))
}

fn not_a_set(value_type: u8, dialect: Dialect) -> Error {
    let kind = match foreign::describe(value_type, dialect) {
        Some((kind, _)) => kind,
        None if value_type == opcode::REDIS_KEY_METADATA => Kind::ModuleData,
        None => return Error::UnsupportedType { offset: 0, record_type: value_type },
    };
    Error::Foreign { offset: 0, kind, database: 0, key: Vec::new() }
}
