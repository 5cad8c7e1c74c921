//! Byte streams: the traits that they share, and their operations.

mod closed;
mod read;
pub(crate) mod stream;
mod traits;
mod write;

pub use closed::Closed;
pub use read::{ReadExact, ReadSome, Recv};
pub use traits::{ReadStream, Stream, WriteStream};
pub use write::{Shutdown, WriteAll, WriteSome};
