//! The codes that the C functions return, and the message that goes with a failure.

use crate::{CallError, Error};
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

const OK: c_int = 0;
const NOT_FOUND: c_int = 1;
const DENIED: c_int = 2;
pub(super) const INVALID: c_int = 3;
pub(super) const CONNECTION: c_int = 4;
const FAILED: c_int = 5;
const CONFLICT: c_int = 6;
const CANNOT_RESUME: c_int = 7;
pub(super) const NO_CHANGE: c_int = 8;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

pub(super) struct Failure(pub(super) c_int, pub(super) String);

impl From<CallError<Error>> for Failure {
    fn from(error: CallError<Error>) -> Self {
        use {CallError::*, Error::*};
        let code = match &error {
            Service(NotFound(_)) => NOT_FOUND,
            Service(LoginFailed | LoginRevoked | Forbidden { .. } | ReadOnly | Replaced) => DENIED,
            Service(EmptyKey | TooLarge { .. }) | BadArguments(_) => INVALID,
            Service(Conflict(_)) => CONFLICT,
            Service(
                TooFarBehind { .. } | NoSuchWrite { .. } | AnotherHistory(_) | AmbiguousWrite(_),
            ) => CANNOT_RESUME,
            Service(Closing | TooManyLogins) | Disconnected(_) | TimedOut => CONNECTION,
            Fault(fault) if fault.code() == otus_rpc::FaultCode::CLOSING => CONNECTION,
            _ => FAILED,
        };
        Self(code, error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let refusal = error.downcast::<CallError<Error>>();
        refusal.map_or_else(
            |error| match error.kind() {
                io::ErrorKind::PermissionDenied => Self(DENIED, error.to_string()),
                _ => Self(CONNECTION, error.to_string()),
            },
            Self::from,
        )
    }
}

/// Turns a failure, or a panic, into a code and this thread's message.
pub(super) fn status(work: impl FnOnce() -> Result<(), Failure>) -> c_int {
    let panicked = |_| Err(Failure(FAILED, "the client library panicked".into()));
    let Err(Failure(code, message)) = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
    else {
        return OK;
    };
    let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
    // It is gone if the thread is exiting.
    _ = LAST_ERROR.try_with(|last| last.replace(message));
    code
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
