//! Encodes replies into a connection's output buffer.

use std::mem;

use super::number::ScoreBuffer;
use crate::limits::Limits;

/// The version of the protocol that a client has chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// Replies on their way out. Each method appends one value, or the header of a collection.
#[derive(Debug, Default)]
pub struct Reply {
    pub protocol: Protocol,
    bytes: Vec<u8>,
    sent: usize,
}

impl Reply {
    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }

    /// Notes that the first `len` unsent bytes have gone out.
    pub fn consume(&mut self, len: usize) {
        self.sent += len;
        // Moving the rest only when it is the smaller part keeps the total cost linear.
        if self.unsent().len() <= self.sent.min(Limits::TRUSTED.backlog) {
            self.bytes.drain(..mem::take(&mut self.sent));
        }
    }

    /// The buffer, if it holds nothing. It may be exchanged for another empty one.
    pub fn empty_buffer(&mut self) -> Option<&mut Vec<u8>> {
        self.bytes.is_empty().then_some(&mut self.bytes)
    }

    /// A place that [`rewind`](Self::rewind) can go back to, until something is sent.
    pub fn mark(&self) -> usize {
        self.bytes.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        self.bytes.truncate(mark);
    }

    /// What has been written since `mark`.
    pub fn since(&self, mark: usize) -> &[u8] {
        &self.bytes[mark..]
    }

    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.bytes.push(kind);
        self.terminated(text);
    }

    #[inline]
    fn terminated(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    fn header(&mut self, kind: u8, number: usize) {
        let digit = |value: usize| b'0' + value as u8;
        match number {
            0..10 => self.bytes.extend_from_slice(&[kind, digit(number), b'\r', b'\n']),
            10..100 => {
                let line = [kind, digit(number / 10), digit(number % 10), b'\r', b'\n'];
                self.bytes.extend_from_slice(&line);
            }
            _ => self.long_header(kind, number),
        }
    }

    fn long_header(&mut self, kind: u8, number: usize) {
        self.line(kind, itoa::Buffer::new().format(number).as_bytes());
    }

    /// Bytes that are in the protocol already.
    pub fn encoded(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn ok(&mut self) {
        self.status("OK");
    }

    pub fn status(&mut self, text: &str) {
        self.line(b'+', text.as_bytes());
    }

    pub fn untrusted_status(&mut self, text: &[u8]) {
        self.bytes.push(b'+');
        self.one_line(text);
    }

    /// An error, whose text starts with its code.
    pub fn error(&mut self, text: &[u8]) {
        self.bytes.push(b'-');
        self.one_line(text);
    }

    /// Line ends become spaces, so that a client's own bytes in the text cannot pass for another reply.
    fn one_line(&mut self, text: &[u8]) {
        let one_line = text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte });
        self.bytes.extend(one_line);
        self.terminated(b"");
    }

    pub fn integer(&mut self, value: i64) {
        self.line(b':', itoa::Buffer::new().format(value).as_bytes());
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        if self.is_resp3() {
            self.bytes.push(b'(');
        } else {
            self.header(b'$', digits.len());
        }
        self.one_line(digits);
    }

    pub fn boolean(&mut self, value: bool) {
        if self.is_resp3() {
            self.line(b'#', if value { b"t" } else { b"f" });
        } else {
            self.count(value);
        }
    }

    /// A count, or a truth value as 0 or 1.
    #[inline]
    pub fn count(&mut self, count: impl Into<usize>) {
        self.header(b':', count.into());
    }

    #[inline]
    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.header(b'$', value.len());
        self.terminated(value);
    }

    pub fn optional_bulk(&mut self, value: Option<impl AsRef<[u8]>>) {
        match value {
            Some(value) => self.bulk(value),
            None => self.null(),
        }
    }

    /// Lines of text for a person to read.
    pub fn text(&mut self, text: &str) {
        self.verbatim(*b"txt", text.as_bytes());
    }

    pub fn verbatim(&mut self, format: [u8; 3], text: &[u8]) {
        if self.is_resp3() {
            self.header(b'=', text.len() + 4);
            self.bytes.extend(format.into_iter().chain([b':']));
            self.terminated(text);
        } else {
            self.bulk(text);
        }
    }

    /// The absence of a single value.
    pub fn null(&mut self) {
        self.terminated(if self.is_resp3() { b"_" } else { b"$-1" });
    }

    /// The absence of an array.
    pub fn null_array(&mut self) {
        self.terminated(if self.is_resp3() { b"_" } else { b"*-1" });
    }

    #[inline]
    pub fn score(&mut self, score: f64) {
        if self.is_resp3() {
            self.line(b',', ScoreBuffer::default().format(score));
        } else {
            self.score_as_bulk(score);
        }
    }

    #[inline]
    pub fn score_as_bulk(&mut self, score: f64) {
        self.bulk(ScoreBuffer::default().format(score));
    }

    pub fn optional_score(&mut self, score: Option<f64>) {
        match score {
            Some(score) => self.score(score),
            None => self.null(),
        }
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    /// An array that is no reply, but news.
    pub fn push(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, len);
    }

    pub fn set(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, len);
    }

    pub fn map(&mut self, entries: usize) {
        if self.is_resp3() {
            self.header(b'%', entries);
        } else {
            self.array(entries * 2);
        }
    }

    /// An array of bulk strings.
    pub fn bulks(&mut self, values: impl ExactSizeIterator<Item = impl AsRef<[u8]>>) {
        self.array(values.len());
        values.for_each(|value| self.bulk(value));
    }
}
