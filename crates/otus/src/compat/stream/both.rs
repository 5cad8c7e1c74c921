//! Both halves in one value.

use crate::executor::Handle;
use crate::io::Stream;

use super::{CompatReader, CompatWriter};

/// A [`Stream`] as other crates' `AsyncRead`, `AsyncBufRead` and `AsyncWrite`. It is `Unpin`.
///
/// It reads as a [`CompatReader`] and writes as a [`CompatWriter`], which say what a cancel and a
/// drop do.
#[derive(Debug)]
pub struct Compat<S: Stream> {
    pub(super) reader: CompatReader<S>,
    pub(super) writer: CompatWriter<S>,
}

impl<S: Stream> Compat<S> {
    /// Wraps `stream`. If that is a stream of your own, the context of `handle` sends what it queues.
    pub fn new(handle: &Handle, stream: S) -> Self {
        Self {
            reader: CompatReader::new(stream.clone()),
            writer: CompatWriter::new(handle, stream),
        }
    }

    /// The stream inside.
    pub fn get_ref(&self) -> &S {
        self.reader.get_ref()
    }

    /// The two halves, for two tasks. They share no lock.
    pub fn into_split(self) -> (CompatReader<S>, CompatWriter<S>) {
        (self.reader, self.writer)
    }

    /// For a server, which flushes each response only to send it on its way. To wait for that would
    /// cost a second poll of the whole connection, and keep pipelined responses from sharing a call.
    #[cfg(feature = "hyper")]
    pub(in crate::compat) fn always_queueing(mut self) -> Self {
        self.writer.always_queues = true;
        self
    }
}
