//! What one client may ask of the server. `docs/server.md` lists the same figures.

use std::ops::RangeInclusive;
use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The limits on one connection, which are tighter before AUTH.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes in one argument.
    pub bulk_len: usize,
    /// Arguments in one request, the command's name included.
    pub arguments: usize,
    /// Bytes in one inline request.
    pub inline_len: usize,
    /// Bytes in one request.
    pub request_len: usize,
    /// Unsent reply bytes at which the client's commands stop running.
    pub backlog: usize,
    /// Bytes of waiting commands at which the server stops reading. For a trusted client that is not
    /// blocked, `max-pipeline-size` takes its place.
    pub read_ahead: usize,
}

impl Limits {
    /// For a client that has authenticated, or need not.
    pub const TRUSTED: Self = Self {
        bulk_len: 512 * MIB,
        arguments: 1 << 24,
        inline_len: 64 * KIB,
        request_len: 1024 * MIB,
        backlog: 8 * MIB,
        read_ahead: 32 * MIB,
    };

    /// For a client that has yet to authenticate.
    pub const BEFORE_AUTH: Self = Self {
        bulk_len: 16 * KIB,
        arguments: 10,
        inline_len: 16 * KIB,
        request_len: 192 * KIB,
        backlog: 16 * KIB,
        read_ahead: 16 * KIB,
    };
}

pub(crate) const MAX_QUEUED_COMMANDS: usize = 1 << 20;
pub(crate) const MAX_QUEUED_BYTES: usize = 512 * MIB;
/// At the top of this range, the arguments of a script's command still fit in a request.
pub(crate) const SCRIPT_MEMORY_LIMITS: std::ops::RangeInclusive<usize> = MIB..=1024 * MIB;
pub(crate) const MAX_WATCHED_KEYS: usize = 1 << 20;
pub(crate) const MAX_PATTERN_LEN: usize = 128 * KIB;
/// The length of a slow pattern times that of the longest member.
pub(crate) const MAX_MATCH_STEPS: u64 = 1 << 30;
pub(crate) const MAX_PASSWORD_LEN: usize = KIB;
pub(crate) const MAX_CLIENT_NAME_LEN: usize = KIB;
pub(crate) const DEFAULT_MAX_REPLY_LEN: usize = 1024 * MIB;
pub(crate) const MAX_SLOWLOG_LEN: usize = 10_000;
/// What `max-pipeline-size` may be. The input buffer holds up to twice that, and must stay below 4 GiB.
pub(crate) const PIPELINE_LENS: RangeInclusive<usize> = MIB..=1024 * MIB;
/// How long a client whose waiting commands are at their limit may go without reading.
pub(crate) const STALL_LIMIT: Duration = Duration::from_secs(5);

/// A buffer that grew past this size is freed once it is empty, and not used again.
pub(crate) const KEPT_BUFFER_LEN: usize = 512 * KIB;

pub(crate) const MAX_CHANNEL_LEN: usize = KIB;
pub(crate) const MAX_SUBSCRIPTIONS: usize = 1 << 16;
/// A subscriber with more than this waiting, besides its unsent replies, is closed.
pub(crate) const MAX_UNREAD_MESSAGE_BYTES: usize = 32 * MIB;

/// A size in Redis's units, where `1k` is 1000 and `1kb` is 1024.
pub(crate) fn parse_memory_size(text: &str) -> Option<usize> {
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let factor = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" => 1_000,
        "kb" => 1 << 10,
        "m" => 1_000_000,
        "mb" => 1 << 20,
        "g" => 1_000_000_000,
        "gb" => 1 << 30,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(factor)
}
