//! What a peer says when it cannot give a call's result.

use std::fmt::{self, Write};

/// A message may quote the input that it complains of, which must not make the reply as long.
const MAX_MESSAGE_LEN: usize = 1024;
const ELLIPSIS: &str = "...";

/// The kind of a [`Fault`]. A newer peer may send codes that have no name here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FaultCode(pub(crate) u32);

impl FaultCode {
    /// The handler ran, and returned an error of the service's own.
    pub const SERVICE: Self = Self(1);
    /// The service has no message with the call's id.
    pub const UNKNOWN_MESSAGE: Self = Self(2);
    /// The body of the call is not the message's arguments. The handler did not run.
    pub const BAD_BODY: Self = Self(3);
    /// The body of the call, or of its reply, is over the limit.
    pub const TOO_LARGE: Self = Self(4);
    /// The server failed to produce a reply. The handler may have run.
    pub const INTERNAL: Self = Self(5);
    /// The server is closing the connection. The handler did not run, so it is safe to call again
    /// on another.
    pub const CLOSING: Self = Self(6);
    /// The call's deadline passed at the server. The handler may have begun, and was stopped.
    pub const TIMED_OUT: Self = Self(7);
    /// The client cancelled the call. The handler may have begun, and was stopped.
    pub const CANCELLED: Self = Self(8);
    /// The connection has as many streams open as it may. The handler did not run.
    pub const TOO_MANY_STREAMS: Self = Self(9);

    /// The number on the wire.
    pub const fn get(self) -> u32 {
        self.0
    }
}

impl fmt::Display for FaultCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::SERVICE => "service error",
            Self::UNKNOWN_MESSAGE => "unknown message",
            Self::BAD_BODY => "undecodable body",
            Self::TOO_LARGE => "body too large",
            Self::INTERNAL => "internal error",
            Self::CLOSING => "connection closing",
            Self::TIMED_OUT => "timed out",
            Self::CANCELLED => "cancelled",
            Self::TOO_MANY_STREAMS => "too many streams",
            Self(other) => return write!(f, "error code {other}"),
        })
    }
}

/// The code and message of an error reply.
///
/// `Display` escapes the message's control characters, so a peer cannot forge lines in a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub(crate) code: FaultCode,
    pub(crate) message: String,
}

impl Fault {
    /// A fault to send. A message of more than 1,024 bytes is cut short, and ends in `...`.
    #[doc(hidden)]
    pub fn new(code: FaultCode, message: impl fmt::Display) -> Self {
        let mut message = message.to_string();
        if message.len() > MAX_MESSAGE_LEN {
            let kept = message.floor_char_boundary(MAX_MESSAGE_LEN - ELLIPSIS.len());
            message = [&message[..kept], ELLIPSIS].concat();
        }
        Self { code, message }
    }

    /// What went wrong, for programs.
    pub fn code(&self) -> FaultCode {
        self.code
    }

    /// What went wrong, for people, exactly as the peer wrote it.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.code)?;
        self.message.chars().try_for_each(|c| {
            if c.is_control() { c.escape_default().fmt(f) } else { f.write_char(c) }
        })
    }
}

impl std::error::Error for Fault {}
