//! Child processes.
//!
//! ```no_run
//! use otus::{IoContext, process::Child};
//! use std::process::{Command, Stdio};
//!
//! let ctx = IoContext::new()?;
//! let mut command = Command::new("date");
//! command.stdout(Stdio::piped());
//! let child = ctx.block_on(Child::start(&ctx, command))??;
//! let output = child.take_stdout().expect("it was piped");
//! let (_, text) = ctx.block_on(output.read_to_end(Vec::new(), 1024))??;
//! let status = ctx.block_on(child.wait())??;
//! # std::io::Result::Ok(())
//! ```

mod child;
mod start;

pub use child::{Child, Wait};
pub use start::Start;
