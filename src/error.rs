//! Why a command can fail, and the limits that it is held to.

/// The longest key that can be written: 64 KiB.
pub const MAX_KEY_LEN: usize = 64 << 10;
/// The longest member that can be added: 16 MiB.
pub const MAX_MEMBER_LEN: usize = 16 << 20;
/// The most members in one set.
pub const MAX_SET_LEN: usize = u32::MAX as usize;
/// The most members that one call can draw with repetition.
pub const MAX_SAMPLE: usize = 1 << 24;
/// The most member bytes that one call can draw with repetition: 1 GiB.
pub const MAX_SAMPLE_BYTES: usize = 1 << 30;

/// The result of a command that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command failed. A failed command changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A score, increment, weight or bound was NaN.
    #[error("score is not a number (NaN)")]
    NanScore,
    /// An increment would have added infinities of opposite signs.
    #[error("resulting score is not a number (NaN)")]
    NanResult,
    /// The key is longer than [`MAX_KEY_LEN`].
    #[error("key of {len} bytes is longer than the limit of {MAX_KEY_LEN}")]
    KeyTooLong {
        /// The key's length in bytes.
        len: usize,
    },
    /// A member is longer than [`MAX_MEMBER_LEN`].
    #[error("member of {len} bytes is longer than the limit of {MAX_MEMBER_LEN}")]
    MemberTooLong {
        /// The member's length in bytes.
        len: usize,
    },
    /// The set would grow beyond [`MAX_SET_LEN`].
    #[error("a set cannot hold more than {MAX_SET_LEN} members")]
    SetTooLarge,
    /// A submission would have given more than [`MAX_POINTS`](crate::MAX_POINTS), above or below zero.
    #[error("points must stay between -2^40 and 2^40")]
    PointsOutOfRange,
    /// The source of a rename or copy does not exist.
    #[error("no such key")]
    NoSuchKey,
    /// A key was to be copied onto itself.
    #[error("source and destination are the same key")]
    SameKey,
    /// A sample would exceed [`MAX_SAMPLE`] or [`MAX_SAMPLE_BYTES`].
    #[error("a sample of {count} members exceeds the limit of {MAX_SAMPLE} members or {MAX_SAMPLE_BYTES} bytes")]
    SampleTooLarge {
        /// The number of members asked for.
        count: usize,
    },
    /// A field of [`PackedLimits`](crate::PackedLimits) is beyond its maximum.
    #[error("a packed set holds at most 4096 members of at most 255 bytes")]
    PackedLimitTooLarge,
    /// The store's disk is full or has failed. [`Store::log_status`](crate::Store::log_status) has the cause.
    /// Reads and removals go on, and the store recovers by itself once it can.
    #[error("the log cannot be written, because the disk is full or has failed")]
    LogFailed,
}

#[inline]
pub(crate) fn check_key(key: &[u8]) -> Result<()> {
    match key.len() {
        len if len > MAX_KEY_LEN => Err(Error::KeyTooLong { len }),
        _ => Ok(()),
    }
}

#[inline]
pub(crate) fn check_member(member: &[u8]) -> Result<()> {
    match member.len() {
        len if len > MAX_MEMBER_LEN => Err(Error::MemberTooLong { len }),
        _ => Ok(()),
    }
}

/// Refuses NaN and turns `-0.0` into `0.0`, so that equal scores have equal bits.
#[inline]
pub(crate) fn check_score(score: f64) -> Result<f64> {
    if score.is_nan() { Err(Error::NanScore) } else { Ok(score + 0.0) }
}
