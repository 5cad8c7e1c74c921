//! Byte streams: the traits that they share, reading messages from them, and copying them.

// Each module imports only from those above it.
mod delimiter;

mod append;

mod until;

mod feeder;

mod read;

mod write;

mod queue;

mod traits;

mod reader;

pub(crate) mod lending;

pub(crate) mod stream;

pub(crate) mod adapter;

pub(crate) mod ending;

mod pump;

mod copy;

mod proxy;

pub use adapter::Adapter;
pub use copy::{CopyError, copy};
pub use delimiter::Delimiter;
pub use ending::shutdown_and_wait;
pub use proxy::copy_both_ways;
pub use reader::Reader;
pub use traits::{Native, ReadStream, ReadStreamExt, Stream, WriteStream};

/// The futures of the streams' operations. They are the same types for every kind of stream, and
/// need naming only to be stored.
pub mod futures {
    pub use super::copy::CopyOneWay;
    pub use super::proxy::CopyBothWays;
    pub use super::queue::{Queue, QueueSlice};
    pub use super::read::{Peek, Read, ReadUntil, Recv};
    pub use super::write::{Closed, Flush, Shutdown, Write};
}

#[cfg(any(feature = "_tls", feature = "tokio-io", feature = "futures-io"))]
pub(crate) use {feeder::Chunks, traits::Receiving};
