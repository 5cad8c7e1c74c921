//! Owned buffers.
//!
//! An operation takes its buffer by value, because the system may use it after the caller's stack
//! is gone, and hands it back with the result, whether that is a success or a [`BufError`].

mod aligned;
mod chain;
mod chunk;
mod error;
mod payload;
mod pool;
mod traits;

pub use aligned::AlignedBuf;
pub use chain::Chain;
pub use chunk::Chunk;
pub use error::{BufError, BufResult};
pub(crate) use payload::Payload;
pub(crate) use pool::{BLOCK, Meter, Pool};
pub use traits::{Contents, ReadBuf, WriteBuf};
