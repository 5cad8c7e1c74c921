//! Files, whose calls name an offset and cannot be waited for by readiness.
//!
//! A `Request` is one operation, with its buffer. It belongs to its [`Operation`] until the first
//! poll, and then to the file's [`requests`], which lend it to an owned operation for each system
//! call. That keeps the request and the descriptor until it finishes, whatever becomes of the future.

mod backlog;
mod object;
mod operation;
mod position;
mod requests;
mod shared;

pub(crate) use backlog::queued_writes;
pub(crate) use object::Object;
pub(crate) use operation::Operation;
