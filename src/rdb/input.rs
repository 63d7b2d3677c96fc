//! A buffered reader of lengths and strings that knows its offset and checksum.
//!
//! The buffer grows only as bytes really arrive, so a false length ends in
//! [`Error::Truncated`] and not in a large allocation.

use std::io::Read;

use crc_fast::Digest;

use super::format::{CHECKSUM, prefix};
use super::{Error, Result};

/// LZF's longest back-reference turns 3 bytes into 264.
const MAX_LZF_RATIO: u64 = 88;
/// Redis lets neither a string nor a listpack grow past this.
const MAX_EXPANDED_LEN: u64 = 1 << 30;

pub struct Input<R> {
    reader: R,
    read_size: u64,
    buffer: Vec<u8>,
    /// How much of `buffer` has been parsed.
    consumed: usize,
    /// The length and the checksum of all that came before `buffer`.
    dropped: u64,
    digest: Digest,
    /// The last string that was stored compressed or as a number.
    expanded: Vec<u8>,
}

impl<R: Read> Input<R> {
    pub fn new(reader: R, read_size: usize) -> Self {
        Self {
            reader,
            read_size: read_size as u64,
            buffer: Vec::with_capacity(read_size),
            consumed: 0,
            dropped: 0,
            digest: Digest::new(CHECKSUM),
            expanded: Vec::new(),
        }
    }

    #[inline]
    pub fn offset(&self) -> u64 {
        self.dropped + self.consumed as u64
    }

    /// The checksum of everything before the offset.
    pub fn checksum(&mut self) -> u64 {
        self.drop_consumed();
        self.digest.finalize()
    }

    pub fn expect_end(&mut self) -> Result<()> {
        if self.peek(1)?.is_some() {
            return Err(Error::damaged(self.offset(), "more data follows the end"));
        }
        Ok(())
    }

    /// The next `len` bytes, which stay unread, or `None` if the data ends sooner.
    pub fn peek(&mut self, len: u64) -> Result<Option<&[u8]>> {
        while self.available() < len && self.read_more()? {}
        Ok((self.available() >= len).then(|| &self.buffer[self.consumed..][..len as usize]))
    }

    #[inline]
    pub fn take(&mut self, len: u64) -> Result<&[u8]> {
        let start = self.advance(len)?;
        Ok(&self.buffer[start..self.consumed])
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N as u64)?);
        Ok(array)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    pub fn skip(&mut self, mut len: u64) -> Result<()> {
        while len > 0 {
            let step = len.min(self.read_size);
            self.advance(step)?;
            len -= step;
        }
        Ok(())
    }

    pub fn length(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.length_after(first)
    }

    #[inline]
    pub fn string(&mut self) -> Result<&[u8]> {
        match self.byte()? {
            first @ ..prefix::INTEGER_8 => {
                let len = self.length_after(first)?;
                self.take(len)
            }
            first => self.encoded_string(first),
        }
    }

    /// Passes a string without holding or expanding it.
    pub fn skip_string(&mut self) -> Result<()> {
        let len = match self.byte()? {
            prefix::INTEGER_8 => 1,
            prefix::INTEGER_16 => 2,
            prefix::INTEGER_32 => 4,
            prefix::LZF => self.lzf_lengths()?.0,
            first => self.length_after(first)?,
        };
        self.skip(len)
    }

    #[inline]
    fn length_after(&mut self, first: u8) -> Result<u64> {
        Ok(match first {
            ..prefix::LENGTH_14 => first.into(),
            prefix::LENGTH_14..prefix::LENGTH_32 => {
                u16::from_be_bytes([first & !prefix::LENGTH_14, self.byte()?]).into()
            }
            prefix::LENGTH_32 => u32::from_be_bytes(self.array()?).into(),
            prefix::LENGTH_64 => u64::from_be_bytes(self.array()?),
            _ => return Err(Error::damaged(self.offset() - 1, "invalid length")),
        })
    }

    fn encoded_string(&mut self, first: u8) -> Result<&[u8]> {
        let offset = self.offset() - 1;
        let number: i32 = match first {
            prefix::INTEGER_8 => i8::from_le_bytes(self.array()?).into(),
            prefix::INTEGER_16 => i16::from_le_bytes(self.array()?).into(),
            prefix::INTEGER_32 => i32::from_le_bytes(self.array()?),
            prefix::LZF => return self.compressed_string(offset),
            _ => return Err(Error::damaged(offset, "unknown string encoding")),
        };
        self.expanded.clear();
        self.expanded.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        Ok(&self.expanded)
    }

    /// The stored and the expanded length of a compressed string.
    fn lzf_lengths(&mut self) -> Result<(u64, u64)> {
        Ok((self.length()?, self.length()?))
    }

    fn compressed_string(&mut self, offset: u64) -> Result<&[u8]> {
        let invalid = || Error::damaged(offset, "invalid compressed string");
        let (stored_len, len) = self.lzf_lengths()?;
        let start = self.advance(stored_len)?;
        if len > (stored_len * MAX_LZF_RATIO).min(MAX_EXPANDED_LEN) {
            return Err(invalid());
        }
        self.expanded.resize(len as usize, 0);
        match lzf_rust::decompress(&self.buffer[start..self.consumed], &mut self.expanded) {
            Ok(written) if written == self.expanded.len() => Ok(&self.expanded),
            _ => Err(invalid()),
        }
    }

    #[inline]
    fn available(&self) -> u64 {
        (self.buffer.len() - self.consumed) as u64
    }

    /// Consumes `len` bytes and returns where they start in the buffer.
    #[inline]
    fn advance(&mut self, len: u64) -> Result<usize> {
        if self.available() < len {
            self.fill(len)?;
        }
        let start = self.consumed;
        self.consumed += len as usize;
        Ok(start)
    }

    #[cold]
    fn fill(&mut self, len: u64) -> Result<()> {
        match self.peek(len)? {
            Some(_) => Ok(()),
            None => Err(Error::Truncated { offset: self.offset() + self.available() }),
        }
    }

    /// Returns false at the end of the data.
    fn read_more(&mut self) -> Result<bool> {
        self.drop_consumed();
        let mut next = self.reader.by_ref().take(self.read_size);
        Ok(next.read_to_end(&mut self.buffer)? > 0)
    }

    fn drop_consumed(&mut self) {
        self.digest.update(&self.buffer[..self.consumed]);
        self.buffer.drain(..self.consumed);
        self.dropped += self.consumed as u64;
        self.consumed = 0;
    }
}
