//! Control frames, which carry a client's deadlines, cancels and credit.
//!
//! Each is a ping with call id 0, which gets no reply.

use super::decoder::Frame;
use super::encoder::encode_raw_frame;
use super::header::{CONTROL_HEADER, CONTROL_LEN, Kind};
use std::time::Duration;

const MAGIC: [u8; 8] = *b"OTUSCTRL";

const TIMEOUT: u32 = 1;
const CANCEL: u32 = 2;
const CREDIT: u32 = 3;

/// How many bytes of item frames a stream may send before it gets any credit.
pub const STREAM_WINDOW: usize = 1 << 20;

/// What a control frame says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Each later call has this long from its arrival, or for ever.
    Timeout(Option<Duration>),
    /// The caller no longer wants the answer to this call.
    Cancel(u32),
    /// The stream of this call may send this many more bytes.
    Credit(u32, u64),
    /// A kind from a later version, which is ignored.
    Unknown,
}

impl Control {
    /// What `frame` says, if it is a control frame.
    #[inline]
    pub fn decode(frame: &Frame) -> Option<Self> {
        if frame.header != CONTROL_HEADER || frame.body.len() != CONTROL_LEN as usize {
            return None;
        }
        let (kind, rest) = frame.body.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (call_id, value) = rest.split_first_chunk()?;
        let call_id = u32::from_le_bytes(*call_id);
        let value = u64::from_le_bytes(*value.first_chunk()?);
        Some(match u32::from_le_bytes(*kind) {
            TIMEOUT => Self::Timeout((value != u64::MAX).then(|| Duration::from_micros(value))),
            CANCEL => Self::Cancel(call_id),
            CREDIT => Self::Credit(call_id, value),
            _ => Self::Unknown,
        })
    }

    /// Appends its frame.
    pub fn encode(self, out: &mut Vec<u8>) {
        let (kind, call_id, value) = match self {
            Self::Timeout(timeout) => {
                let micros = timeout.and_then(|timeout| timeout.as_micros().try_into().ok());
                (TIMEOUT, 0, micros.unwrap_or(u64::MAX))
            }
            Self::Cancel(call_id) => (CANCEL, call_id, 0),
            Self::Credit(call_id, bytes) => (CREDIT, call_id, bytes),
            Self::Unknown => (0, 0, 0),
        };
        let body = [&MAGIC[..], &kind.to_le_bytes(), &call_id.to_le_bytes(), &value.to_le_bytes()];
        encode_raw_frame(out, CONTROL_HEADER, &body.concat(), CONTROL_LEN)
            .expect("it has that length");
    }
}

/// Whether a reply to a streaming call is an item, rather than the end. Its body is an `Option`.
pub(crate) fn is_item(reply: &Frame) -> bool {
    reply.header.kind == Kind::Reply && reply.body.first() == Some(&1)
}
