//! What can stand in a source's output queue.

use std::any::Any;
use std::io;

use super::send_file::FileSend;
use crate::buf::Payload;
use crate::driver::backend::Interest;
use crate::driver::os::{self, Address, Descriptor, Kind};
use crate::driver::stream::{Content, Extent};

pub(crate) enum Message {
    /// Its write also has an [`Extent`].
    Bytes(Payload),
    /// Only waits for its turn.
    Flush,
    Shutdown,
    /// The end of a connection attempt that `begin_connect` has prepared.
    Connect(Box<Address>),
    File(Box<FileSend>),
    Custom(Box<dyn Transfer>),
}

/// A message that makes its own calls, whenever the descriptor may be writable. Its methods run
/// under the source's lock, so they must run no user code.
pub(crate) trait Transfer: Any + Send + Sync {
    /// Makes one call that does not block, and returns how much it moved. `WouldBlock` waits for
    /// the descriptor; moving nothing without becoming complete fails with `WriteZero`.
    fn attempt(&mut self, descriptor: &Descriptor) -> io::Result<usize>;

    /// Asked after each attempt that succeeds.
    fn is_complete(&self) -> bool {
        true
    }

    /// Whether the descriptor's readiness tells when a blocked attempt can get on. If not, it is
    /// repeated after a pause.
    fn is_announced(&self) -> bool {
        true
    }
}

impl Content for Message {
    #[inline]
    fn from_payload(payload: Payload) -> Self {
        Self::Bytes(payload)
    }

    #[inline]
    fn payload(&self) -> Option<&Payload> {
        if let Self::Bytes(payload) = self { Some(payload) } else { None }
    }

    #[inline]
    fn payload_mut(&mut self) -> Option<&mut Payload> {
        if let Self::Bytes(payload) = self { Some(payload) } else { None }
    }

    #[inline]
    fn is_completed_by(&self, sent: usize, extent: Extent) -> bool {
        match self {
            Self::Bytes(payload) => sent == payload.len() || extent == Extent::Some && sent > 0,
            Self::File(file_send) => Some(sent) == file_send.excerpt.total(),
            Self::Custom(transfer) => transfer.is_complete(),
            Self::Flush | Self::Shutdown | Self::Connect(_) => true,
        }
    }
}

impl Message {
    /// What the back end is to wait for, or to do, once `sent` bytes have gone.
    #[inline]
    pub(super) fn interest(&self, sent: usize) -> Interest<'_> {
        match self {
            Self::Bytes(payload) => Interest::Send(payload, sent),
            Self::Connect(address) => Interest::Connect(address),
            Self::File(file_send) => file_send.interest(sent),
            Self::Flush | Self::Shutdown | Self::Custom(_) => Interest::Writable,
        }
    }

    /// Whether its call may be made even though the descriptor has no room.
    pub(super) fn needs_no_room(&self) -> bool {
        matches!(self, Self::Flush | Self::Shutdown)
            || self.payload().is_some_and(|payload| payload.len() == 0)
    }

    /// Whether an event will say when a call that would block can get on.
    pub(super) fn is_announced(&self, kind: Kind) -> bool {
        if let Self::Custom(transfer) = self {
            transfer.is_announced()
        } else {
            kind != Kind::Unwatched
        }
    }

    /// Makes one plain call, for what follows the first `sent` bytes.
    pub(super) fn call(
        &mut self,
        descriptor: &Descriptor,
        kind: Kind,
        sent: usize,
    ) -> io::Result<usize> {
        match self {
            Self::Bytes(payload) => match Interest::Send(payload, sent).plain_bytes() {
                _ if payload.len() == 0 => Ok(0),
                _ if !kind.is_stream_socket() => descriptor.write(kind, payload, sent),
                Some(bytes) => descriptor.send(bytes),
                None => descriptor.send_vectored(&payload.slices(sent, os::MOST_PER_CALL)),
            },
            Self::Flush => Ok(0),
            Self::Shutdown => descriptor.shutdown(kind).map(|()| 0),
            Self::Connect(_) => descriptor.connect_result().map(|()| 0),
            Self::Custom(transfer) => descriptor.calling(|it| transfer.attempt(it)),
            Self::File(_) => {
                unreachable!("a file may have to be waited for, so no plain call sends one")
            }
        }
    }

    #[inline(always)]
    pub(crate) fn into_payload(self) -> Payload {
        match self {
            Self::Bytes(payload) => payload,
            _ => unreachable!("only a write asks for its payload"),
        }
    }

    /// Undoes `Message::Custom` or `Message::File`.
    pub(crate) fn unbox<T: Any>(self) -> T {
        let boxed: Box<dyn Any> = match self {
            Self::Custom(transfer) => transfer,
            Self::File(file_send) => file_send,
            _ => unreachable!("no other message is boxed"),
        };
        *boxed.downcast().expect("a write gets back the message that it gave")
    }
}
