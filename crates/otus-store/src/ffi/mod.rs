//! The C interface. `include/otus_store.h` documents it, and is the safety contract of each function.
//!
//! A pointer to one object arrives as an `Option` of a reference or a box, which has the same layout.

use crate::{BlockingClient, CallError, Endpoint, Entry, Error, ListRequest};
use otus::tls::{ClientConfig, Roots};
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{io, ptr, slice};

const OK: c_int = 0;
const NOT_FOUND: c_int = 1;
const DENIED: c_int = 2;
const INVALID: c_int = 3;
const CONNECTION: c_int = 4;
const FAILED: c_int = 5;

type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;
type Visitor = unsafe extern "C" fn(*mut c_void, *const u8, usize, i64) -> bool;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

struct Failure(c_int, String);

impl From<CallError<Error>> for Failure {
    fn from(error: CallError<Error>) -> Self {
        use {CallError::*, Error::*};
        let code = match &error {
            Service(NotFound(_)) => NOT_FOUND,
            Service(LoginFailed | LoginRevoked | Forbidden { .. } | ReadOnly) => DENIED,
            Service(EmptyKey | TooLarge { .. }) | BadArguments(_) => INVALID,
            Service(Closing) | Disconnected(_) | TimedOut => CONNECTION,
            Fault(fault) if fault.code() == otus_rpc::FaultCode::CLOSING => CONNECTION,
            _ => FAILED,
        };
        Self(code, error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let refusal = error.downcast::<CallError<Error>>();
        refusal.map_or_else(|error| Self(CONNECTION, error.to_string()), Self::from)
    }
}

/// Turns a failure, or a panic, into a code and this thread's message.
fn status(work: impl FnOnce() -> Result<(), Failure>) -> c_int {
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

fn given<T>(name: &str, argument: Option<T>) -> Result<T, Failure> {
    argument.ok_or_else(|| Failure(INVALID, format!("`{name}` is NULL")))
}

/// A `const char *` argument. Only C makes these, and it promises a null or a terminated string
/// that lasts for the call.
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn get(&self, name: &str) -> Result<&str, Failure> {
        // SAFETY: the pointer is not null, so the caller has promised a string.
        let text = given(name, (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }))?;
        text.to_str().map_err(|_| Failure(INVALID, format!("`{name}` is not UTF-8")))
    }
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_open(
    address: Text,
    user: Text,
    password: Text,
    ca_file: Text,
    store: Out<Option<Box<BlockingClient>>>,
) -> c_int {
    status(|| {
        let store = given("store", store)?.write(None);
        let mut endpoint =
            Endpoint::new(address.get("address")?, user.get("user")?, password.get("password")?);
        if !ca_file.0.is_null() {
            let config = Roots::from_pem_file(ca_file.get("ca_file")?)
                .and_then(|roots| ClientConfig::builder().roots(roots).build());
            endpoint = endpoint.tls(&config.map_err(|error| Failure(INVALID, error.to_string()))?);
        }
        *store = Some(Box::new(BlockingClient::open(&endpoint)?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_close(store: Option<Box<BlockingClient>>) {
    drop(store);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn otus_store_put(
    store: Option<&BlockingClient>,
    key: Text,
    value: *const u8,
    size: usize,
) -> c_int {
    status(|| {
        let value = match size {
            0 => &[],
            _ => {
                given("value", (!value.is_null()).then_some(()))?;
                let limit = crate::limits::MAX_VALUE_BYTES;
                crate::error::check_limit("bytes in the value", size, limit)
                    .map_err(CallError::Service)?;
                // SAFETY: the pointer is not null, so the caller has promised `size` bytes.
                unsafe { slice::from_raw_parts(value, size) }
            }
        };
        Ok(given("store", store)?.put(key.get("key")?, value)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_get(
    store: Option<&BlockingClient>,
    key: Text,
    value: Out<*mut u8>,
    size: Out<usize>,
) -> c_int {
    status(|| {
        let value = value.map(|value| value.write(ptr::null_mut()));
        let size = given("size", size)?.write(0);
        let value = given("value", value)?;
        let found = given("store", store)?.get(key.get("key")?)?;
        (*value, *size) = (Box::into_raw(terminated(&found)).cast(), found.len());
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn otus_store_free(value: *mut u8, size: usize) {
    if !value.is_null() {
        // SAFETY: the caller has promised the box that `otus_store_get` made, and its size.
        drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(value, size + 1)) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_delete(store: Option<&BlockingClient>, key: Text) -> c_int {
    status(|| Ok(given("store", store)?.delete(key.get("key")?)?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn otus_store_list(
    store: Option<&BlockingClient>,
    prefix: Text,
    recursive: bool,
    visit: Option<Visitor>,
    context: *mut c_void,
) -> c_int {
    status(|| {
        let (store, visit) = (given("store", store)?, given("visit", visit)?);
        let mut request = ListRequest { recursive, ..ListRequest::new(prefix.get("prefix")?) };
        loop {
            let page = store.list(request.clone())?;
            for entry in &page.entries {
                let size = if let Entry::Record { size, .. } = entry { *size as i64 } else { -1 };
                let name = terminated(entry.name().as_bytes());
                // SAFETY: the caller has promised a visitor that takes its own `context`.
                if !unsafe { visit(context, name.as_ptr(), name.len() - 1, size) } {
                    return Ok(());
                }
            }
            let Some(next) = page.next else { return Ok(()) };
            request.start = next;
        }
    })
}

fn terminated(bytes: &[u8]) -> Box<[u8]> {
    [bytes, &[0]].concat().into()
}
