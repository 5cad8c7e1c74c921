//! The non-blocking system calls, under the same names on every platform.

#[cfg(unix)]
mod unix;

#[cfg(unix)]
pub(crate) use unix::*;
