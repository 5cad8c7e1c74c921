use crate::support::{frames_in, only_frame, raw_frame};
use allocation_counter::measure;
use bytes::Bytes;
use otus_rpc::__wire::{
    DEFAULT_BODY_LIMIT, Decoder, EncodeError, FrameError, HEADER_LEN, Header, encode_frame,
    encode_raw_frame,
};
use serde::{Serialize, Serializer, ser};
use std::panic::{AssertUnwindSafe, catch_unwind};

fn call() -> Header {
    Header::call(3, 9)
}

/// An empty frame with `field` written at `offset`, under a correct header CRC.
fn header_with(offset: usize, field: &[u8]) -> Bytes {
    let mut header = raw_frame(call(), b"");
    header[offset..][..field.len()].copy_from_slice(field);
    let crc = crc32fast::hash(&header[..20]);
    header[20..].copy_from_slice(&crc.to_le_bytes());
    header.into()
}

fn header_announcing(body_len: u32) -> Bytes {
    header_with(12, &body_len.to_le_bytes())
}

#[test]
fn body_within_one_chunk_is_not_copied() {
    let stream = Bytes::from(raw_frame(call(), b"hoot"));
    for split in [0, 10, HEADER_LEN] {
        let mut decoder = Decoder::default();
        assert_eq!(decoder.decode(&mut stream.slice(..split)), Ok(None));
        let frame = decoder.decode(&mut stream.slice(split..)).unwrap().unwrap();
        assert_eq!(frame.body.as_ptr_range(), stream[HEADER_LEN..].as_ptr_range());
    }
}

#[test]
fn small_calls_are_read_and_answered_without_allocating() {
    let mut calls = Vec::new();
    for id in 0..16 {
        encode_frame(&mut calls, Header::call(1, id), &("add", id, 1u32), 64).unwrap();
    }
    let calls = Bytes::from(calls);
    let mut chunk = calls.clone();
    let mut decoder = Decoder::default();
    let mut replies = Vec::with_capacity(1024);
    let allocations = measure(|| {
        while let Some(frame) = decoder.decode(&mut chunk).unwrap() {
            let (_, a, b): (&str, u32, u32) = frame.decode().unwrap();
            encode_frame(&mut replies, frame.header.reply(), &(a + b), 64).unwrap();
        }
    });
    assert_eq!(allocations.count_total, 0);
    let sums = frames_in(&replies, 7).unwrap().into_iter().map(|f| f.decode::<u32>().unwrap());
    assert!(sums.eq(1..=16));
}

#[test]
fn memory_follows_the_bytes_received_not_the_length_announced() {
    let mut header = header_announcing(DEFAULT_BODY_LIMIT);
    let mut decoder = Decoder::default();
    assert_eq!(measure(|| assert_eq!(decoder.decode(&mut header), Ok(None))).count_total, 0);
    let trickle = measure(|| {
        for _ in 0..10_000 {
            assert_eq!(decoder.decode(&mut Bytes::from_static(b"x")), Ok(None));
        }
    });
    assert!((10_000..=20_000).contains(&trickle.bytes_current), "{trickle:?}");
    assert!(trickle.count_total <= 14, "{trickle:?}");
}

#[test]
fn decoder_keeps_no_memory_after_a_split_frame() {
    let stream = Bytes::from(raw_frame(call(), &[7; 5000]));
    let (mut first, mut second) = (stream.slice(..100), stream.slice(100..));
    let mut decoder = Decoder::default();
    let allocations = measure(|| {
        assert_eq!(decoder.decode(&mut first), Ok(None));
        assert_eq!(decoder.decode(&mut second).unwrap().unwrap().body, [7; 5000][..]);
    });
    assert_eq!(allocations.bytes_current, 0);
}

#[test]
fn decoder_is_mid_frame_from_the_first_byte_until_the_last() {
    for body in [&b""[..], b"hoot"] {
        let stream = Bytes::from(raw_frame(call(), body));
        let mut decoder = Decoder::default();
        assert_eq!(decoder.decode(&mut Bytes::new()), Ok(None));
        assert!(!decoder.is_mid_frame());
        for end in 1..=stream.len() {
            let frame = decoder.decode(&mut stream.slice(end - 1..end)).unwrap();
            assert_eq!(frame.is_some(), end == stream.len());
            assert_eq!(decoder.is_mid_frame(), end < stream.len());
        }
    }
}

#[test]
fn default_limit_is_sixteen_mebibytes() {
    let limit = 16_777_216;
    assert_eq!(Decoder::default().decode(&mut header_announcing(limit)), Ok(None));
    for len in [limit + 1, u32::MAX] {
        let refused = Decoder::default().decode(&mut header_announcing(len));
        assert_eq!(refused, Err(FrameError::TooLarge { header: call(), len, limit }));
    }
}

#[test]
fn new_limit_applies_to_the_next_frame_of_the_same_chunk() {
    let frames = [4, 100, 100].map(|len| raw_frame(call(), &vec![0; len]));
    let mut chunk = Bytes::from(frames.concat());
    let mut decoder = Decoder::new(4);
    assert_eq!(decoder.decode(&mut chunk).unwrap().unwrap().body.len(), 4);
    decoder.set_limit(100);
    assert_eq!(decoder.decode(&mut chunk).unwrap().unwrap().body.len(), 100);
    decoder.set_limit(99);
    let refused = decoder.decode(&mut chunk).unwrap_err();
    assert_eq!(refused.to_string(), "a body of 100 bytes is over the limit of 99");
}

#[test]
fn other_protocols_are_refused_without_waiting_for_a_whole_header() {
    assert_eq!(frames_in(b"G", 1), Err(FrameError::Magic));
    assert_eq!(frames_in(b"OTUX", 1), Err(FrameError::Magic));
    assert_eq!(frames_in(b"OTUS\x02", 1), Err(FrameError::Version(2)));
}

#[test]
fn only_the_six_documented_flag_values_are_accepted() {
    for flags in 0..=u8::MAX {
        let header = header_with(5, &[flags]);
        if [0, 1, 3, 4, 5, 7].contains(&flags) {
            assert_eq!(raw_frame(only_frame(&header).header, b""), header);
        } else {
            assert_eq!(frames_in(&header, HEADER_LEN), Err(FrameError::Flags(flags)));
        }
    }
}

#[test]
fn every_flipped_bit_is_caught_and_its_cause_named() {
    let intact = raw_frame(call(), b"long-eared");
    for bit in 0..intact.len() * 8 {
        let mut stream = intact.clone();
        stream[bit / 8] ^= 1 << (bit % 8);
        let cause = match bit / 8 {
            0..4 => "wrong magic",
            4 => "wrong version",
            5..HEADER_LEN => "wrong header CRC",
            _ => "wrong body CRC",
        };
        for chunk_len in [1, 10, stream.len()] {
            let error = frames_in(&stream, chunk_len).unwrap_err().to_string();
            assert!(error.starts_with(cause), "bit {bit}: {error}");
        }
    }
}

#[test]
fn frames_before_an_error_are_delivered_and_none_after() {
    let good = raw_frame(call(), b"hoot");
    let mut chunk = Bytes::from([&good[..], b"junk"].concat());
    let mut decoder = Decoder::default();
    assert_eq!(decoder.decode(&mut chunk).unwrap().unwrap().body, "hoot");
    assert_eq!(decoder.decode(&mut chunk), Err(FrameError::Magic));
    assert_eq!(decoder.decode(&mut good.into()), Err(FrameError::Magic));
}

enum Unwritable {
    Fails,
    Panics,
}

impl Serialize for Unwritable {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Fails => Err(ser::Error::custom("not today")),
            Self::Panics => panic!("not today"),
        }
    }
}

#[test]
fn frame_that_cannot_be_written_leaves_the_buffer_as_it_was() {
    let mut out = Vec::new();
    encode_frame(&mut out, call(), &1u64, 8).unwrap();
    let before = out.clone();

    let too_large = Err(EncodeError::TooLarge { len: 8, limit: 7 });
    assert_eq!(encode_frame(&mut out, call(), &1u64, 7), too_large);
    assert_eq!(encode_raw_frame(&mut out, call(), &[0; 8], 7), too_large);
    let failed = encode_frame(&mut out, call(), &(1, Unwritable::Fails), 64);
    assert_eq!(failed.unwrap_err().to_string(), "not today");
    let panics = || encode_frame(&mut out, call(), &(1, Unwritable::Panics), 64);
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());

    assert_eq!(out, before);
}
