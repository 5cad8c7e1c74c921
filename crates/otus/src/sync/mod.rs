//! Channels, an event and a semaphore, for tasks and handlers on any executor.
//!
//! They belong to no context. Their waits are [`Operation`](crate::Operation)s, and obey
//! [cancel scopes](crate::FutureExt). A scope's deadline uses the timers of the context that polls
//! the wait; under another runtime's executor, those of [`system`](crate::system).
//!
//! ```
//! use otus::{Executor, IoContext, sync};
//!
//! let ctx = IoContext::new()?;
//! let (sender, receiver) = sync::channel(8);
//! ctx.spawn(async move { sender.send("hoot").await });
//! assert_eq!(ctx.block_on(receiver.recv())??, Some("hoot"));
//! assert_eq!(ctx.block_on(receiver.recv())??, None);
//! # std::io::Result::Ok(())
//! ```

mod channel;
mod error;
mod event;
pub(crate) mod gate;
mod oneshot;
mod queue;
mod semaphore;

pub use channel::{Receiver, Receiving, Sender, Sending, channel};
pub use error::SendError;
pub use event::{Event, EventWait};
pub use oneshot::{OneshotReceiver, OneshotSender, oneshot};
pub use semaphore::{Acquire, Permit, Semaphore};
