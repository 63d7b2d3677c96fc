//! The control file, which says which save the log continues and how far the log is known to be on disk.

use std::io::{self, ErrorKind};

use super::frame::{HEADER_BYTES, Offset, hash};

const MAGIC: u64 = u64::from_le_bytes(*b"zstorlog");
const VERSION: u64 = 1;
const WORDS: usize = 11;

/// A moment between two records at which no write was under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cut {
    pub offset: Offset,
    /// The generation that records have from there on, until a flush.
    pub generation: u64,
}

/// A `dump.rdb`, and where the log goes on from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Save {
    /// Of the whole file. [`Save::NO_FILE`] for a log that began with no save.
    pub hash: u64,
    pub cut: Cut,
}

impl Save {
    pub const NO_FILE: u64 = 0;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control {
    pub save: Save,
    /// The same as `save`, except while a new file is being renamed into place.
    pub next_save: Save,
    pub synced: Offset,
    /// Tells one start of the system from another. Zero where that cannot be told.
    pub boot: u64,
}

impl Control {
    /// It is smaller than a sector, so a power cut leaves the old bytes or the new.
    pub fn to_bytes(self) -> Vec<u8> {
        let saves = [self.save, self.next_save].map(|save| [save.hash, save.cut.offset, save.cut.generation]);
        let words = [&[MAGIC, VERSION], saves.as_flattened(), &[self.synced, self.boot]].concat();
        let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.extend(hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        let words: Vec<u64> = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
        let save = |words: &[u64]| Save { hash: words[0], cut: Cut { offset: words[1], generation: words[2] } };
        // Far from overflowing, and where a record can start.
        let is_offset = |word: &u64| (1..1 << 62).contains(word) && word.is_multiple_of(HEADER_BYTES as u64);
        match words[..] {
            [MAGIC, version, ..] if version != VERSION => Err(io::Error::new(
                ErrorKind::Unsupported,
                format!("the log has format {version}, and this version of zstore reads only format {VERSION}"),
            )),
            [MAGIC, _, .., synced, boot, checksum]
                if words.len() == WORDS
                    && checksum == hash(&bytes[..8 * (WORDS - 1)])
                    && [words[3], words[6], synced].iter().all(is_offset) =>
            {
                Ok(Control { save: save(&words[2..]), next_save: save(&words[5..]), synced, boot })
            }
            _ => Err(io::Error::new(ErrorKind::InvalidData, "the log's control file is damaged")),
        }
    }
}
