//! Files and directories: what [`std::fs`] has, positioned and direct I/O, and sending a file to a
//! socket.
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

mod call;
mod file;
mod lending;
mod links;
mod locks;
mod open;
mod operations;
mod paths;
// Windows cannot untie a handle from its completion port.
#[cfg(unix)]
mod release;
mod send;
mod stat;
mod whole;

pub use call::Call;
pub use file::File;
pub use links::{canonicalize, hard_link, read_link, set_permissions, symlink};
pub use open::OpenOptions;
pub use operations::{Read, Write};
pub use paths::{
    create_dir, create_dir_all, read_dir, remove_dir, remove_dir_all, remove_file, rename, sync_dir,
};
pub use send::{FileMessage, SendFile};
pub use stat::{metadata, stat, symlink_metadata, try_exists};
pub use whole::{IntoContents, copy, read, read_to_string, write};

pub use crate::driver::os::file::{DirEntry, Stat};
