//! Listpacks (Redis 7 and later) and ziplists (before that): a small set in one
//! string, as members and scores in turn.
//!
//! Both are a header, entries that are each a string or an integer, and an end
//! byte. Each entry also holds a length for walking backwards, unused here.

use crate::Members;

const END: u8 = 0xFF;
/// The header's count when there are too many entries for it.
const UNCOUNTED: u16 = u16::MAX;

#[derive(Clone, Copy)]
pub enum Layout {
    Listpack,
    Ziplist,
}

enum Element<'a> {
    Text(&'a [u8]),
    Integer(i64),
}

/// Returns `None` if `bytes` is not a well-formed list of members and scores.
pub fn decode(layout: Layout, bytes: &[u8]) -> Option<Members> {
    let mut rest = Bytes(bytes.strip_suffix(&[END])?);
    if u32::from_le_bytes(rest.array()?) as usize != bytes.len() {
        return None;
    }
    if let Layout::Ziplist = layout {
        let _offset_of_last_element = rest.take(4)?;
    }
    let count = u16::from_le_bytes(rest.array()?);

    // A member and its score take at least four bytes.
    let pairs = usize::from(count / 2).min(bytes.len() / 4);
    let mut members = Members::with_capacity(pairs, bytes.len());
    let mut digits = itoa::Buffer::new();
    while !rest.0.is_empty() {
        let member = match rest.element(layout)? {
            Element::Text(text) => text,
            Element::Integer(number) => digits.format(number).as_bytes(),
        };
        let score = match rest.element(layout)? {
            Element::Text(text) => parse_score(text)?,
            Element::Integer(number) => number as f64,
        };
        members.push(member, score);
    }
    (count == UNCOUNTED || usize::from(count) == 2 * members.len()).then_some(members)
}

pub fn parse_score(text: &[u8]) -> Option<f64> {
    let score: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    (!score.is_nan()).then_some(score)
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn element(&mut self, layout: Layout) -> Option<Element<'a>> {
        match layout {
            Layout::Listpack => self.listpack_element(),
            Layout::Ziplist => self.ziplist_element(),
        }
    }

    fn listpack_element(&mut self) -> Option<Element<'a>> {
        let before = self.0.len();
        let first = self.byte()?;
        let entry = match first {
            0x00..=0x7F => Element::Integer(first.into()),
            0x80..=0xBF => self.text((first & 0x3F).into())?,
            0xC0..=0xDF => {
                // Thirteen bits, of which the shifts extend the sign.
                Element::Integer((i16::from_be_bytes([first, self.byte()?]) << 3 >> 3).into())
            }
            0xE0..=0xEF => {
                let len = u16::from_be_bytes([first & 0x0F, self.byte()?]);
                self.text(len.into())?
            }
            0xF0 => {
                let len = u32::from_le_bytes(self.array()?);
                self.text(len)?
            }
            0xF1 => self.integer(2)?,
            0xF2 => self.integer(3)?,
            0xF3 => self.integer(4)?,
            0xF4 => self.integer(8)?,
            _ => return None,
        };
        self.skip_backward_length(before - self.0.len())?;
        Some(entry)
    }

    /// The length is stored seven bits to a byte, highest first. Writers differ
    /// on whether a length of all ones, such as 16,383, gets a leading zero byte.
    fn skip_backward_length(&mut self, entry_len: usize) -> Option<()> {
        let padding = usize::from(*self.0.first()? == 0);
        self.take(padding + entry_len.ilog2() as usize / 7 + 1)?;
        Some(())
    }

    fn ziplist_element(&mut self) -> Option<Element<'a>> {
        let _length_of_previous_element = match self.byte()? {
            0x00..=0xFD => self.take(0)?,
            0xFE => self.take(4)?,
            END => return None,
        };
        let first = self.byte()?;
        match first {
            0x00..=0x3F => self.text(first.into()),
            0x40..=0x7F => {
                let len = u16::from_be_bytes([first & 0x3F, self.byte()?]);
                self.text(len.into())
            }
            0x80 => {
                let len = u32::from_be_bytes(self.array()?);
                self.text(len)
            }
            0xC0 => self.integer(2),
            0xD0 => self.integer(4),
            0xE0 => self.integer(8),
            0xF0 => self.integer(3),
            0xF1..=0xFD => Some(Element::Integer((first - 0xF1).into())),
            0xFE => self.integer(1),
            _ => None,
        }
    }

    fn text(&mut self, len: u32) -> Option<Element<'a>> {
        self.take(len as usize).map(Element::Text)
    }

    /// A signed little-endian integer of `width` bytes.
    fn integer(&mut self, width: usize) -> Option<Element<'a>> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.take(width)?);
        Some(Element::Integer(i64::from_le_bytes(bytes) >> (64 - 8 * width)))
    }

    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }
}
