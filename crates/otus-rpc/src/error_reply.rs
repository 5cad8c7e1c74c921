//! The body of an error reply: a code, a message, and perhaps a service's own error.

use crate::cdr::{CdrError, Reader};
use crate::fault::{Fault, FaultCode};
use crate::frame::{EncodeError, Frame, Header, Kind, encode_frame};
use serde::{Deserialize, Serialize};
use std::fmt::Display;

/// A decoded error reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorReply<E> {
    /// The code and message, which any client can read.
    pub fault: Fault,
    /// The service's own error, if the reply carries one.
    pub service_error: Option<E>,
}

/// Appends an error reply to `call`. It is short, so it is held to no limit.
pub fn encode_fault(out: &mut Vec<u8>, call: Header, fault: &Fault) {
    encode(out, call, fault, &(), u32::MAX).expect("a number and a string have a CDR form");
}

/// Appends an error reply to `call` that carries `error`, both as text and as a value.
///
/// On an error `out` keeps just what it held before.
pub fn encode_service_error<E: Serialize + Display + ?Sized>(
    out: &mut Vec<u8>,
    call: Header,
    error: &E,
    limit: u32,
) -> Result<(), EncodeError> {
    encode(out, call, &Fault::new(FaultCode::SERVICE, error), error, limit)
}

fn encode<E: Serialize + ?Sized>(
    out: &mut Vec<u8>,
    call: Header,
    fault: &Fault,
    detail: &E,
    limit: u32,
) -> Result<(), EncodeError> {
    let body = (fault.code.0, &fault.message, detail);
    encode_frame(out, Header { kind: Kind::Error, ..call }, &body, limit)
}

/// Reads the body of an error reply to a message whose own errors are of type `E`.
///
/// The code and message stand even if what follows them is not an `E`, as when a newer service has
/// added a variant: they say more than a complaint about the encoding would.
pub fn decode_error_reply<'de, E: Deserialize<'de>>(
    frame: &'de Frame,
) -> Result<ErrorReply<E>, CdrError> {
    let mut reader = Reader::new(&frame.body, frame.header.order);
    let fault = Fault { code: FaultCode(reader.read()?), message: reader.read()? };
    let service_error = match fault.code {
        FaultCode::SERVICE => reader.read().ok().filter(|_| reader.finish().is_ok()),
        _ => None,
    };
    Ok(ErrorReply { fault, service_error })
}
