//! Any bytes are either refused or give a value that survives being written and read again.

#![no_main]

#[path = "../../crates/otus-rpc/tests/wire/value.rs"]
mod value;

use bytes::Bytes;
use libfuzzer_sys::fuzz_target;
use otus_rpc::__wire::{
    ByteOrder, CdrError, CdrErrorKind, Frame, Header, Kind, decode_body, decode_error_reply,
    encode_body,
};
use value::Value;

fuzz_target!(|body: &[u8]| {
    for (order, other) in [(ByteOrder::Little, ByteOrder::Big), (ByteOrder::Big, ByteOrder::Little)]
    {
        let header = Header { kind: Kind::Error, order, ..Header::call(1, 1) };
        let frame = Frame { header, body: Bytes::copy_from_slice(body) };
        if let Ok(reply) = decode_error_reply::<Value>(&frame) {
            assert!(!reply.fault.to_string().contains(char::is_control));
        }

        let Ok(value) = frame.decode::<Value>() else { continue };
        match encode(&value, other) {
            // Bytes are compared, not values, because a NaN is not equal to itself.
            Ok(written) => {
                assert_eq!(encode(&decode_body(&written, other).unwrap(), other), Ok(written));
            }
            // Without its repeated map keys, a body may be too short for its empty elements.
            Err(error) => assert!(matches!(error.kind(), CdrErrorKind::TooManyElements(_))),
        }
    }
});

fn encode(value: &Value, order: ByteOrder) -> Result<Vec<u8>, CdrError> {
    let mut body = Vec::new();
    encode_body(&mut body, order, value).map(|()| body)
}
