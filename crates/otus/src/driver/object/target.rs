//! Any of Otus's own streams, so that each public operation is written once for all of them.

use std::any::Any;
use std::io::{self, IoSlice};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;

use super::layer::{Beneath, Ending, Layer};
use super::source::Message;
use super::{file, source};
use crate::base::error::Abort;
use crate::buf::Payload;
use crate::driver::backend::{Core, Gate};
use crate::driver::stream::{
    Consumer, Extent, Feed, LONGEST_COPIED, Offer, Outcome, Progress, Refusal, Sink, SuppliedFeed,
    Write,
};

#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Source(&'a source::Object),
    Layer(&'a Layer),
    File(&'a file::Object),
}

/// A `Target` that keeps its object open.
pub(crate) enum Owner {
    Source(source::Object),
    Layer(Layer),
    File(file::Object),
}

/// Evaluates `$body` with whichever object a target is.
macro_rules! with_object {
    ($target:expr, $object:ident => $body:expr) => {
        match $target {
            Target::Source($object) => $body,
            Target::Layer($object) => $body,
            Target::File($object) => $body,
        }
    };
}

impl<'a> From<&'a source::Object> for Target<'a> {
    #[inline]
    fn from(object: &'a source::Object) -> Self {
        Self::Source(object)
    }
}

impl<'a> From<&'a Layer> for Target<'a> {
    #[inline]
    fn from(object: &'a Layer) -> Self {
        Self::Layer(object)
    }
}

impl<'a> From<&'a file::Object> for Target<'a> {
    #[inline]
    fn from(object: &'a file::Object) -> Self {
        object.pipe().map_or(Self::File(object), Self::Source)
    }
}

impl Owner {
    #[inline]
    pub(crate) fn target(&self) -> Target<'_> {
        match self {
            Self::Source(object) => object.into(),
            Self::Layer(object) => object.into(),
            Self::File(object) => object.into(),
        }
    }
}

/// The fields of its variants line up. Otherwise a pointer is stored in pieces, and the load that
/// follows at once has to wait for them.
#[repr(u64)]
pub(crate) enum AnyFeed {
    Source(source::SourceFeed),
    Supplied(SuppliedFeed),
}

impl From<Target<'_>> for AnyFeed {
    #[inline(always)]
    fn from(target: Target<'_>) -> Self {
        match target {
            Target::Source(object) => Self::Source(source::SourceFeed::from(object)),
            Target::Layer(it) => Self::Supplied(SuppliedFeed::new(target.gate(), it.supplier())),
            Target::File(it) => Self::Supplied(SuppliedFeed::new(target.gate(), it.supplier())),
        }
    }
}

impl Feed for AnyFeed {
    #[inline(always)]
    fn poll<C: Consumer>(&mut self, consumer: &mut C, cx: &Context<'_>) -> Poll<C::Output> {
        match self {
            Self::Source(feed) => feed.poll(consumer, cx),
            Self::Supplied(feed) => feed.poll(consumer, cx),
        }
    }

    #[inline(always)]
    fn leave<C: Consumer>(&mut self, consumer: &mut C) {
        match self {
            Self::Source(feed) => feed.leave(consumer),
            Self::Supplied(feed) => feed.leave(consumer),
        }
    }
}

pub(crate) enum AnyWrite {
    Source(source::Write),
    Layer(Write<Layer>),
    File(Write<file::Object>),
}

impl AnyWrite {
    /// `unpack` is inlined on each path, so that a buffer is moved only once.
    #[inline(always)]
    pub(crate) fn poll<T>(
        &mut self,
        cx: &Context<'_>,
        unpack: impl Fn(Outcome<Message>) -> T,
    ) -> Poll<T> {
        match self {
            Self::Source(write) => write.poll_plain(cx, unpack),
            Self::Layer(write) => write.poll(cx).map(unpack),
            Self::File(write) => write.poll(cx).map(|Outcome { message, sent, error }| {
                let message = message.map(|message| Message::Bytes(message.into_payload()));
                unpack(Outcome { message, sent, error })
            }),
        }
    }
}

impl<'a> Target<'a> {
    #[inline]
    pub(crate) fn to_owner(self) -> Owner {
        match self {
            Self::Source(object) => Owner::Source(object.clone()),
            Self::Layer(object) => Owner::Layer(object.clone()),
            Self::File(object) => Owner::File(object.clone()),
        }
    }

    pub(crate) fn core(self) -> &'a Arc<Core> {
        with_object!(self, object => object.core())
    }

    #[inline]
    pub(crate) fn gate(self) -> Gate {
        with_object!(self, object => Gate::new(Some(object.cancels())))
    }

    pub(crate) fn unread(self, bytes: Bytes) {
        with_object!(self, object => object.unread(bytes));
    }

    #[inline(always)]
    pub(crate) fn write(self, message: Message, extent: Extent, gate: Gate) -> AnyWrite {
        match self {
            Self::Source(it) => AnyWrite::Source(Write::with_extent(it, message, extent, gate)),
            Self::Layer(it) => AnyWrite::Layer(Write::with_extent(it, message, extent, gate)),
            Self::File(object) => {
                // A file has no writing side to end, and its flush is a write of no bytes.
                let payload = match message {
                    Message::Bytes(payload) => payload,
                    _ => Payload::Static(&[]),
                };
                AnyWrite::File(Write::with_extent(
                    object,
                    file::Message::Bytes(payload),
                    extent,
                    gate,
                ))
            }
        }
    }

    /// Takes a message into the queue if it need not wait. With a gate, that must be clear as well.
    #[inline(always)]
    pub(crate) fn offer(self, gate: Option<&mut Gate>, offer: Offer<'_>) -> Result<(), Refusal> {
        debug_assert!(!matches!(offer, Offer::Slice(bytes) if bytes.len() > LONGEST_COPIED));
        let len = offer.len();
        with_object!(self, object => object.offer(gate.as_deref(), offer))?;
        if let Some(gate) = gate {
            gate.finish_copy(len);
        }
        Ok(())
    }

    pub(crate) fn queued(self) -> usize {
        with_object!(self, object => object.queued())
    }

    pub(crate) fn set_queue_limit(self, limit: usize) {
        with_object!(self, object => object.set_queue_limit(limit));
    }

    /// Sends the start of `slices` if that needs no wait and no copy, and gives the count, which may
    /// be 0.
    #[cfg_attr(not(any(feature = "tokio-io", feature = "futures-io")), expect(dead_code))]
    pub(crate) fn send_lent(self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match self {
            Self::Source(object) => object.send_lent(slices),
            Self::Layer(object) => object.send_lent(slices),
            Self::File(_) => Ok(0),
        }
    }

    pub(crate) fn end(self, ending: Ending) {
        match (self, ending) {
            (Self::Source(object), Ending::Reset) => object.reset(),
            (Self::Layer(object), Ending::Reset) => object.reset(),
            (Self::Source(object), Ending::Cut) => object.cut(),
            (Self::Layer(object), Ending::Cut) => object.cut(),
            _ => with_object!(self, object => object.close()),
        }
    }

    /// The socket, pipe or device that this stream is, or that it ends in.
    pub(crate) fn source(self) -> Option<&'a source::Object> {
        match self {
            Self::Source(object) => Some(object),
            Self::Layer(object) => {
                (object.beneath()? as &dyn Any).downcast_ref::<Owner>()?.target().source()
            }
            Self::File(_) => None,
        }
    }

    pub(crate) fn progress(self) -> Progress {
        match (self.source(), self) {
            (Some(source), _) => source.progress(),
            (None, Self::Layer(layer)) => {
                Progress { sent: layer.pieces_sent(), ..Progress::default() }
            }
            (None, _) => Progress::default(),
        }
    }

    /// Whether all that is queued waits only for the end of the present batch of jobs.
    #[cfg_attr(not(any(feature = "tokio-io", feature = "futures-io")), expect(dead_code))]
    pub(crate) fn is_only_corked(self) -> bool {
        match self {
            Self::Source(object) => object.is_only_corked(),
            Self::Layer(object) => object.is_only_corked(),
            Self::File(_) => false,
        }
    }

    /// Fails if the stream has been cancelled since `gate` was made, or closed, or if its TCP
    /// connection is over.
    pub(crate) fn check_alive(self, gate: &Gate) -> io::Result<()> {
        match self {
            Self::Source(object) => gate.check_cancels(Some(object.cancels()))?,
            Self::Layer(object) if !object.is_open() => return Err(Abort::Closed.into()),
            Self::Layer(object) => gate.check_cancels(Some(object.cancels()))?,
            Self::File(_) => {}
        }
        self.source().map_or(Ok(()), source::Object::check_alive)
    }
}

impl Beneath for Owner {
    fn send_lent(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        // The caller holds its encoder's lock, under which another layer must not send.
        if let Self::Source(object) = self { object.send_lent(slices) } else { Ok(0) }
    }

    fn progress(&self) -> Progress {
        self.target().progress()
    }

    fn count_writer_above(&self, step: i8) {
        if let Some(source) = self.target().source() {
            source.count_writer_above(step);
        }
    }

    fn end(&self, ending: Ending) {
        self.target().end(ending);
    }

    fn height(&self) -> u8 {
        if let Self::Layer(layer) = self { layer.height() } else { 0 }
    }

    fn name(&self) -> Option<String> {
        self.target().source()?.name()
    }
}

/// Why a message was not taken, and its bytes unless it was a flush.
pub(crate) type Rejected = (io::Error, Option<Payload>);
