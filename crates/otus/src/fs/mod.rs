//! Files: positioned and streamed reads and writes, and sending a file to a socket.
//!
//! ```no_run
//! use otus::{IoContext, fs::File};
//!
//! let ctx = IoContext::new()?;
//! ctx.block_on(async {
//!     let file = File::open(&ctx, "data.bin").await?;
//!     let (_, header) = file.read_exact_at(Vec::new(), 16, 0).await?;
//!     println!("{header:02x?}");
//!     std::io::Result::Ok(())
//! })??;
//! # std::io::Result::Ok(())
//! ```

mod file;
mod open;
mod operations;
// Windows cannot untie a handle from its completion port.
#[cfg(unix)]
mod release;
mod send;

pub use file::File;
pub use open::{Open, OpenOptions};
pub use operations::{Closed, Flush, GetMetadata, Read, Recv, Seek, SetLen, SyncToDisk, Write};
#[cfg(unix)]
pub use release::IntoStd;
pub use send::{FileMessage, SendFile};
