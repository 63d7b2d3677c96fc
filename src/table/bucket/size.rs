//! How much a bucket holds, or can hold.

use super::Key;

/// A number of records, and the bytes of their keys.
#[derive(Clone, Copy, Default)]
pub struct Size {
    len: u16,
    key_bytes: u16,
}

impl Size {
    /// Sizes too large for any bucket saturate.
    #[inline]
    pub fn new(len: usize, key_bytes: usize) -> Self {
        let narrow = |count: usize| count.try_into().unwrap_or(u16::MAX);
        Size { len: narrow(len), key_bytes: narrow(key_bytes) }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len.into()
    }

    #[inline]
    pub fn key_bytes(self) -> usize {
        self.key_bytes.into()
    }

    #[inline]
    pub fn with(self, key: Key<'_>) -> Self {
        Size::new(self.len() + 1, self.key_bytes() + key.stored_len())
    }

    #[inline]
    pub fn is_within(self, limit: Size) -> bool {
        self.len <= limit.len && self.key_bytes <= limit.key_bytes
    }

    #[inline]
    pub(super) fn to_bits(self) -> u32 {
        u32::from(self.len) << 16 | u32::from(self.key_bytes)
    }

    #[inline]
    pub(super) fn from_bits(bits: u32) -> Self {
        Size { len: (bits >> 16) as u16, key_bytes: bits as u16 }
    }
}
