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

mod set;

pub use set::{SignalSet, Wait};

pub use crate::driver::os::signal::{Flags, Signal};
