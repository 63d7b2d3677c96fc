//! The records of a file, from its header to its checksum.

use std::io::Read;
use std::time::SystemTime;

use super::foreign::{self, Field};
use super::format::{Dialect, FIRST_VERSION_WITH_CHECKSUM, opcode};
use super::input::Input;
use super::set::{self, Encoding, Stored};
use super::skipped::Kind;
use super::{Error, Result};
use crate::Member;
use crate::clock::Millis;

/// Small enough to stay in the cache from the read to the checksum.
const READ_SIZE: usize = 128 << 10;

/// A server ends a dump that it streams with this many random hex digits. `redis-cli --rdb` cuts them
/// off a file that it has opened itself, but leaves them in its standard output.
const END_MARK_LEN: u64 = 40;

/// A sorted set of database 0.
pub struct SetRecord {
    pub offset: u64,
    pub key: Member,
    pub members: Stored,
    pub deadline: Option<SystemTime>,
}

/// Anything else that a user stored.
pub struct ForeignRecord {
    pub offset: u64,
    pub kind: Kind,
    pub database: u64,
    pub key: Member,
}

pub struct Records<R> {
    input: Input<R>,
    version: u16,
    dialect: Dialect,
    database: u64,
    pub stream_database: u64,
}

impl<R: Read> Records<R> {
    pub fn open(reader: R) -> Result<Self> {
        let mut input = Input::new(reader, READ_SIZE);
        let header: [u8; 9] = input.array()?;
        let (dialect, digits) = if let Some(digits) = header.strip_prefix(b"REDIS") {
            (Dialect::Redis, digits)
        } else if let Some(digits) = header.strip_prefix(b"VALKEY") {
            (Dialect::Valkey, digits)
        } else {
            return Err(Error::NotRdb);
        };
        let version = str::from_utf8(digits).ok().and_then(|text| text.parse().ok());
        let version = version.ok_or(Error::NotRdb)?;
        if Dialect::of_version(version) != Some(dialect) {
            let offset = (header.len() - digits.len()) as u64;
            return Err(Error::Version { offset, version });
        }
        Ok(Self { input, version, dialect, database: 0, stream_database: 0 })
    }

    /// Reads on to the next sorted set of database 0, showing `on_foreign` all
    /// that it passes. Returns `None` at the end, once the checksum has matched.
    pub fn next_set(&mut self, on_foreign: &mut impl FnMut(ForeignRecord) -> Result<()>) -> Result<Option<SetRecord>> {
        // These come in records of their own, ahead of the key that they belong to.
        let mut deadline = None;
        let mut has_metadata = false;
        loop {
            let input = &mut self.input;
            let offset = input.offset();
            let mut report =
                |kind, database, key: &[u8]| on_foreign(ForeignRecord { offset, kind, database, key: key.into() });
            match input.byte()? {
                opcode::END => return self.finish().map(|()| None),
                opcode::SELECT_DATABASE => self.database = input.length()?,
                opcode::DEADLINE_MILLISECONDS => {
                    deadline = Some(time(i64::from_le_bytes(input.array()?)));
                }
                opcode::DEADLINE_SECONDS => {
                    let seconds = i64::from(i32::from_le_bytes(input.array()?));
                    deadline = Some(time(seconds * 1000));
                }
                opcode::AUXILIARY_FIELD if input.string()? == b"repl-stream-db" => {
                    self.stream_database = String::from_utf8_lossy(input.string()?).parse().unwrap_or(0);
                }
                // The guard above has read the name.
                opcode::AUXILIARY_FIELD => input.skip_string()?,
                opcode::DATABASE_SIZES => foreign::skip(input, Field::All(&[Field::Number; 2]))?,
                opcode::SLOT_SIZES => foreign::skip(input, Field::All(&[Field::Number; 3]))?,
                opcode::IDLE_TIME => foreign::skip(input, Field::Number)?,
                opcode::FREQUENCY => input.skip(1)?,
                opcode::FUNCTION_LIBRARY => {
                    // The first line of the source names the library.
                    let mut lines = input.string()?.split(|&byte| byte == b'\n');
                    report(Kind::Function, 0, lines.next().unwrap_or_default())?;
                }
                opcode::MODULE_DATA => {
                    report(Kind::ModuleData, 0, &foreign::module_name(input.length()?))?;
                    foreign::skip(input, Field::ModuleValues)?;
                }
                opcode::VALKEY_SLOT_IMPORT if self.dialect == Dialect::Valkey => {
                    report(Kind::SlotImport, 0, input.string()?)?;
                    foreign::skip(input, foreign::SLOT_RANGES)?;
                }
                opcode::REDIS_KEY_METADATA => {
                    foreign::skip(input, foreign::KEY_METADATA)?;
                    has_metadata = true;
                }
                value_type => {
                    let deadline = deadline.take();
                    let has_metadata = std::mem::take(&mut has_metadata);
                    let Some(encoding) = Encoding::of_type(value_type) else {
                        let (kind, layout) = foreign::describe(value_type, self.dialect)
                            .ok_or(Error::UnsupportedType { offset, record_type: value_type })?;
                        report(kind, self.database, input.string()?)?;
                        foreign::skip(input, layout)?;
                        continue;
                    };
                    let key = Member::from(input.string()?);
                    let members = set::read_stored(input, encoding)?;
                    if self.database != 0 {
                        report(Kind::SortedSet, self.database, &key)?;
                        continue;
                    }
                    if has_metadata {
                        report(Kind::ModuleData, 0, &key)?;
                    }
                    return Ok(Some(SetRecord { offset, key, members, deadline }));
                }
            }
        }
    }

    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    fn finish(&mut self) -> Result<()> {
        if self.version >= FIRST_VERSION_WITH_CHECKSUM {
            let offset = self.input.offset();
            let computed = self.input.checksum();
            let stored = u64::from_le_bytes(self.input.array()?);
            // Redis stores 0 under `rdbchecksum no`.
            if stored != computed && stored != 0 {
                return Err(Error::Checksum { offset });
            }
        }
        if self.input.peek(END_MARK_LEN)?.is_some_and(|mark| mark.iter().all(u8::is_ascii_hexdigit)) {
            self.input.skip(END_MARK_LEN)?;
        }
        self.input.expect_end()
    }
}

fn time(unix_milliseconds: i64) -> SystemTime {
    Millis(unix_milliseconds.max(0) as u64).into()
}
