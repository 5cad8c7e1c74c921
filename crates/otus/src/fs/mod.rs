//! Files: positioned and streamed reads and writes, directories, and sending a file to a socket.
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
mod lending;
mod open;
mod operations;
mod paths;
// Windows cannot untie a handle from its completion port.
#[cfg(unix)]
mod release;
mod send;
mod stat;

pub use file::File;
pub use open::{Open, OpenOptions};
pub use operations::{Closed, Flush, GetMetadata, Read, Recv, Seek, SetLen, SyncToDisk, Write};
pub use paths::{
    Change, ReadDir, create_dir, create_dir_all, read_dir, remove_dir, remove_file, rename,
    sync_dir,
};
#[cfg(unix)]
pub use release::IntoStd;
pub use send::{FileMessage, SendFile};
pub use stat::{GetStat, stat};

pub use crate::driver::os::file::{DirEntry, Stat};
