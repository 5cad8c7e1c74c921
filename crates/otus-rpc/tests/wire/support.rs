use bytes::Bytes;
use otus_rpc::__wire::{
    ByteOrder, CdrErrorKind, DEFAULT_BODY_LIMIT, Decoder, Frame, FrameError, Header, decode_body,
    encode_body, encode_raw_frame,
};
use serde::{Deserialize, Serialize};
use std::fmt::Debug;

pub(crate) const ORDERS: [ByteOrder; 2] = [ByteOrder::Little, ByteOrder::Big];

pub(crate) fn hex(text: &str) -> Vec<u8> {
    text.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

pub(crate) fn body_of(value: &impl Serialize, order: ByteOrder) -> Vec<u8> {
    let mut body = Vec::new();
    encode_body(&mut body, order, value).unwrap();
    body
}

/// Why a little-endian body is not a `T`.
pub(crate) fn read_error<'de, T: Deserialize<'de> + Debug>(body: &'de [u8]) -> CdrErrorKind {
    decode_body::<T>(body, ByteOrder::Little).unwrap_err().kind().clone()
}

pub(crate) fn write_error(value: &impl Serialize) -> CdrErrorKind {
    encode_body(&mut Vec::new(), ByteOrder::Little, value).unwrap_err().kind().clone()
}

pub(crate) fn raw_frame(header: Header, body: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    encode_raw_frame(&mut out, header, body, DEFAULT_BODY_LIMIT).unwrap();
    out
}

/// The frames that a decoder finds in `stream`, fed `chunk_len` bytes at a time.
pub(crate) fn frames_in(stream: &[u8], chunk_len: usize) -> Result<Vec<Frame>, FrameError> {
    let mut decoder = Decoder::default();
    let mut frames = Vec::new();
    for mut chunk in stream.chunks(chunk_len).map(Bytes::copy_from_slice) {
        while let Some(frame) = decoder.decode(&mut chunk)? {
            frames.push(frame);
        }
        assert!(chunk.is_empty());
    }
    assert!(!decoder.is_mid_frame());
    Ok(frames)
}

pub(crate) fn only_frame(stream: &[u8]) -> Frame {
    let [frame] = frames_in(stream, stream.len()).unwrap().try_into().unwrap();
    frame
}
