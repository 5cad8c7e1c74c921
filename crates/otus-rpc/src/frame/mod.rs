//! Frames: a checksummed header and a body. Nothing here does I/O.

mod control;
mod decoder;
mod encoder;
mod header;

pub(crate) use control::is_item;
pub use control::{Control, STREAM_WINDOW};
pub use decoder::{Decoder, Frame};
pub use encoder::{EncodeError, encode_frame, encode_raw_frame};
pub(crate) use header::CONTROL_HEADER;
pub use header::{FrameError, HEADER_LEN, Header, Kind};

/// The longest body that a connection accepts unless told otherwise.
pub const DEFAULT_BODY_LIMIT: u32 = 16 << 20;

/// The id of the message whose reply is its own body, untouched.
pub const PING: u16 = 0;
