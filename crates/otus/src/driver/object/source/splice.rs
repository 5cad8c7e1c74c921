//! Moving one socket's bytes to another without bringing them out of the kernel.
//!
//! Each step is an ordinary read and then an ordinary write, and so keeps their order and their
//! rules for cancels. Neither call can block, so both are plain calls.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::message::{Message, Transfer};
use super::object::Object;
use super::read::Read;
use super::write::Write;
use crate::buf::BufError;
use crate::driver::os::splice::{CAN_SPLICE, PipePool, Spliced};
use crate::driver::os::{Descriptor, Kind};
use crate::driver::stream::{Consumer, Inbox};

pub(crate) struct Splicer {
    from: Object,
    to: Object,
    pool: Arc<PipePool>,
}

impl Splicer {
    /// `None` if the system cannot splice between the two.
    pub(crate) fn new(from: &Object, to: &Object) -> Option<Self> {
        let is_possible = CAN_SPLICE
            && !from.core().clock.is_simulated()
            && !to.core().clock.is_simulated()
            && from.kind() == Kind::TcpStream
            && to.kind().is_stream_socket();
        is_possible.then(|| Self {
            from: from.clone(),
            to: to.clone(),
            pool: from.core().poller.pipe_pool(),
        })
    }

    pub(crate) fn read(&self) -> SpliceIn {
        Read::new(&self.from, TakeSpliced { pool: self.pool.clone(), spliced: None })
    }

    pub(crate) fn write(&self, spliced: Spliced) -> SpliceOut {
        SpliceOut(Write::new(&self.to, Message::Custom(Box::new(spliced))))
    }
}

/// Gives `None` if what comes next is in the inbox, and so is for an ordinary read to take.
pub(crate) type SpliceIn = Read<TakeSpliced>;

pub(crate) struct TakeSpliced {
    pool: Arc<PipePool>,
    /// It is taken in the same step as it is received, so no cancel can come between.
    spliced: Option<Spliced>,
}

impl Consumer for TakeSpliced {
    type Output = io::Result<Option<Spliced>>;

    const MAKES_CALLS: bool = true;

    fn call(&mut self, socket: &Descriptor) -> io::Result<usize> {
        self.spliced = Spliced::receive(&self.pool, socket)?;
        Ok(self.spliced.as_ref().map_or(0, Spliced::len))
    }

    fn take(&mut self, inbox: &mut Inbox) -> Option<Self::Output> {
        (self.spliced.is_some() || inbox.satisfies(1)).then(|| Ok(self.spliced.take()))
    }

    fn fail(&mut self, error: io::Error) -> Self::Output {
        Err(error)
    }
}

pub(crate) struct SpliceOut(Write);

impl SpliceOut {
    /// Gives the count. An error has the bytes that were not sent.
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Result<usize, BufError<Vec<u8>>>> {
        let result =
            ready!(self.0.poll(cx)).with_buffer(|message| message.unbox::<Spliced>().into_bytes());
        Poll::Ready(result.map(|(count, _)| count))
    }
}

impl Transfer for Spliced {
    fn attempt(&mut self, socket: &Descriptor) -> io::Result<usize> {
        self.send(socket)
    }

    fn is_complete(&self) -> bool {
        self.len() == 0
    }
}
