//! The rules that every stream shares, whether it is a socket, a file or TLS.
//!
//! Nothing here makes a system call. An [`Inbox`] holds input until one of the [`Readers`] takes it
//! with a [`Consumer`]. An [`Outbox`] holds messages until their owner has sent them, and a
//! [`Linger`] says when to give up on those that nobody waits for. All of these are plain data under
//! their owner's lock, and check their invariants in debug builds.
//!
//! [`Write`] is the future behind every entry of an outbox. [`SuppliedRead`] is the future behind the
//! reads of a stream that must leave its lock to get more input, and [`Intake`] is its state.

mod consumer;
mod inbox;
mod intake;
mod linger;
mod offer;
mod outbox;
mod overdue;
mod places;
mod readers;
mod supplied_read;
mod write;

pub(crate) use consumer::Consumer;
pub(crate) use inbox::Inbox;
pub(crate) use intake::{Intake, Supplier};
pub(crate) use linger::{Linger, Progress, QUIET};
pub(crate) use offer::{FULL_BATCH, LONGEST_COPIED, Offer, Refusal};
pub(crate) use outbox::{Content, Entry, Extent, Outbox, Stage, finishing_writes};
pub(super) use readers::{Readers, Waiter};
pub(crate) use supplied_read::SuppliedRead;
pub(super) use write::Place;
pub(crate) use write::{Admission, Outcome, Sink, Write};
