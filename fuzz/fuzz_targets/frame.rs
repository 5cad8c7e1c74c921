//! However a stream is cut into chunks, the decoder finds the same frames and the same error, and
//! the frames encode back to the bytes that they came from.

#![no_main]

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use otus_rpc::__wire::{Control, Decoder, Frame, FrameError, HEADER_LEN, encode_raw_frame};

fuzz_target!(|input: (u32, [u8; 4], u8, &[u8])| {
    let (limit, chunk_lens, frames_to_repair, stream) = input;
    let mut stream = stream.to_vec();
    repair_checksums(&mut stream, frames_to_repair);
    let stream = Bytes::from(stream);

    let whole = decode(stream.clone(), limit, &[usize::MAX]);
    assert_eq!(whole, decode(stream.clone(), limit, &chunk_lens.map(|len| usize::from(len) + 1)));

    let (frames, ends_mid_frame) = whole;
    let mut encoded = Vec::new();
    for frame in frames {
        // A control frame is allowed whatever the limit.
        let limit = if frame.header.message_id == 0 { limit.max(24) } else { limit };
        encode_raw_frame(&mut encoded, frame.header, &frame.body, limit).unwrap();
        if let Some(control) = Control::decode(&frame) {
            let mut again = Vec::new();
            control.encode(&mut again);
            let frame = Decoder::new(0).decode(&mut again.into()).unwrap().unwrap();
            assert_eq!(Control::decode(&frame), Some(control));
        }
    }
    assert!(stream.starts_with(&encoded));
    assert_eq!(ends_mid_frame == Ok(false), encoded.len() == stream.len());
});

/// A fuzzer seldom guesses a CRC, and would otherwise not get past the first header.
fn repair_checksums(mut stream: &mut [u8], frames: u8) {
    for _ in 0..frames {
        let Some((header, rest)) = stream.split_first_chunk_mut::<HEADER_LEN>() else { return };
        let len = u32::from_le_bytes(header[12..16].try_into().unwrap()) as usize;
        let (body, rest) = rest.split_at_mut(len.min(rest.len()));
        // An odd call id keeps the body's checksum as it is, most likely wrong.
        if header[8] % 2 == 0 {
            header[16..20].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        }
        let header_crc = crc32fast::hash(&header[..20]);
        header[20..].copy_from_slice(&header_crc.to_le_bytes());
        stream = rest;
    }
}

/// The frames of `stream`, and then either an error or whether it ended within a frame.
fn decode(
    mut stream: Bytes,
    limit: u32,
    chunk_lens: &[usize],
) -> (Vec<Frame>, Result<bool, FrameError>) {
    let mut decoder = Decoder::new(limit);
    let mut frames = Vec::new();
    let mut chunk = Bytes::new();
    let mut chunk_lens = chunk_lens.iter().cycle();
    loop {
        match decoder.decode(&mut chunk) {
            Ok(Some(frame)) => frames.push(frame),
            Ok(None) if stream.is_empty() => return (frames, Ok(decoder.is_mid_frame())),
            Ok(None) => chunk = stream.split_to(stream.len().min(*chunk_lens.next().unwrap())),
            Err(error) => return (frames, Err(error)),
        }
    }
}
