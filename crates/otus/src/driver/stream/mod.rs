//! The rules that every stream shares, whether it is a socket, a file or TLS.
//!
//! Nothing here makes a system call. An [`Inbox`] holds input until one of the [`Readers`] takes it
//! with a [`Consumer`]. An [`Outbox`] holds messages until their owner has sent them, and a
//! [`Linger`] says when to give up on those that nobody waits for. All of these are plain data under
//! their owner's lock, and check their invariants in debug builds.
//!
//! [`Write`] is the future behind every entry of an outbox, and [`ReadFrom`] that behind every read.
//! A stream that must leave its lock to get more input has an [`Intake`], and a [`SuppliedFeed`] for
//! each read.

mod consumer;
mod inbox;
mod intake;
mod linger;
mod offer;
mod outbox;
mod overdue;
mod places;
mod read;
mod readers;
mod supplied_read;
mod write;

pub(crate) use consumer::Consumer;
pub(crate) use inbox::Inbox;
pub(crate) use intake::{Intake, Supplier};
pub(crate) use linger::{Linger, Progress, QUIET};
pub(crate) use offer::{FULL_BATCH, LONGEST_COPIED, Offer, Refusal};
pub(crate) use outbox::{Content, Entry, Extent, Outbox, Stage, finishing_writes};
pub(crate) use read::{Feed, ReadFrom};
pub(super) use readers::{Readers, Waiter};
pub(crate) use supplied_read::SuppliedFeed;
pub(super) use write::Place;
pub(crate) use write::{Admission, Outcome, Sink, Write};
