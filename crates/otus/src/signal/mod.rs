//! Signals, and console events on Windows, as operations.
//!
//! ```no_run
//! use otus::{IoContext, signal::SignalSet};
//!
//! let ctx = IoContext::new()?;
//! let requests = SignalSet::termination(&ctx)?;
//! let signal = ctx.block_on(requests.wait())??;
//! println!("stopping on {signal}");
//! # std::io::Result::Ok(())
//! ```

#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(unix, path = "unix.rs")]
mod capture;
mod flags;
mod mailbox;
mod number;
mod set;

pub use flags::Flags;
pub use number::Signal;
pub use set::{SignalSet, Wait};
