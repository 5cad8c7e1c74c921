use crate::support::{ORDERS, body_of, only_frame};
use otus_rpc::__wire::{
    ByteOrder, CdrErrorKind, EncodeError, ErrorReply, Frame, Header, Kind, decode_error_reply,
    encode_fault, encode_service_error,
};
use otus_rpc::{Fault, FaultCode};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum ScaleError {
    #[error("nothing to scale")]
    Empty,
    #[error("too big")]
    Overflow { max: u64 },
}

fn error_frame(body: &impl Serialize) -> Frame {
    let header = Header { kind: Kind::Error, ..Header::call(1, 2) };
    Frame { header, body: body_of(body, ByteOrder::Little).into() }
}

#[test]
fn fault_answers_its_call_with_a_code_and_a_message() {
    for order in ORDERS {
        let call = Header { order, ..Header::call(40, 2) };
        let fault = Fault::new(FaultCode::UNKNOWN_MESSAGE, "no message has id 40");
        let mut out = Vec::new();
        encode_fault(&mut out, call, &fault);

        let frame = only_frame(&out);
        assert_eq!(frame.header, Header { kind: Kind::Error, ..call });
        assert_eq!(frame.decode(), Ok((2u32, "no message has id 40")));
        assert_eq!(decode_error_reply::<()>(&frame), Ok(ErrorReply { fault, service_error: None }));
    }
}

#[test]
fn service_error_arrives_as_text_and_as_a_value() {
    for order in ORDERS {
        let error = ScaleError::Overflow { max: 9 };
        let mut out = Vec::new();
        encode_service_error(&mut out, Header { order, ..Header::call(1, 2) }, &error, 64).unwrap();

        let reply = decode_error_reply(&only_frame(&out)).unwrap();
        assert_eq!(reply.fault.to_string(), "service error: too big");
        assert_eq!(reply.service_error, Some(error));
    }
}

#[test]
fn service_error_is_held_to_the_limit() {
    let mut out = Vec::new();
    let refused = encode_service_error(&mut out, Header::call(1, 2), &ScaleError::Empty, 8);
    assert_eq!(refused, Err(EncodeError::TooLarge { len: 32, limit: 8 }));
    assert!(out.is_empty());
}

#[test]
fn service_error_of_another_type_keeps_its_message() {
    let new_variant = error_frame(&(1u32, "on fire", 2u32));
    let new_field = error_frame(&(1u32, "on fire", 0u32, true));
    for frame in [new_variant, new_field] {
        let reply = decode_error_reply::<ScaleError>(&frame).unwrap();
        assert_eq!((reply.fault.message(), reply.service_error), ("on fire", None));
    }
}

#[test]
fn unknown_code_is_kept_and_what_follows_ignored() {
    let reply = decode_error_reply::<u8>(&error_frame(&(77u32, "later", 1u8))).unwrap();
    assert_eq!((reply.fault.code().get(), reply.service_error), (77, None));
    assert_eq!(reply.fault.to_string(), "error code 77: later");
}

#[test]
fn error_reply_without_a_message_is_refused() {
    let error = decode_error_reply::<()>(&error_frame(&3u32)).unwrap_err();
    assert_eq!(error.kind(), &CdrErrorKind::Truncated(4));
}

#[test]
fn long_message_is_cut_between_characters() {
    let message = |text: &str| Fault::new(FaultCode::BAD_BODY, text).message().to_owned();
    assert_eq!(message(&"é".repeat(512)), "é".repeat(512));
    assert_eq!(message(&"é".repeat(513)), "é".repeat(510) + "...");
}

#[test]
fn message_cannot_forge_a_log_line() {
    let fault = Fault::new(FaultCode::INTERNAL, "\"é\"\nINFO \x1b[2J");
    assert_eq!(fault.to_string(), r#"internal error: "é"\nINFO \u{1b}[2J"#);
}
