//! Finding frames in a stream that arrives in chunks of any size.

use super::DEFAULT_BODY_LIMIT;
use super::header::{Announced, FrameError, HEADER_LEN, Header, check_protocol};
use crate::cdr::{CdrError, decode_body};
use bytes::{Buf, Bytes};
use serde::Deserialize;
use std::mem;

/// A body up to this long may be a view of a pooled block.
const POOLED_BYTES: usize = 64 << 10;

/// A frame whose checksums were right.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Its kind, byte order and ids.
    pub header: Header,
    /// Its body. One that arrived within a single chunk shares that chunk, and keeps it alive.
    pub body: Bytes,
}

impl Frame {
    /// Reads the body as CDR, in the byte order that the header gives.
    pub fn decode<'de, T: Deserialize<'de>>(&'de self) -> Result<T, CdrError> {
        decode_body(&self.body, self.header.order)
    }

    /// A copy that can be kept for long, since it holds no block of the context's pool.
    pub(crate) fn to_kept(&self) -> Self {
        let Self { header, body } = self;
        let body =
            if body.len() > POOLED_BYTES { body.clone() } else { Bytes::copy_from_slice(body) };
        Self { header: *header, body }
    }
}

/// Turns one connection's chunks into frames.
///
/// Between frames it holds no memory. Within one it holds at most twice the bytes received,
/// whatever length the header announced.
#[derive(Debug)]
pub struct Decoder {
    limit: u32,
    state: State,
}

#[derive(Debug)]
enum State {
    Header { bytes: [u8; HEADER_LEN], filled: usize },
    Body { announced: Announced, received: Vec<u8> },
    Failed(FrameError),
}

const BETWEEN_FRAMES: State = State::Header { bytes: [0; HEADER_LEN], filled: 0 };

impl Default for Decoder {
    fn default() -> Self {
        Self::new(DEFAULT_BODY_LIMIT)
    }
}

impl Decoder {
    /// A decoder that refuses bodies of more than `limit` bytes.
    pub fn new(limit: u32) -> Self {
        Self { limit, state: BETWEEN_FRAMES }
    }

    /// Changes the limit for every frame whose header has not been decoded yet.
    pub fn set_limit(&mut self, limit: u32) {
        self.limit = limit;
    }

    /// Whether part of a frame has been taken, and the rest is awaited.
    pub fn is_mid_frame(&self) -> bool {
        matches!(self.state, State::Header { filled: 1.., .. } | State::Body { .. })
    }

    /// Takes bytes from the front of `chunk`, up to the end of the next frame. `None` means that
    /// the chunk is used up.
    ///
    /// After an error the next frame cannot be found, so every later call repeats the error.
    #[inline]
    pub fn decode(&mut self, chunk: &mut Bytes) -> Result<Option<Frame>, FrameError> {
        if let State::Header { filled: 0, .. } = self.state
            && let Some(frame) = take_whole_frame(chunk, self.limit)
        {
            return Ok(Some(frame));
        }
        self.advance(chunk).inspect_err(|&error| self.state = State::Failed(error))
    }

    #[inline(never)]
    fn advance(&mut self, chunk: &mut Bytes) -> Result<Option<Frame>, FrameError> {
        loop {
            match &mut self.state {
                State::Header { bytes, filled } => {
                    let Some(announced) = take_header(bytes, filled, chunk, self.limit)? else {
                        return Ok(None);
                    };
                    self.state = State::Body { announced, received: Vec::new() };
                }
                State::Body { announced, received } => {
                    let Announced { header, body_len, body_crc: stated } = *announced;
                    let Some(body) = take_body(received, body_len as usize, chunk) else {
                        return Ok(None);
                    };
                    let computed = crc32fast::hash(&body);
                    if stated != computed {
                        return Err(FrameError::BodyCrc { stated, computed });
                    }
                    self.state = BETWEEN_FRAMES;
                    return Ok(Some(Frame { header, body }));
                }
                State::Failed(error) => return Err(*error),
            }
        }
    }
}

/// The usual case, which needs no state: a sound frame lies whole at the front of the chunk.
#[inline]
fn take_whole_frame(chunk: &mut Bytes, limit: u32) -> Option<Frame> {
    let (header, rest) = chunk.split_first_chunk()?;
    let Announced { header, body_len, body_crc } = Announced::decode(header, limit).ok()?;
    if crc32fast::hash(rest.get(..body_len as usize)?) != body_crc {
        return None;
    }
    chunk.advance(HEADER_LEN);
    Some(Frame { header, body: chunk.split_to(body_len as usize) })
}

fn take_header(
    bytes: &mut [u8; HEADER_LEN],
    filled: &mut usize,
    chunk: &mut Bytes,
    limit: u32,
) -> Result<Option<Announced>, FrameError> {
    let end = HEADER_LEN.min(*filled + chunk.len());
    chunk.copy_to_slice(&mut bytes[*filled..end]);
    *filled = end;
    if end < HEADER_LEN {
        return check_protocol(&bytes[..end]).map(|()| None);
    }
    Announced::decode(bytes, limit).map(Some)
}

fn take_body(received: &mut Vec<u8>, len: usize, chunk: &mut Bytes) -> Option<Bytes> {
    if received.is_empty() && chunk.len() >= len {
        return Some(chunk.split_to(len));
    }
    let taken = chunk.len().min(len - received.len());
    let total = received.len() + taken;
    if total > received.capacity() {
        // Doubling keeps the copying linear; stopping at `len` wastes nothing on the last step.
        received.reserve_exact(total.saturating_mul(2).min(len) - received.len());
    }
    received.extend_from_slice(&chunk[..taken]);
    chunk.advance(taken);
    (total == len).then(|| mem::take(received).into())
}
