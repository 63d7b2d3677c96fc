//! Owned member bytes.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

pub(crate) type SharedBytes = triomphe::ThinArc<(), u8>;

pub(crate) const INLINE_LEN: usize = 15;

/// An owned byte string that is cheap to clone. Up to 15 bytes need no allocation.
///
/// ```
/// let member = zstore::Member::from(&b"John"[..]);
/// assert_eq!(&*member, b"John");
/// ```
#[derive(Clone)]
pub struct Member(Repr);

#[derive(Clone)]
enum Repr {
    Inline(Inline),
    Shared(SharedBytes),
}

/// Zero-padded bytes and then their length, which is also their sort order.
#[derive(Clone, Copy)]
#[repr(C)]
struct Inline {
    bytes: [u8; INLINE_LEN],
    len: InlineLen,
}

/// As an enum, the length leaves spare values for the tag of `Repr`.
#[derive(Clone, Copy)]
#[repr(u8)]
#[rustfmt::skip]
enum InlineLen { L0, L1, L2, L3, L4, L5, L6, L7, L8, L9, L10, L11, L12, L13, L14, L15 }

const _: () = assert!(size_of::<Member>() == 16 || size_of::<usize>() < 8);

impl Inline {
    #[inline]
    fn new(bytes: &[u8]) -> Option<Self> {
        use InlineLen::*;
        let len = *[L0, L1, L2, L3, L4, L5, L6, L7, L8, L9, L10, L11, L12, L13, L14, L15].get(bytes.len())?;
        let [padded @ .., _] = little_endian_word(bytes).to_le_bytes();
        Some(Inline { bytes: padded, len })
    }

    #[inline]
    fn sort_word(&self) -> u128 {
        let mut word = [self.len as u8; 16];
        word[..INLINE_LEN].copy_from_slice(&self.bytes);
        u128::from_be_bytes(word)
    }
}

/// Up to 16 bytes, zero-padded. Overlapping loads avoid a call to `memcpy`.
#[inline]
fn little_endian_word(bytes: &[u8]) -> u128 {
    let len = bytes.len();
    if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(*low)) | u128::from(u64::from_le_bytes(*high)) << (8 * (len - 8))
    } else if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (len - 4)))
    } else {
        bytes.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte))
    }
}

/// `a == b`, without a call to `memcmp` for the commonest lengths.
#[inline]
pub(crate) fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            8..=16 => (a.first_chunk::<8>() == b.first_chunk()) & (a.last_chunk::<8>() == b.last_chunk()),
            4..8 => (a.first_chunk::<4>() == b.first_chunk()) & (a.last_chunk::<4>() == b.last_chunk()),
            _ => a == b,
        }
}

impl Member {
    pub(crate) const EMPTY: Member = Member(Repr::Inline(Inline { bytes: [0; INLINE_LEN], len: InlineLen::L0 }));

    /// The allocation behind a member too long to be inline.
    #[inline]
    pub(crate) fn shared(&self) -> Option<&SharedBytes> {
        match &self.0 {
            Repr::Inline(_) => None,
            Repr::Shared(bytes) => Some(bytes),
        }
    }

    /// Appends the bytes. Copying an inline member's padding too is faster than a `memcpy` call.
    #[inline]
    pub(crate) fn append_to(&self, buffer: &mut Vec<u8>) {
        match &self.0 {
            Repr::Inline(inline) => {
                let end = buffer.len() + inline.len as usize;
                buffer.extend_from_slice(&inline.bytes);
                buffer.truncate(end);
            }
            Repr::Shared(bytes) => buffer.extend_from_slice(&bytes.slice),
        }
    }

    /// Prepares `bytes` for comparison with many members.
    #[inline]
    pub(crate) fn comparer(bytes: &[u8]) -> impl Fn(&Member) -> Ordering {
        let word = Inline::new(bytes).map(|inline| inline.sort_word());
        move |member| match (&member.0, word) {
            (Repr::Inline(inline), Some(word)) => inline.sort_word().cmp(&word),
            _ => (**member).cmp(bytes),
        }
    }
}

impl From<&[u8]> for Member {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Member(match Inline::new(bytes) {
            Some(inline) => Repr::Inline(inline),
            None => Repr::Shared(SharedBytes::from_header_and_slice((), bytes)),
        })
    }
}

impl Deref for Member {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline(inline) => &inline.bytes[..inline.len as usize],
            Repr::Shared(bytes) => &bytes.slice,
        }
    }
}

impl AsRef<[u8]> for Member {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Member {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Ord for Member {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (&self.0, &other.0) {
            (Repr::Inline(left), Repr::Inline(right)) => left.sort_word().cmp(&right.sort_word()),
            _ => (**self).cmp(other),
        }
    }
}

impl PartialOrd for Member {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Member {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Member {}

impl Hash for Member {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}
