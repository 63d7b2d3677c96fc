//! How a player's id becomes a member of a set, and back.

use std::borrow::Borrow;

use crate::Member;

/// A type that names the players of a [`Leaderboard`](super::Leaderboard).
///
/// Integers are stored as decimal text, so that a Redis client sees `7` as `"7"`. Strings and bytes are stored
/// as they are. For a UUID use `[u8; 16]`, or a type of your own:
///
/// ```
/// use zstore::leaderboard::PlayerId;
///
/// struct Account(u32);
///
/// impl PlayerId for Account {
///     type Borrowed = Self;
///
///     fn to_member(id: &Self) -> impl AsRef<[u8]> {
///         id.0.to_be_bytes()
///     }
///
///     fn from_member(member: &[u8]) -> Option<Self> {
///         Some(Account(u32::from_be_bytes(member.try_into().ok()?)))
///     }
/// }
///
/// let board = zstore::Leaderboard::<Account>::new(&zstore::Store::new(), "weekly");
/// board.add(&Account(7), 25)?;
/// assert_eq!(board.top(1)[0].id.0, 7);
/// # Ok::<(), zstore::Error>(())
/// ```
pub trait PlayerId: Borrow<Self::Borrowed> + Sized {
    /// What calls take a reference to: `str` for a `String`, and usually `Self`.
    type Borrowed: ?Sized;

    /// The id's bytes. Different ids must give different bytes.
    fn to_member(id: &Self::Borrowed) -> impl AsRef<[u8]>;

    /// The id that gives exactly these bytes, if there is one.
    fn from_member(member: &[u8]) -> Option<Self>;
}

macro_rules! decimal_ids {
    ($($integer:ty)*) => {$(
        impl PlayerId for $integer {
            type Borrowed = Self;

            #[inline]
            fn to_member(id: &Self) -> impl AsRef<[u8]> {
                Member::from(itoa::Buffer::new().format(*id))
            }

            fn from_member(member: &[u8]) -> Option<Self> {
                // "+7" and "007" parse too, but are other members than "7".
                let is_usual = !matches!(member, [b'+', ..] | [b'0', _, ..] | [b'-', b'0', ..]);
                str::from_utf8(member).ok().filter(|_| is_usual)?.parse().ok()
            }
        }
    )*};
}

decimal_ids!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

impl PlayerId for String {
    type Borrowed = str;

    fn to_member(id: &str) -> impl AsRef<[u8]> {
        id
    }

    fn from_member(member: &[u8]) -> Option<Self> {
        str::from_utf8(member).ok().map(String::from)
    }
}

macro_rules! byte_string_ids {
    ($($bytes:ty)*) => {$(
        impl PlayerId for $bytes {
            type Borrowed = [u8];

            fn to_member(id: &[u8]) -> impl AsRef<[u8]> {
                id
            }

            fn from_member(member: &[u8]) -> Option<Self> {
                Some(member.into())
            }
        }
    )*};
}

byte_string_ids!(Vec<u8> Member);

impl<const N: usize> PlayerId for [u8; N] {
    type Borrowed = Self;

    fn to_member(id: &Self) -> impl AsRef<[u8]> {
        id
    }

    fn from_member(member: &[u8]) -> Option<Self> {
        member.try_into().ok()
    }
}
