//! Byte streams: the traits that they share, and their operations.

mod append;
mod buffered;
mod closed;
mod composed;
mod copy;
mod delimiter;
mod ending;
pub(crate) mod lending;
mod pump;
pub(crate) mod queue;
mod read;
pub(crate) mod stream;
pub(crate) mod traits;
mod until;
mod write;

pub use buffered::Buffered;
pub use closed::Closed;
pub use composed::{ComposedRead, ComposedReadUntil, ReadStreamExt};
pub use copy::{CopyBothWays, CopyError, CopyOneWay, copy, copy_both_ways};
pub use delimiter::Delimiter;
pub use ending::shutdown_and_wait;
pub use queue::{Queue, QueueSlice};
pub use read::{Peek, ReadAtLeast, ReadExact, ReadSome, ReadToEnd, ReadUntil, ReadUpTo, Recv};
pub use traits::{QueueStream, ReadStream, Stream, WriteStream};
pub use write::{Flush, Shutdown, WriteAll, WriteSome};
