//! Where a client's request bodies begin and end, as read off the bytes of its connection.
//!
//! A handler that waits for its request's body is silent through the client's fault, and any other
//! through the server's. hyper does not say which it is, and its body type cannot be wrapped, since
//! services name it. So the bytes are followed on their way to and from hyper.
//!
//! Nothing here judges input or changes it. hyper closes a connection whose framing is wrong, so
//! this only has to agree with it on framing that is right.

mod http1;
mod http2;

use http1::Http1;
use http2::Http2;

/// What an HTTP/2 client sends first.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub(super) enum Framing {
    /// This much has come, and all of it matches the preface.
    Undecided(usize),
    Http1(Http1),
    Http2(Box<Http2>),
    /// After an upgrade.
    OtherProtocol,
}

impl Framing {
    pub(super) fn new() -> Self {
        Self::Undecided(0)
    }

    /// Follows bytes from the client. Returns how many of them hyper may have now, which is at
    /// least one; the rest must be shown again.
    pub(super) fn receive(&mut self, bytes: &[u8]) -> usize {
        match self {
            Self::Undecided(seen) => {
                let count = bytes.len().min(PREFACE.len() - *seen);
                if !PREFACE[*seen..].starts_with(&bytes[..count]) {
                    let mut http1 = Http1::new();
                    http1.receive(&PREFACE[..*seen]);
                    *self = Self::Http1(http1);
                    return self.receive(bytes);
                }
                *seen += count;
                if *seen == PREFACE.len() {
                    *self = Self::Http2(Box::new(Http2::new()));
                }
                count
            }
            Self::Http1(http1) => http1.receive(bytes),
            Self::Http2(http2) => {
                http2.receive(bytes);
                bytes.len()
            }
            Self::OtherProtocol => bytes.len(),
        }
    }

    /// Follows bytes to the client.
    pub(super) fn send(&mut self, bytes: &[u8]) {
        match self {
            // A server that speaks only HTTP/2 sends its settings before it reads the preface.
            Self::Undecided(seen) => {
                *self = Self::Http2(Box::new(Http2::before(PREFACE.len() - *seen)));
                self.send(bytes);
            }
            Self::Http2(http2) => http2.send(bytes),
            Self::Http1(_) | Self::OtherProtocol => {}
        }
    }

    /// Called as hyper hands out a request, with the length of its body if that is known.
    pub(super) fn begin_request(&mut self, body_len: Option<u64>) {
        if let Self::Http1(http1) = self {
            http1.begin_body(body_len);
        }
    }

    /// How many requests the client could send more of, and has not. `is_reading` is whether hyper
    /// is waiting for bytes.
    pub(super) fn awaited_bodies(&self, is_reading: bool) -> usize {
        match self {
            // hyper stops reading a body that its handler does not read.
            Self::Http1(http1) => usize::from(is_reading && http1.is_in_body()),
            Self::Http2(http2) => http2.awaited_bodies(),
            Self::Undecided(_) | Self::OtherProtocol => 0,
        }
    }

    pub(super) fn is_http2(&self) -> bool {
        matches!(self, Self::Http2(_))
    }
}
