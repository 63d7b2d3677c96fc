//! Owned member bytes.
#![allow(unsafe_code)]

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::ptr;

pub(crate) type SharedBytes = triomphe::ThinArc<(), u8>;

const INLINE_LEN: usize = 15;

/// An owned byte string that is cheap to clone. Up to 15 bytes need no allocation.
///
/// It converts from, and compares with, strings and byte strings.
///
/// ```
/// let member = zstore::Member::from("John");
/// assert_eq!(&*member, b"John");
/// assert!(member == "John" && member < b"Zoe");
/// ```
#[repr(C)]
pub struct Member {
    // In memory: zero-padded bytes and then their length, which is also their sort order. Or else the address
    // of shared bytes, and `SHARED`. An enum would say the same safely, but two words travel in registers.
    front: u64,
    back: u64,
}

const SHARED: u64 = u64::MAX;

enum Form<'a> {
    Inline(&'a [u8; 16]),
    Shared(&'a [u8]),
}

#[inline]
fn inline(bytes: &[u8]) -> Option<Member> {
    (bytes.len() <= INLINE_LEN).then(|| {
        let (front, back) = little_endian_words(bytes);
        Member { front: front.to_le(), back: (back | (bytes.len() as u64) << 56).to_le() }
    })
}

#[inline]
fn inline_len(inline: &[u8; 16]) -> usize {
    usize::from(inline[INLINE_LEN]) % 16
}

/// Fewer than 16 bytes, zero-padded. Overlapping loads avoid a call to `memcpy`.
#[inline]
fn little_endian_words(bytes: &[u8]) -> (u64, u64) {
    let len = bytes.len() as u32;
    if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from_le_bytes(*low), u64::from_le_bytes(*high).unbounded_shr(8 * (16 - len)))
    } else if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (len - 4)), 0)
    } else {
        (bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0)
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
    pub(crate) const EMPTY: Member = Member { front: 0, back: 0 };

    #[inline]
    fn form(&self) -> Form<'_> {
        // SAFETY: our reference keeps shared bytes allocated, and a member is 16 initialised bytes.
        unsafe {
            match self.shared() {
                Some(shared) => Form::Shared(&*ptr::from_ref(&shared.slice)),
                None => Form::Inline(&*ptr::from_ref(self).cast()),
            }
        }
    }

    /// Borrows the reference of a member too long to be inline. It must not outlive the member.
    #[inline]
    fn shared(&self) -> Option<ManuallyDrop<SharedBytes>> {
        let address = ptr::with_exposed_provenance(self.front as usize);
        // SAFETY: `of_shared` leaked the reference, and only `Drop` gives it up.
        (self.back == SHARED).then(|| ManuallyDrop::new(unsafe { SharedBytes::from_raw(address) }))
    }

    /// `bytes` are too long to be inline.
    pub(crate) fn of_shared(bytes: SharedBytes) -> Member {
        Member { front: bytes.into_raw().expose_provenance() as u64, back: SHARED }
    }

    /// Another reference to the allocation behind a member too long to be inline.
    #[inline]
    pub(crate) fn share(&self) -> Option<SharedBytes> {
        self.shared().map(|shared| SharedBytes::clone(&shared))
    }

    #[inline]
    pub(crate) fn is_inline(&self) -> bool {
        self.back != SHARED
    }

    /// Of an inline member.
    #[inline]
    fn sort_word(&self) -> u128 {
        u128::from(u64::from_be(self.front)) << 64 | u128::from(u64::from_be(self.back))
    }

    /// An inline member's bytes with padding after them. Copying that too is faster than a `memcpy` call.
    #[inline]
    pub(crate) fn padded(&self) -> Option<&[u8; 16]> {
        match self.form() {
            Form::Inline(inline) => Some(inline),
            Form::Shared(_) => None,
        }
    }

    /// Prepares `bytes` for comparison with many members.
    #[inline]
    pub(crate) fn comparer(bytes: &[u8]) -> impl Fn(&Member) -> Ordering {
        let word = inline(bytes).as_ref().map(Member::sort_word);
        move |member| match word {
            Some(word) if member.is_inline() => member.sort_word().cmp(&word),
            _ => (**member).cmp(bytes),
        }
    }
}

impl From<&[u8]> for Member {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        #[inline(never)]
        fn allocate(bytes: &[u8]) -> Member {
            Member::of_shared(SharedBytes::from_header_and_slice((), bytes))
        }
        inline(bytes).unwrap_or_else(|| allocate(bytes))
    }
}

/// Conversions from, and bytewise comparisons with, the standard strings. Each line starts with its generics.
macro_rules! interoperate {
    ($([$($generics:tt)*] $other:ty $(: $from:ident)?;)*) => {$(
        interoperate!(@compare [$($generics)*] Member, $other);
        interoperate!(@compare [$($generics)*] $other, Member);
        interoperate!(@convert [$($generics)*] $other $(: $from)?);
    )*};
    (@convert [$($generics:tt)*] $other:ty) => {};
    (@convert [$($generics:tt)*] $other:ty: From) => {
        impl<$($generics)*> From<$other> for Member {
            #[inline]
            fn from(bytes: $other) -> Self {
                Member::from(bytes_of(&bytes))
            }
        }
    };
    (@compare [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> PartialEq<$right> for $left {
            #[inline]
            fn eq(&self, other: &$right) -> bool {
                bytes_of(self) == bytes_of(other)
            }
        }

        impl<$($generics)*> PartialOrd<$right> for $left {
            #[inline]
            fn partial_cmp(&self, other: &$right) -> Option<Ordering> {
                Some(bytes_of(self).cmp(bytes_of(other)))
            }
        }
    };
}

#[inline]
fn bytes_of(string: &(impl AsRef<[u8]> + ?Sized)) -> &[u8] {
    string.as_ref()
}

interoperate! {
    [] str;
    [] &str: From;
    [] String: From;
    [] [u8];
    [] &[u8];
    [] Vec<u8>: From;
    [const N: usize] [u8; N]: From;
    [const N: usize] &[u8; N]: From;
}

impl From<Member> for Vec<u8> {
    fn from(member: Member) -> Self {
        member.to_vec()
    }
}

impl Default for Member {
    fn default() -> Self {
        Member::EMPTY
    }
}

impl Clone for Member {
    #[inline]
    fn clone(&self) -> Self {
        mem::forget(self.share());
        Member { front: self.front, back: self.back }
    }
}

impl Drop for Member {
    #[inline]
    fn drop(&mut self) {
        drop(self.shared().map(ManuallyDrop::into_inner));
    }
}

impl Deref for Member {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self.form() {
            Form::Inline(inline) => &inline[..inline_len(inline)],
            Form::Shared(shared) => shared,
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
        if self.is_inline() && other.is_inline() {
            self.sort_word().cmp(&other.sort_word())
        } else {
            (**self).cmp(other)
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
