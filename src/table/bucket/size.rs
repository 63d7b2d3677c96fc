//! How much a bucket holds, or can hold.

use super::name::{Name, Record};

/// A number of records, and the bytes of their names.
#[derive(Clone, Copy, Default)]
pub struct Size {
    len: u16,
    name_bytes: u16,
}

impl Size {
    /// Sizes too large for any bucket saturate.
    #[inline]
    pub fn new(len: usize, name_bytes: usize) -> Self {
        let narrow = |count: usize| count.try_into().unwrap_or(u16::MAX);
        Size { len: narrow(len), name_bytes: narrow(name_bytes) }
    }

    #[inline]
    pub fn of(records: &[Record<'_>]) -> Self {
        Size::new(records.len(), records.iter().map(|record| record.name.stored_len()).sum())
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len.into()
    }

    #[inline]
    pub fn name_bytes(self) -> usize {
        self.name_bytes.into()
    }

    #[inline]
    pub fn with(self, name: Name<'_>) -> Self {
        Size::new(self.len() + 1, self.name_bytes() + name.stored_len())
    }

    #[inline]
    pub fn is_within(self, limit: Size) -> bool {
        self.len <= limit.len && self.name_bytes <= limit.name_bytes
    }

    #[inline]
    pub(super) fn to_bits(self) -> u32 {
        u32::from(self.len) << 16 | u32::from(self.name_bytes)
    }

    #[inline]
    pub(super) fn from_bits(bits: u32) -> Self {
        Size { len: (bits >> 16) as u16, name_bytes: bits as u16 }
    }
}
