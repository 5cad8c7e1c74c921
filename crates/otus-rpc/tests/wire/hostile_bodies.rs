use crate::support::{body_of, hex, read_error, write_error};
use crate::value::Value;
use allocation_counter::measure;
use bytes::Bytes;
use otus_rpc::__wire::{ByteOrder, CdrErrorKind, MAX_DEPTH, SPARE_ELEMENTS, decode_body};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;

#[test]
fn malformed_values_are_refused_with_their_cause() {
    assert_eq!(read_error::<(u8, u32)>(&[0; 5]), CdrErrorKind::Truncated(3));
    assert_eq!(read_error::<u8>(&[0; 3]), CdrErrorKind::TrailingBytes(2));
    assert_eq!(read_error::<bool>(&[2]), CdrErrorKind::InvalidBool(2));
    assert_eq!(read_error::<Option<u8>>(&[2, 0]), CdrErrorKind::InvalidBool(2));
    assert_eq!(read_error::<char>(&hex("0 d8 0 0")), CdrErrorKind::InvalidChar(0xd800));
    assert_eq!(read_error::<String>(&hex("1 0 0 0 61")), CdrErrorKind::UnterminatedString);
    assert_eq!(read_error::<String>(&hex("2 0 0 0 ff 0")), CdrErrorKind::InvalidUtf8);
    let unknown_variant = read_error::<Value>(&hex("63 0 0 0")).to_string();
    assert!(unknown_variant.contains("`99`, expected variant index"), "{unknown_variant}");
}

#[test]
fn error_says_how_far_reading_came() {
    let error = decode_body::<(u32, bool)>(&hex("0 0 0 0 7"), ByteOrder::Little).unwrap_err();
    assert_eq!(error.to_string(), "a boolean must be 0 or 1, not 7 (after 5 bytes of the body)");
}

#[track_caller]
fn assert_refused_without_allocating<T: DeserializeOwned + Debug>(body: &[u8]) {
    let allocations = measure(|| {
        let error = read_error::<T>(body);
        assert!(matches!(error, CdrErrorKind::Truncated(_) | CdrErrorKind::TooManyElements(_)));
    });
    assert_eq!(allocations.count_total, 1, "only the error itself is allocated");
}

#[test]
fn lengths_beyond_the_body_are_refused_before_allocating() {
    for len in [1, 1000, 1 << 20, u32::MAX] {
        let body = len.to_le_bytes();
        assert_refused_without_allocating::<String>(&body);
        assert_refused_without_allocating::<Bytes>(&body);
        assert_refused_without_allocating::<Vec<u64>>(&body);
        assert_refused_without_allocating::<HashMap<u8, String>>(&body);
    }
}

#[test]
fn empty_elements_are_limited_alike_in_both_directions() {
    let most = 4 + SPARE_ELEMENTS;
    let body = body_of(&vec![(); most], ByteOrder::Little);
    assert_eq!(decode_body(&body, ByteOrder::Little), Ok(vec![(); most]));

    let refused = CdrErrorKind::TooManyElements(most + 1);
    assert_eq!(write_error(&vec![(); most + 1]), refused);
    assert_eq!(read_error::<Vec<()>>(&(most as u32 + 1).to_le_bytes()), refused);
    assert_refused_without_allocating::<Vec<()>>(&[0xff; 4]);
    assert_refused_without_allocating::<BTreeMap<(), ()>>(&[0xff; 4]);
}

#[test]
fn nested_counts_share_one_allowance() {
    // Each count alone is plausible for these 4,004 bytes; together they claim a million elements.
    let body = 1000u32.to_le_bytes().repeat(1001);
    assert_eq!(read_error::<Vec<Vec<()>>>(&body), CdrErrorKind::TooManyElements(6000));
}

#[test]
fn body_that_is_all_elements_is_within_the_allowance() {
    let dense = vec![vec![1u8; 5000]; 20];
    assert_eq!(decode_body(&body_of(&dense, ByteOrder::Big), ByteOrder::Big), Ok(dense));
}

/// Each variant recurses by another route through the codec.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Nest {
    End,
    Newtype(Box<Nest>),
    Tuple(Box<Nest>, ()),
    Struct { inner: Box<Nest> },
    Option(Option<Box<Nest>>),
    Sequence(Vec<Nest>),
    Map(BTreeMap<(), Nest>),
    Wrapped(Wrapped),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Wrapped(Box<Nest>);

#[test]
fn nesting_is_limited_alike_in_both_directions() {
    type Wrap = fn(Nest) -> Nest;
    let levels_and_routes: [(u32, Wrap); 7] = [
        (1, |inner| Nest::Newtype(inner.into())),
        (1, |inner| Nest::Tuple(inner.into(), ())),
        (1, |inner| Nest::Struct { inner: inner.into() }),
        (2, |inner| Nest::Option(Some(inner.into()))),
        (2, |inner| Nest::Sequence(vec![inner])),
        (2, |inner| Nest::Map([((), inner)].into())),
        (2, |inner| Nest::Wrapped(Wrapped(inner.into()))),
    ];
    for (levels, wrap) in levels_and_routes {
        let deepest = (0..MAX_DEPTH / levels).fold(Nest::End, |inner, _| wrap(inner));
        let body = body_of(&deepest, ByteOrder::Little);
        assert_eq!(decode_body(&body, ByteOrder::Little).as_ref(), Ok(&deepest));

        assert_eq!(write_error(&(deepest,)), CdrErrorKind::TooDeep);
        assert_eq!(read_error::<(Nest,)>(&body), CdrErrorKind::TooDeep);
    }
}

#[test]
fn megabytes_of_nesting_do_not_overflow_the_stack() {
    assert_eq!(read_error::<Nest>(&1u32.to_le_bytes().repeat(1 << 20)), CdrErrorKind::TooDeep);
}
