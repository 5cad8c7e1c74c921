//! Framed, checksummed calls with CDR bodies.
//!
//! `docs/wire-format.md` in the repository specifies the bytes.

mod cdr;
mod error_reply;
mod fault;
mod frame;

pub use fault::{Fault, FaultCode};

/// The codec, for this repository's tests and fuzz targets. It may change in any release.
#[doc(hidden)]
pub mod __wire {
    pub use crate::cdr::{
        ByteOrder, CdrError, CdrErrorKind, MAX_DEPTH, SPARE_ELEMENTS, decode_body, encode_body,
    };
    pub use crate::error_reply::{
        ErrorReply, decode_error_reply, encode_fault, encode_service_error,
    };
    pub use crate::frame::{
        DEFAULT_BODY_LIMIT, Decoder, EncodeError, Frame, FrameError, HEADER_LEN, Header, Kind,
        PING, encode_frame, encode_raw_frame,
    };
}
