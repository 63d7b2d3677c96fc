//! Owned member bytes.
#![allow(unsafe_code)]

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr;

pub(crate) type SharedBytes = triomphe::ThinArc<(), u8>;

const INLINE_LEN: usize = 15;

/// An owned byte string that is cheap to clone. Up to 15 bytes need no allocation.
///
/// ```
/// let member = zstore::Member::from(&b"John"[..]);
/// assert_eq!(&*member, b"John");
/// ```
pub struct Member(Repr);

/// The last byte tells which field is in use. An enum would say the same safely,
/// but is moved in odd pieces, which stalls the loads that follow.
#[repr(C)]
union Repr {
    /// Zero-padded bytes and then their length, which is also their sort order.
    inline: [u8; 16],
    shared: ManuallyDrop<Shared>,
}

#[derive(Clone)]
#[repr(C)]
struct Shared {
    bytes: SharedBytes,
    /// All [`SHARED`].
    tag: [u8; 16 - size_of::<SharedBytes>()],
}

const SHARED: u8 = u8::MAX;

enum Form<'a> {
    Inline(&'a [u8; 16]),
    Shared(&'a Shared),
}

#[inline]
fn inline(bytes: &[u8]) -> Option<[u8; 16]> {
    (bytes.len() <= INLINE_LEN).then(|| (little_endian_word(bytes) | (bytes.len() as u128) << 120).to_le_bytes())
}

#[inline]
fn inline_len(inline: &[u8; 16]) -> usize {
    usize::from(inline[INLINE_LEN]) % 16
}

#[inline]
fn sort_word(inline: &[u8; 16]) -> u128 {
    u128::from_be_bytes(*inline)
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
    pub(crate) const EMPTY: Member = Member(Repr { inline: [0; 16] });

    #[inline]
    fn form(&self) -> Form<'_> {
        // SAFETY: both fields initialise the last byte, and it says which one is in use.
        unsafe {
            match ptr::from_ref(&self.0).cast::<u8>().add(INLINE_LEN).read() {
                SHARED => Form::Shared(&self.0.shared),
                _ => Form::Inline(&self.0.inline),
            }
        }
    }

    /// The allocation behind a member too long to be inline.
    #[inline]
    pub(crate) fn shared(&self) -> Option<&SharedBytes> {
        match self.form() {
            Form::Inline(_) => None,
            Form::Shared(shared) => Some(&shared.bytes),
        }
    }

    /// Appends the bytes. Copying an inline member's padding too is faster than a `memcpy` call.
    #[inline]
    pub(crate) fn append_to(&self, buffer: &mut Vec<u8>) {
        match self.form() {
            Form::Inline(inline) => {
                let end = buffer.len() + inline_len(inline);
                buffer.extend_from_slice(inline);
                buffer.truncate(end);
            }
            Form::Shared(shared) => buffer.extend_from_slice(&shared.bytes.slice),
        }
    }

    /// Prepares `bytes` for comparison with many members.
    #[inline]
    pub(crate) fn comparer(bytes: &[u8]) -> impl Fn(&Member) -> Ordering {
        let word = inline(bytes).as_ref().map(sort_word);
        move |member| match (member.form(), word) {
            (Form::Inline(inline), Some(word)) => sort_word(inline).cmp(&word),
            _ => (**member).cmp(bytes),
        }
    }
}

impl From<&[u8]> for Member {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Member(match inline(bytes) {
            Some(inline) => Repr { inline },
            None => {
                let bytes = SharedBytes::from_header_and_slice((), bytes);
                Repr { shared: ManuallyDrop::new(Shared { bytes, tag: [SHARED; _] }) }
            }
        })
    }
}

impl Clone for Member {
    #[inline]
    fn clone(&self) -> Self {
        Member(match self.form() {
            Form::Inline(&inline) => Repr { inline },
            Form::Shared(shared) => Repr { shared: ManuallyDrop::new(shared.clone()) },
        })
    }
}

impl Drop for Member {
    #[inline]
    fn drop(&mut self) {
        if self.shared().is_some() {
            // SAFETY: that field is in use, and is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0.shared) }
        }
    }
}

impl Deref for Member {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self.form() {
            Form::Inline(inline) => &inline[..inline_len(inline)],
            Form::Shared(shared) => &shared.bytes.slice,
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
        match (self.form(), other.form()) {
            (Form::Inline(left), Form::Inline(right)) => sort_word(left).cmp(&sort_word(right)),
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
