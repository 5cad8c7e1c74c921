//! Turning the outcome of a call into its one reply.

use crate::error_reply::{encode_fault, encode_service_error};
use crate::fault::{Fault, FaultCode};
use crate::frame::{EncodeError, Frame, Header, encode_frame};
use serde::{Deserialize, Serialize};
use std::any::Any;
use std::fmt::Display;

/// Where a call's reply goes.
#[derive(Debug)]
pub struct Answer<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub(super) to: Addressee,
}

/// What a reply needs to know of its call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Addressee {
    pub(super) call: Header,
    pub(super) name: &'static str,
    pub(super) limit: u32,
}

impl Answer<'_> {
    /// The arguments in `frame`; or nothing, and the call has been answered.
    #[inline]
    pub fn arguments<'de, A: Deserialize<'de>>(&mut self, frame: &'de Frame) -> Option<A> {
        frame.decode().map_err(|error| self.fault(FaultCode::BAD_BODY, error)).ok()
    }

    /// Replies with a handler's result.
    #[inline]
    pub fn result<T: Serialize, E: Serialize + Display>(&mut self, result: Result<T, E>) {
        let Addressee { call, name, limit } = self.to;
        let encoded = match result {
            Ok(value) => encode_frame(self.out, call.reply(), &value, limit),
            Err(error) => {
                tracing::debug!(call = name, "{}", Fault::new(FaultCode::SERVICE, &error));
                encode_service_error(self.out, call, &error, limit)
            }
        };
        self.check(encoded);
    }

    #[inline]
    pub(super) fn check(&mut self, encoded: Result<(), EncodeError>) {
        if let Err(error) = encoded {
            let is_size = matches!(error, EncodeError::TooLarge { .. });
            let code = if is_size { FaultCode::TOO_LARGE } else { FaultCode::INTERNAL };
            self.fault(code, format_args!("the reply cannot be sent: {error}"));
        }
    }

    #[cold]
    pub(super) fn fault(&mut self, code: FaultCode, cause: impl Display) {
        let Addressee { call, name, .. } = self.to;
        let fault = Fault::new(code, cause);
        match code {
            FaultCode::INTERNAL => tracing::error!(call = name, "{fault}"),
            // A peer can cause the rest at will, and must not be able to fill the log.
            _ => tracing::debug!(call = name, "{fault}"),
        }
        encode_fault(self.out, call, &fault);
    }

    /// The panic's text may hold secrets, so only the log gets it.
    #[cold]
    pub(super) fn panicked(&mut self, payload: &(dyn Any + Send)) {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        self.failed(text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("a panic"));
    }

    #[cold]
    pub(super) fn failed(&mut self, cause: &str) {
        let Addressee { call, name, .. } = self.to;
        tracing::error!(call = name, cause, "the handler did not finish");
        let fault = Fault::new(FaultCode::INTERNAL, "the handler did not finish");
        encode_fault(self.out, call, &fault);
    }
}
