//! Child processes.
//!
//! ```no_run
//! use otus::{IoContext, process::Child};
//! use std::process::{Command, Stdio};
//!
//! let ctx = IoContext::new()?;
//! let child = Child::spawn(&ctx, Command::new("date").stdout(Stdio::piped()))?;
//! let output = child.take_stdout().expect("it was piped");
//! let (_, text) = ctx.block_on(output.read_to_end(Vec::new(), 1024))??;
//! let status = ctx.block_on(child.wait())??;
//! # std::io::Result::Ok(())
//! ```

mod child;

pub use child::{Child, Wait};
