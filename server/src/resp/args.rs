//! Parsed requests, held as positions in one buffer so that no argument is copied.

use std::ops::{Index, Range};

/// Where an argument lies in its buffer. The limits keep every buffer far below 4 GiB.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline]
    fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

/// The words of one request, or a run of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Args<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Args<'a> {
    pub fn len(self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(self) -> bool {
        self.spans.is_empty()
    }

    /// The bytes from the start of the first argument to the end of the last.
    pub fn byte_len(self) -> usize {
        match (self.spans.first(), self.spans.last()) {
            (Some(first), Some(last)) => (last.end - first.start) as usize,
            _ => 0,
        }
    }

    /// The bytes that have been received after this request, which came as an array.
    pub fn bytes_after(self) -> usize {
        self.spans.last().map_or(0, |last| self.bytes.len().saturating_sub(last.end as usize + 2))
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| span.of(self.bytes))
    }

    /// The arguments in `range`, which must be in bounds.
    pub fn slice(self, range: Range<usize>) -> Self {
        Self { spans: &self.spans[range], ..self }
    }

    /// The arguments from `start` on.
    pub fn tail(self, start: usize) -> Self {
        self.slice(start.min(self.len())..self.len())
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        self.spans.iter().map(move |span| span.of(self.bytes))
    }

    /// The arguments two at a time, without an odd last one.
    pub fn pairs(self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {
        let pairs = self.spans.chunks_exact(2);
        pairs.map(move |pair| (pair[0].of(self.bytes), pair[1].of(self.bytes)))
    }

    /// Removes the first argument and returns it.
    pub fn shift(&mut self) -> Option<&'a [u8]> {
        let first = self.get(0)?;
        *self = self.tail(1);
        Some(first)
    }
}

impl Index<usize> for Args<'_> {
    type Output = [u8];

    #[inline]
    fn index(&self, index: usize) -> &[u8] {
        self.spans[index].of(self.bytes)
    }
}

/// A list of whole requests, none of them empty.
#[derive(Debug, Default)]
pub struct Requests {
    pub(super) bytes: Vec<u8>,
    pub(super) spans: Vec<Span>,
    /// Where each request ends in `spans`.
    pub(super) ends: Vec<usize>,
}

impl Requests {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The bytes that the list takes up.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.spans)
    }

    /// The bytes that the list has room for.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<Span>()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Args<'_> {
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        Args { bytes: &self.bytes, spans: &self.spans[start..self.ends[index]] }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Args<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Appends a copy of `args`.
    pub fn push(&mut self, args: Args<'_>) {
        args.iter().for_each(|arg| self.push_word(arg));
        self.end_request();
    }

    /// Adds to a request that [`end_request`](Self::end_request) will complete.
    #[inline]
    pub fn push_word(&mut self, word: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(word);
        self.spans.push(Span::new(start..self.bytes.len()));
    }

    pub fn end_request(&mut self) {
        self.ends.push(self.spans.len());
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
        self.ends.clear();
    }
}
