//! What a layer needs of the stream beneath it, and of its protocol.

use std::io::{self, IoSlice};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use smallvec::SmallVec;

use crate::driver::stream::Intake;

pub(crate) type Pieces = SmallVec<[Bytes; 2]>;

pub(crate) trait Inlet: Send {
    /// Is ready once it has supplied `intake`, even with nothing. A failure goes to one read.
    fn poll_supply(&mut self, intake: &Arc<Intake>, cx: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// Drops what `poll_supply` has started.
    fn stop(&mut self);
}

/// Its methods are called under the layer's lock, so they must run no user code.
pub(crate) trait Encoder: Send + Sync {
    /// Takes some of `slices` for good, and gives the count.
    fn encode(&self, slices: &[IoSlice<'_>]) -> io::Result<usize>;

    /// Adds whatever tells the peer that the stream has ended cleanly.
    fn encode_end(&self) {}

    /// Whether that is anything, so that the peer can tell a stream that was cut from a whole one.
    fn marks_end(&self) -> bool {
        true
    }

    /// Whether there are bytes to send. A protocol may have some of its own.
    fn has_output(&self) -> bool;

    /// Offers the bytes to `send` without a copy, and drops as many as that gives.
    fn lend_output(&self, _send: &dyn Fn(&[IoSlice<'_>]) -> io::Result<usize>) -> io::Result<()> {
        Ok(())
    }

    fn take_output(&self) -> Pieces;
}

/// It has one operation at a time.
pub(crate) trait Outlet: Send {
    fn start_write(&mut self, pieces: Pieces);

    fn start_shutdown(&mut self);

    /// Is ready when the operation has ended, or if there is none.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>>;

    /// Drops the operation.
    fn stop(&mut self);

    /// Ends the stream as broken.
    fn reset(&self);
}
