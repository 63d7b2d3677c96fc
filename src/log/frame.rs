//! How records lie in a segment. `docs/log-format.md` is the specification.
//!
//! ```text
//! status: u8 | length: u24 | checksum: u32 | body, padded with zeros to a multiple of 8 bytes
//! ```

use xxhash_rust::xxh3::xxh3_64;

/// A place in the log, in bytes from its beginning. Records start at multiples of 8.
pub type Offset = u64;

pub const HEADER_BYTES: usize = size_of::<u64>();

/// Any two differ in four bits, so that damage does not turn one into another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// Its writer is still at work, and its body may be incomplete.
    Tentative = 0x33,
    Committed = 0x55,
    /// Its writer lost a race, or it is only a marker.
    Cancelled = 0x0f,
    /// It has no body, and its length is the unused rest of the segment.
    End = 0x66,
}

/// Zero where no record has been claimed yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header(pub u64);

impl Header {
    pub const UNCLAIMED: Header = Header(0);

    #[inline]
    pub fn new(status: Status, len: usize, body_hash: u64, offset: Offset) -> Self {
        let checksum = (body_hash ^ offset ^ (len as u64) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        Header(status as u64 | (len as u64) << 8 | checksum << 32)
    }

    pub fn of_body(status: Status, body: &[u8], offset: Offset) -> Self {
        Header::new(status, body.len(), hash(body), offset)
    }

    pub fn end(unused: usize, offset: Offset) -> Self {
        Header::new(Status::End, unused, 0, offset)
    }

    #[inline]
    pub fn with_status(self, status: Status) -> Self {
        Header(self.0 & !0xff | status as u64)
    }

    #[inline]
    pub fn is(self, status: Status) -> bool {
        self.0 as u8 == status as u8
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0 as u32 as usize >> 8
    }

    /// The distance to the next record.
    #[inline]
    pub fn span(self) -> usize {
        span_of(self.len())
    }
}

#[inline]
pub fn hash(body: &[u8]) -> u64 {
    xxh3_64(body)
}

#[inline]
pub fn span_of(body_len: usize) -> usize {
    HEADER_BYTES + body_len.next_multiple_of(HEADER_BYTES)
}

pub struct Frame<'a> {
    pub status: Status,
    pub body: &'a [u8],
    pub span: usize,
}

impl<'a> Frame<'a> {
    /// The record at the start of `bytes`, which lie at `offset`, unless there is none or it is damaged.
    pub fn parse(bytes: &'a [u8], offset: Offset) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk()?;
        let header = Header(u64::from_le_bytes(*header));
        let statuses = [Status::Committed, Status::Cancelled, Status::Tentative, Status::End];
        let status = statuses.into_iter().find(|&status| header.is(status))?;
        let body = if status == Status::End { &[] } else { rest.get(..header.len())? };
        let is_sound = match status {
            Status::Tentative => true,
            Status::End => header == Header::end(header.len(), offset),
            _ => header == Header::of_body(status, body, offset),
        };
        is_sound.then_some(Frame { status, body, span: header.span() })
    }
}
