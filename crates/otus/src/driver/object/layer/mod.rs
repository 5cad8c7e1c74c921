//! A stream on top of another, such as TLS.
//!
//! A [`Layer`] has an inbox and an outbox of its own, and so keeps every promise that a socket does.
//! All that it needs of what lies beneath are three narrow parts. An [`Inlet`] supplies its input. An
//! [`Encoder`] turns its messages into bytes, and an [`Outlet`] sends those.

mod object;
mod parts;
mod sender;

pub(crate) use object::Layer;
pub(crate) use parts::{Encoder, Inlet, Outlet, Pieces};
pub(crate) use sender::{Beneath, Ending};
