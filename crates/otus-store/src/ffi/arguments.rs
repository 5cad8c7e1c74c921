//! Arguments as C passes them.
//!
//! A pointer to one object arrives as an `Option` of a reference or a box, which has the same layout.

use super::status::{Failure, INVALID};
use crate::CallError;
use crate::error::check_limit;
use crate::limits::MAX_VALUE_BYTES;
use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::slice;
use std::time::Duration;

pub(super) const EDIT_PUT: c_int = 1;
pub(super) const EDIT_DELETE: c_int = 2;

pub(super) type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

pub(super) fn given<T>(name: &str, argument: Option<T>) -> Result<T, Failure> {
    argument.ok_or_else(|| Failure(INVALID, format!("`{name}` is NULL")))
}

/// A `const char *` argument. Only C makes these, and it promises a null or a terminated string
/// that lasts for the call.
#[repr(transparent)]
pub(super) struct Text(*const c_char);

impl Text {
    pub(super) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub(super) fn get(&self, name: &str) -> Result<&str, Failure> {
        // SAFETY: the pointer is not null, so the caller has promised a string.
        let text = given(name, (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }))?;
        text.to_str().map_err(|_| Failure(INVALID, format!("`{name}` is not UTF-8")))
    }
}

/// The `count` things at `start`, which may be null if there are none.
///
/// # Safety
/// Unless `start` is null, it points to `count` things that last for `'a`.
pub(super) unsafe fn array<'a, T>(
    name: &str,
    start: *const T,
    count: usize,
) -> Result<&'a [T], Failure> {
    if count == 0 {
        return Ok(&[]);
    }
    given(name, (!start.is_null()).then_some(()))?;
    // SAFETY: the pointer is not null, so the caller has promised `count` things.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

/// A record's value. One past the limit is refused unread.
///
/// # Safety
/// As for [`array`].
pub(super) unsafe fn value<'a>(
    name: &str,
    start: *const u8,
    size: usize,
) -> Result<&'a [u8], Failure> {
    check_limit("bytes in the value", size, MAX_VALUE_BYTES).map_err(CallError::Service)?;
    // SAFETY: the caller has made the same promise.
    unsafe { array(name, start, size) }
}

/// `OTUS_STORE_FOREVER` is the greatest number.
pub(super) fn timeout(milliseconds: u32) -> Duration {
    if milliseconds == u32::MAX {
        Duration::MAX
    } else {
        Duration::from_millis(milliseconds.into())
    }
}

pub(super) fn terminated(bytes: &[u8]) -> Box<[u8]> {
    [bytes, &[0]].concat().into()
}
