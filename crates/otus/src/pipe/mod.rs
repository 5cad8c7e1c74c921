//! Pipes, the standard streams, and descriptors or handles that were opened elsewhere.
//!
//! ```no_run
//! use otus::{IoContext, pipe};
//!
//! let ctx = IoContext::new()?;
//! let (input, output) = (pipe::stdin(&ctx)?, pipe::stdout(&ctx)?);
//! while let Some(chunk) = ctx.block_on(input.recv())?? {
//!     ctx.block_on(output.write_all(chunk.to_ascii_uppercase()))??;
//! }
//! # std::io::Result::Ok(())
//! ```

#[cfg(windows)]
mod named;
#[cfg(target_os = "linux")]
mod priority;
mod streams;
mod watched;
mod watcher;

#[cfg(windows)]
pub use named::{Accept, Connect, NamedPipe, NamedPipeListener};
#[cfg(target_os = "linux")]
pub use priority::PriorityEvent;
pub use streams::{Device, IntoStd, PipeReader, PipeWriter, pair, stderr, stdin, stdout};
pub use watcher::*;

/// What can be adopted: an `OwnedFd` on Unix, and an `OwnedHandle` on Windows.
pub type Owned = cfg_select! {
    unix => std::os::fd::OwnedFd,
    windows => std::os::windows::io::OwnedHandle,
};
