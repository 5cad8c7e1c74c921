//! The future behind `queue` and `queue_slice`, for sources and files alike.

use std::io;
use std::task::{Context, Poll};

use super::quota::{LONGEST_COPIED, Offer, Refusal, offer_small};
use super::{file, source};
use crate::buf::Payload;
use crate::driver::backend::Gate;
use crate::driver::os::file::Request;

/// An object that has a write queue.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Source(&'a source::Object),
    File(&'a file::Object),
}

/// A `Target` that keeps its object open.
pub(crate) enum Owner {
    Source(source::Object),
    File(file::Object),
}

impl Owner {
    #[inline]
    pub(crate) fn target(&self) -> Target<'_> {
        match self {
            Self::Source(object) => Target::Source(object),
            Self::File(object) => Target::File(object),
        }
    }
}

/// A message that could not be taken at once, as an operation like any other write.
pub(crate) enum Waiting {
    Source(source::Write),
    File(file::Operation),
}

/// A message that was not taken, and why.
pub(crate) type Rejected = (io::Error, Payload);

impl Target<'_> {
    #[inline]
    pub(crate) fn to_owner(self) -> Owner {
        match self {
            Self::Source(object) => Owner::Source(object.clone()),
            Self::File(object) => Owner::File(object.clone()),
        }
    }

    #[inline]
    pub(crate) fn gate(self) -> Gate {
        match self {
            Self::Source(object) => object.gate(),
            Self::File(object) => object.gate(),
        }
    }

    /// Takes the message if it need not wait. With a gate, that must be clear as well.
    #[inline(always)]
    fn offer(self, gate: Option<&mut Gate>, offer: Offer<'_>) -> Result<(), Refusal> {
        let len = offer.len();
        match self {
            Self::Source(object) => object.offer(gate.as_deref(), offer)?,
            Self::File(object) => object.offer(gate.as_deref(), offer)?,
        }
        gate.into_iter().for_each(|gate| gate.finish_copy(len));
        Ok(())
    }

    #[inline]
    pub(crate) fn try_queue(self, payload: Payload) -> Result<(), Rejected> {
        let mut payload = Some(payload);
        self.offer(None, Offer::Owned(&mut payload)).map_err(|refusal| {
            (refusal.into(), payload.expect("a refused message is left where it is"))
        })
    }

    #[inline]
    pub(crate) fn queue_small(self, bytes: &[u8]) -> io::Result<bool> {
        let queued = match self {
            Self::Source(object) => object.queued(),
            Self::File(object) => object.queued(),
        };
        offer_small(bytes, queued, |offer| self.offer(None, offer))
    }

    /// The first poll of `queue`. If it gives `Ok(Some(_))`, poll that in the same call.
    #[inline]
    pub(crate) fn queue(
        self,
        mut gate: Gate,
        payload: Payload,
    ) -> Result<Option<Box<Waiting>>, Rejected> {
        let mut payload = Some(payload);
        let Err(refusal) = self.offer(Some(&mut gate), Offer::Owned(&mut payload)) else {
            return Ok(None);
        };
        let payload = payload.expect("a refused message is left where it is");
        match refusal {
            Refusal::NotNow => Ok(Some(self.wait(gate, payload))),
            Refusal::Failed(error) => Err((error, payload)),
        }
    }

    /// Like `queue`, for borrowed bytes.
    #[inline(always)]
    pub(crate) fn queue_slice(
        self,
        mut gate: Gate,
        bytes: &[u8],
    ) -> io::Result<Option<Box<Waiting>>> {
        if bytes.len() > LONGEST_COPIED {
            return self.queue(gate, Payload::Vec(bytes.to_vec())).map_err(|(error, _)| error);
        }
        match self.offer(Some(&mut gate), Offer::Slice(bytes)) {
            Ok(()) => Ok(None),
            Err(Refusal::NotNow) => Ok(Some(self.wait(gate, Payload::Vec(bytes.to_vec())))),
            Err(Refusal::Failed(error)) => Err(error),
        }
    }

    #[cold]
    fn wait(self, gate: Gate, payload: Payload) -> Box<Waiting> {
        Box::new(match self {
            Self::Source(object) => Waiting::Source(source::Write::with_extent(
                object,
                source::Message::Bytes(payload),
                source::Extent::Queued,
                gate,
            )),
            Self::File(object) => Waiting::File(file::Operation::with_gate(
                object,
                Request::queued_write(payload),
                gate,
            )),
        })
    }
}

impl Waiting {
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Result<(), Rejected>> {
        match self {
            Self::Source(write) => write.poll(cx).map(|outcome| {
                outcome.with_buffer(|message| message).map(drop).map_err(|failure| {
                    let (error, message) = failure.into_parts();
                    (error, message.into_payload())
                })
            }),
            Self::File(operation) => operation.poll(cx).map(|request| {
                let Request { error, buffer, .. } = *request;
                error.map_or(Ok(()), |error| Err((error, buffer)))
            }),
        }
    }
}
