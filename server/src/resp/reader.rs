//! Splits a connection's bytes into requests.
//!
//! The reader keeps its place between reads, so a request costs the same however it is cut up. It
//! allocates only for bytes that have arrived, never for a length that a header announces.

use super::args::{Requests, Span};
use super::error::ProtocolError;
use super::{inline, number};
use crate::limits::{KEPT_BUFFER_LEN, Limits};

/// The least room offered to a read.
const READ_LEN: usize = 16 << 10;
/// No `i64` and its line end take more.
const MAX_LENGTH_LINE: usize = 22;

/// A connection's input buffer and its parser.
#[derive(Debug, Default)]
pub struct RequestReader {
    /// The current batch. Its spans are followed by those of the unfinished request.
    batch: Requests,
    /// Where the unfinished request starts.
    request_start: usize,
    /// Where parsing goes on.
    position: usize,
    /// Arguments that the unfinished request still lacks.
    missing: usize,
    /// Comes after the current batch.
    error: Option<ProtocolError>,
}

impl RequestReader {
    /// The buffer, with room to spare. The caller may only append to it.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.batch.bytes.reserve(READ_LEN);
        &mut self.batch.bytes
    }

    /// Whether the next call of [`buffer`](Self::buffer) would have much to copy.
    pub fn is_slow_to_grow(&self) -> bool {
        let bytes = &self.batch.bytes;
        bytes.len() > KEPT_BUFFER_LEN && bytes.capacity() - bytes.len() < READ_LEN
    }

    /// Bytes received that belong to no batch yet.
    pub fn unparsed_len(&self) -> usize {
        self.batch.bytes.len() - self.request_start
    }

    #[inline]
    pub fn batch(&self) -> &Requests {
        &self.batch
    }

    /// Replaces the batch with up to `most` further requests. It is empty if more input is needed.
    ///
    /// # Errors
    /// If the input is malformed or over `limits`, once the requests before that point are out.
    pub fn next_batch(&mut self, most: usize, limits: &Limits) -> Result<(), ProtocolError> {
        self.forget_batch();
        while self.error.is_none() && self.batch.len() < most {
            match self.parse_request(limits) {
                Ok(true) => self.finish_request(),
                Ok(false) => break,
                Err(error) => self.error = Some(error),
            }
        }
        match self.error {
            Some(error) if self.batch.is_empty() => Err(error),
            _ => Ok(()),
        }
    }

    /// The buffer, if it holds nothing. It may be exchanged for another empty one.
    pub fn empty_buffer(&mut self) -> Option<&mut Requests> {
        self.batch.bytes.is_empty().then_some(&mut self.batch)
    }

    fn forget_batch(&mut self) {
        let Requests { bytes, spans, ends } = &mut self.batch;
        spans.drain(..ends.last().copied().unwrap_or(0));
        ends.clear();
        // Moving the rest only when it is the smaller part keeps the total cost linear.
        let used = self.request_start;
        if used > 0 && used >= bytes.len() - used {
            bytes.drain(..used);
            for span in spans {
                *span = Span::new(span.start as usize - used..span.end as usize - used);
            }
            self.position -= used;
            self.request_start = 0;
        }
    }

    fn finish_request(&mut self) {
        let Requests { spans, ends, .. } = &mut self.batch;
        // Blank lines and empty arrays ask for nothing.
        if spans.len() > ends.last().copied().unwrap_or(0) {
            ends.push(spans.len());
        }
        self.request_start = self.position;
    }

    /// Parses on, and tells whether that completed a request.
    fn parse_request(&mut self, limits: &Limits) -> Result<bool, ProtocolError> {
        if self.missing == 0 {
            match self.batch.bytes.get(self.request_start) {
                None => return Ok(false),
                Some(b'*') => {}
                Some(_) => return self.parse_inline(limits),
            }
            let line = &self.batch.bytes[self.position + 1..];
            let Some((count, used)) = length(line, ProtocolError::ArgumentCount)? else {
                return Ok(false);
            };
            let count = usize::try_from(count).unwrap_or(0);
            if count > Limits::TRUSTED.arguments {
                return Err(ProtocolError::ArgumentCount);
            } else if count > limits.arguments {
                return Err(ProtocolError::ArgumentCountBeforeAuth);
            }
            self.missing = count;
            self.position += 1 + used;
        }
        while self.missing > 0 {
            if !self.parse_bulk(limits)? {
                return Ok(false);
            }
            self.missing -= 1;
        }
        Ok(true)
    }

    #[inline]
    fn parse_bulk(&mut self, limits: &Limits) -> Result<bool, ProtocolError> {
        let line = match &self.batch.bytes[self.position..] {
            [] => return Ok(false),
            [b'$', line @ ..] => line,
            [other, ..] => return Err(ProtocolError::ExpectedBulk(*other)),
        };
        let Some((len, used)) = length(line, ProtocolError::BulkLength)? else {
            return Ok(false);
        };
        let len = usize::try_from(len).unwrap_or(usize::MAX);
        if len > Limits::TRUSTED.bulk_len {
            return Err(ProtocolError::BulkLength);
        } else if len > limits.bulk_len {
            return Err(ProtocolError::BulkLengthBeforeAuth);
        }
        let start = self.position + 1 + used;
        let end = start + len;
        if end - self.request_start > limits.request_len {
            return Err(ProtocolError::RequestTooLong);
        }
        match self.batch.bytes.get(end..end + 2) {
            None => return Ok(false),
            Some(b"\r\n") => {}
            Some(_) => return Err(ProtocolError::ExpectedLineEnd),
        }
        self.batch.spans.push(Span::new(start..end));
        self.position = end + 2;
        Ok(true)
    }

    fn parse_inline(&mut self, limits: &Limits) -> Result<bool, ProtocolError> {
        let Requests { bytes, spans, .. } = &mut self.batch;
        let start = self.request_start;
        let newline = memchr::memchr(b'\n', &bytes[self.position..]);
        let end = newline.map_or(bytes.len(), |offset| self.position + offset);
        if end - start > limits.inline_len {
            return Err(ProtocolError::InlineTooLong);
        }
        self.position = end;
        if newline.is_none() {
            return Ok(false);
        }
        self.position += 1;
        inline::split(&mut bytes[start..end], |word| {
            spans.push(Span::new(start + word.start..start + word.end));
        })?;
        Ok(true)
    }
}

/// The number on the first line of `bytes` and that line's length, or `None` if it is unfinished.
#[inline]
fn length(bytes: &[u8], invalid: ProtocolError) -> Result<Option<(i64, usize)>, ProtocolError> {
    let digit = |byte: u8| i64::from(byte - b'0');
    match *bytes {
        [ones @ b'0'..=b'9', b'\r', b'\n', ..] => Ok(Some((digit(ones), 3))),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => Ok(Some((digit(tens) * 10 + digit(ones), 4))),
        _ => match bytes.iter().take(MAX_LENGTH_LINE).position(|&byte| byte == b'\n') {
            Some(end) => {
                let value = bytes[..end].strip_suffix(b"\r").and_then(number::parse_integer);
                Ok(Some((value.ok_or(invalid)?, end + 1)))
            }
            None if bytes.len() < MAX_LENGTH_LINE => Ok(None),
            None => Err(invalid),
        },
    }
}
