//! Pipes, the standard streams, and descriptors or handles that were opened elsewhere.
//!
//! ```no_run
//! use otus::{IoContext, pipe::PipeReader};
//! use std::process::{Command, Stdio};
//!
//! let ctx = IoContext::new()?;
//! let mut child = Command::new("date").stdout(Stdio::piped()).spawn()?;
//! let output = PipeReader::adopt(&ctx, child.stdout.take().unwrap())?;
//! while let Some(chunk) = ctx.block_on(output.recv())?? {
//!     print!("{}", String::from_utf8_lossy(&chunk));
//! }
//! child.wait()?;
//! # std::io::Result::Ok(())
//! ```

#[cfg(windows)]
mod named;
mod streams;
mod watcher;

#[cfg(windows)]
pub use named::{Accept, Connect, NamedPipe, NamedPipeListener};
pub use streams::{Device, IntoStd, PipeReader, PipeWriter, pair, stderr, stdin, stdout};
pub use watcher::*;

/// What can be adopted: an `OwnedFd` on Unix, and an `OwnedHandle` on Windows.
pub type Owned = cfg_select! {
    unix => std::os::fd::OwnedFd,
    windows => std::os::windows::io::OwnedHandle,
};
