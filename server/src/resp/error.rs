//! What can be wrong with a request.

use std::fmt;

/// Why a connection's bytes are not requests. The connection cannot go on after one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProtocolError {
    ArgumentCount,
    BulkLength,
    ArgumentCountBeforeAuth,
    BulkLengthBeforeAuth,
    ExpectedBulk(u8),
    ExpectedLineEnd,
    InlineTooLong,
    RequestTooLong,
    UnbalancedQuotes,
}

impl fmt::Display for ProtocolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Protocol error: ")?;
        f.write_str(match self {
            Self::ArgumentCount => "invalid multibulk length",
            Self::BulkLength => "invalid bulk length",
            Self::ArgumentCountBeforeAuth => "unauthenticated multibulk length",
            Self::BulkLengthBeforeAuth => "unauthenticated bulk length",
            Self::ExpectedBulk(byte) => return write!(f, "expected '$', got '{}'", char::from(*byte)),
            Self::ExpectedLineEnd => "expected CRLF after a bulk string",
            Self::InlineTooLong => "too big inline request",
            Self::RequestTooLong => "too big request",
            Self::UnbalancedQuotes => "unbalanced quotes in request",
        })
    }
}

impl std::error::Error for ProtocolError {}
