//! Files, whose calls name an offset and cannot be waited for by readiness.
//!
//! A `Request` is one such call, or a few, with its buffer. A file's [`requests`] run side by side, and
//! lend each to an owned operation for each system call. That keeps the request and the descriptor until
//! it finishes, whatever becomes of the future. A positioned [`Operation`] is one request. The
//! [`streamed`] side has the inbox and the outbox of any stream, and makes requests at its position.

mod backlog;
mod object;
mod operation;
mod requests;
mod shared;
mod streamed;
mod transfer;

pub(crate) use backlog::queued_writes;
pub(crate) use object::Object;
pub(crate) use operation::Operation;
pub(crate) use streamed::Message;
pub(crate) use transfer::Transfer;
