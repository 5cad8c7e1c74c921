//! What a back end may see of a socket, pipe or device, and what the two say to each other.
//!
//! Each direction is a [`Half`], which is in one of three states:
//!
//! - *ready*: a plain call may succeed, so the object makes one when it has a reason to;
//! - *idle*: the last call would have blocked, so the object calls `Contract::start` instead;
//! - *in flight*: the system holds a request. There is never more than one for a half.
//!
//! An endpoint lives inside its object, under the object's lock.

use std::io;
use std::sync::Arc;

use crate::buf::Payload;
use crate::driver::os::file::{File, Part};
use crate::driver::os::{self, Address, Descriptor, Input, Kind};

pub(in crate::driver) struct Endpoint {
    /// `None` once closed, which may be before the input request's last completion.
    pub(in crate::driver) descriptor: Option<Descriptor>,
    pub(in crate::driver) kind: Kind,
    /// The object's place in the registry.
    pub(in crate::driver) key: u32,
    pub(in crate::driver) input: Half,
    pub(in crate::driver) output: Half,
    /// The back end will report more input after a short read, so no call is needed to find out.
    pub(in crate::driver) short_read_drains: bool,
    /// The back end reports readiness whether or not `start` is called.
    pub(in crate::driver) is_always_watched: bool,
    /// An input request would take what is meant for others, so it is cancelled when no read waits.
    pub(in crate::driver) reads_only_on_demand: bool,
    /// While this is not zero, the input is bulk, and a request is only to report readiness. Plain
    /// calls then fill one block at a time, which stays in the cache. Each short read counts it down.
    pub(in crate::driver) bulk_reads_left: u8,
    /// The key is in the driver's mailbox.
    pub(in crate::driver) awaits_runner: bool,
    /// Output is held back until the present batch of jobs ends, so that it can go out together.
    pub(in crate::driver) is_corked: bool,
    /// For the back end's own use.
    #[cfg_attr(not(io_uring), expect(dead_code))]
    pub(super) notes: [u16; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::driver) enum Side {
    Input,
    Output,
}

#[derive(Clone, Copy, Default)]
pub(in crate::driver) struct Half {
    pub(in crate::driver) ready: bool,
    pub(in crate::driver) in_flight: Option<InFlight>,
}

/// A request that the system holds. It ends with an [`Event`], even if it is cancelled.
#[derive(Clone, Copy)]
pub(in crate::driver) struct InFlight {
    pub(in crate::driver) kind: RequestKind,
    pub(in crate::driver) lane: u16,
    pub(in crate::driver) is_cancelling: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "no platform's back ends make all of them")]
pub(in crate::driver) enum RequestKind {
    /// Reports readiness once, and moves nothing.
    Poll,
    /// Reports readiness again and again, so calls are made beside it.
    MultishotPoll,
    /// Moves bytes or accepts once. If it is cancelled, it says truly how far it got.
    Transfer,
    /// Receives again and again.
    MultishotReceive,
    /// A send of which any part may have gone out, though it reports that it was cancelled.
    IrrevocableSend,
    /// An owned operation. It is short, and cannot be cancelled.
    Owned,
}

/// What a half is waiting to do. A back end that cannot do it waits for readiness instead.
#[derive(Clone, Copy)]
#[cfg_attr(not(windows), allow(dead_code))]
pub(in crate::driver) enum Interest<'a> {
    Input,
    /// To make a call of the object's own.
    Writable,
    /// To send a payload from this offset on. It stays where it is until the request has ended, as
    /// do the address and the bytes in the other variants.
    Send(&'a Payload, usize),
    Connect(&'a Address),
    SendFile(&'a Arc<File>, Part<'a>),
}

/// What a back end has to report, besides what it has changed in the endpoint.
#[cfg_attr(not(any(io_uring, windows)), allow(dead_code))]
pub(in crate::driver) enum Event {
    Nothing,
    Input(io::Result<Input>),
    /// The output request has sent this many bytes, and then perhaps failed.
    Sent(usize, Option<io::Error>),
}

impl Event {
    #[inline]
    #[cfg_attr(not(any(io_uring, windows, feature = "sim")), expect(dead_code))]
    pub(in crate::driver) fn sent(result: io::Result<usize>) -> Self {
        result.map_or_else(|error| Self::Sent(0, Some(error)), |count| Self::Sent(count, None))
    }
}

impl Endpoint {
    pub(in crate::driver) fn new(descriptor: Descriptor, kind: Kind) -> Self {
        Self {
            descriptor: Some(descriptor),
            kind,
            key: 0,
            input: Half::default(),
            output: Half::default(),
            short_read_drains: false,
            is_always_watched: false,
            reads_only_on_demand: false,
            bulk_reads_left: 0,
            awaits_runner: false,
            is_corked: false,
            notes: [0; 4],
        }
    }

    /// Only a closed object has none, and it has no operations either.
    #[inline]
    pub(in crate::driver) fn descriptor(&self) -> &Descriptor {
        self.descriptor.as_ref().expect("the descriptor is open")
    }

    /// Has plain calls do the reading, for now. The end of each burst is a short read, so it takes a
    /// few in a row to undo this.
    #[inline]
    pub(in crate::driver) fn expect_bulk(&mut self) {
        self.bulk_reads_left = 4;
    }

    /// Whether the back end will report more input without being asked again.
    #[inline]
    pub(in crate::driver) fn expects_input(&self) -> bool {
        !self.input.ready && (self.input.in_flight.is_some() || self.is_always_watched)
    }

    #[inline]
    pub(in crate::driver) fn half(&mut self, side: Side) -> &mut Half {
        match side {
            Side::Input => &mut self.input,
            Side::Output => &mut self.output,
        }
    }
}

impl Half {
    #[inline]
    pub(in crate::driver) fn has_request(&self, kind: RequestKind) -> bool {
        self.in_flight.is_some_and(|request| request.kind == kind)
    }
}

impl InFlight {
    #[inline]
    pub(in crate::driver) fn new(kind: RequestKind, lane: usize) -> Option<Self> {
        Some(Self { kind, lane: lane as u16, is_cancelling: false })
    }
}

impl<'a> Interest<'a> {
    #[inline]
    pub(in crate::driver) fn side(self) -> Side {
        if matches!(self, Self::Input) { Side::Input } else { Side::Output }
    }

    /// The bytes for the next call, if this is to send a plain buffer that has some left.
    #[inline]
    pub(in crate::driver) fn plain_bytes(self) -> Option<&'a [u8]> {
        let Self::Send(payload, offset) = self else { return None };
        let rest = &payload.contiguous()?[offset..];
        Some(&rest[..rest.len().min(os::MOST_PER_CALL)]).filter(|rest| !rest.is_empty())
    }
}
