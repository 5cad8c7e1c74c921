//! Waiting for several things at once.
//!
//! [`all`], [`all_ok`], [`first`] and [`first_ok`] poll a tuple, an array or a `Vec` of futures in
//! the caller's task. Once a group is decided it cancels the other members and waits for them, so
//! every result and buffer comes back. A [`TaskGroup`] does the like for spawned tasks. [`race`]
//! drops its losers instead, and so takes any futures.
//!
//! ```
//! use otus::{IoContext, group, sync, time};
//! use std::time::Duration;
//!
//! let ctx = IoContext::new()?;
//! let (sender, _receiver) = sync::channel(0);
//! let race = group::first((sender.send("unheard"), time::sleep(&ctx, Duration::from_millis(1))));
//! let finished = ctx.block_on(race)?;
//! assert_eq!(finished.decided_by(), Some(1));
//! let (sent, _slept) = finished.into_results();
//! assert_eq!(sent.unwrap_err().into_message(), "unheard");
//! # std::io::Result::Ok(())
//! ```

mod interrupting;
mod joined;
mod members;
mod race;
mod tasks;
mod wakers;

pub use joined::{Finished, Group, all, all_ok, first, first_ok};
pub use members::{InterruptibleMembers, Members, TryMembers};
pub use race::{Race, Winner, race};
pub use tasks::TaskGroup;
