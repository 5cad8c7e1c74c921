use crate::support::{ORDERS, body_of, hex, read_error, write_error};
use crate::value::{Marker, Pair, Value};
use bytes::Bytes;
use otus_rpc::__wire::{ByteOrder, CdrErrorKind, decode_body};
use serde::{Deserialize, Serialize, Serializer, de::DeserializeOwned};
use std::{collections::BTreeMap, fmt::Debug, net::Ipv4Addr};

#[track_caller]
fn assert_form<T: Serialize + DeserializeOwned + PartialEq + Debug>(
    value: T,
    little: &str,
    big: &str,
) {
    for (order, body) in ORDERS.into_iter().zip([hex(little), hex(big)]) {
        assert_eq!(body_of(&value, order), body);
        assert_eq!(decode_body::<T>(&body, order).unwrap(), value);
    }
}

#[test]
fn numbers_are_aligned_to_their_size_up_to_eight() {
    assert_form(Pair(1, 0x0203), "1 0 3 2", "1 0 2 3");
    assert_form((true, -2i32), "1 0 0 0 fe ff ff ff", "1 0 0 0 ff ff ff fe");
    assert_form((1u8, 2u64), "1 0 0 0 0 0 0 0 2 0 0 0 0 0 0 0", "1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 2");
    assert_form(
        (1u8, 2u128),
        "1 0 0 0 0 0 0 0  2 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0",
        "1 0 0 0 0 0 0 0  0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 2",
    );
}

#[test]
fn text_is_utf8_with_a_counted_terminator() {
    assert_form(String::new(), "1 0 0 0 0", "0 0 0 1 0");
    assert_form(String::from("é\0x"), "5 0 0 0 c3 a9 0 78 0", "0 0 0 5 c3 a9 0 78 0");
    assert_form('🦉', "89 f9 1 0", "0 1 f9 89");
    assert_eq!(decode_body(&[0; 4], ByteOrder::Little), Ok(""));
}

#[test]
fn collections_are_counted_and_arrays_are_not() {
    assert_form(vec![7u8, 8], "2 0 0 0 7 8", "0 0 0 2 7 8");
    assert_form(Bytes::from_static(&[7, 8]), "2 0 0 0 7 8", "0 0 0 2 7 8");
    assert_form(Vec::<u64>::new(), "0 0 0 0", "0 0 0 0");
    assert_form(BTreeMap::from([(7u8, 8u16)]), "1 0 0 0 7 0 8 0", "0 0 0 1 7 0 0 8");
    assert_form([7u8, 8], "7 8", "7 8");
}

#[test]
fn options_and_enums_are_unions_and_units_are_nothing() {
    assert_form(None::<u16>, "0", "0");
    assert_form(Some(5u16), "1 0 5 0", "1 0 0 5");
    assert_form(Value::Nothing, "0 0 0 0", "0 0 0 0");
    assert_form(Value::Flag(true), "4 0 0 0 1", "0 0 0 4 1");
    assert_form(((), Marker), "", "");
    assert_form(vec![(); 3], "3 0 0 0", "0 0 0 3");
}

#[test]
fn types_with_a_compact_form_use_it() {
    assert_form(Ipv4Addr::LOCALHOST, "7f 0 0 1", "7f 0 0 1");
}

#[test]
fn aliases_and_skipped_fields_take_no_bytes() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Renamed {
        #[serde(alias = "old")]
        new: u8,
        #[serde(skip)]
        cache: u8,
    }
    assert_form((Renamed { new: 1, cache: 0 }, 2u8), "1 2", "1 2");
}

#[test]
fn sequence_of_unknown_length_is_counted() {
    struct Odd;
    impl Serialize for Odd {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq((0u8..6).filter(|n| n % 2 == 1))
        }
    }
    assert_eq!(body_of(&Odd, ByteOrder::Big), hex("0 0 0 3 1 3 5"));
}

#[test]
fn strings_and_byte_strings_borrow_from_the_body() {
    let body = hex("4 0 0 0 6f 77 6c 0  1 0 0 0 9");
    let (text, bytes): (&str, &[u8]) = decode_body(&body, ByteOrder::Little).unwrap();
    assert_eq!(text.as_bytes().as_ptr_range(), body[4..7].as_ptr_range());
    assert_eq!(bytes.as_ptr_range(), body[12..].as_ptr_range());
}

#[test]
fn attributes_that_need_names_on_the_wire_are_refused() {
    #[derive(Debug, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Nothing,
    }
    #[derive(Debug, Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Nothing,
    }
    #[derive(Debug, Deserialize)]
    #[serde(tag = "type", content = "value")]
    enum Adjacent {
        Nothing,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        rest: BTreeMap<String, u8>,
    }
    #[derive(Serialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<u8>,
    }
    let flattened = Flattened { rest: [("a".into(), 1)].into() };
    for error in [
        read_error::<Untagged>(&[]),
        read_error::<Tagged>(&[]),
        read_error::<Adjacent>(&[0; 4]),
        read_error::<Flattened>(&body_of(&flattened, ByteOrder::Little)),
        write_error(&Sparse { note: None }),
    ] {
        assert!(matches!(error, CdrErrorKind::Unsupported(_)), "{error}");
    }
}
