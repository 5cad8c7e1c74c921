//! Each kind of request: when it is chosen, the call that starts it, and what its result means.
#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use windows_sys::Win32::System::IO::OVERLAPPED;

use super::handle::HandleRequest;
use super::port::Port;
use super::socket::{self, Acceptance};
use crate::driver::backend::{Core, Driver, Endpoint, Event, Interest, RequestKind};
use crate::driver::os::file::{File, Part, ended_early};
use crate::driver::os::{self, Input, Item, Kind, Reception};

/// The most that one request sends, and so the most that a cancel can leave uncounted.
const MOST_PER_SEND: usize = 64 * 1024;

pub(super) enum Request {
    /// A receive of no bytes, which pins no buffer and loses nothing when it is cancelled.
    Readable,
    /// Filled in by `issue`.
    Accept(Option<Box<Acceptance>>),
    Datagram(Box<Reception>),
    Connect,
    /// If it sends part of a file, it keeps that open.
    Send(Option<Arc<File>>),
    /// Anything on what is not a socket.
    Handle(HandleRequest),
}

impl Request {
    pub(super) fn new(endpoint: &Endpoint, interest: Interest<'_>) -> Self {
        match interest {
            _ if endpoint.descriptor().as_socket().is_none() => {
                Self::Handle(HandleRequest::new(endpoint.kind, interest))
            }
            Interest::Input if endpoint.kind == Kind::Listener => Self::Accept(None),
            Interest::Input if endpoint.kind == Kind::Udp => Self::Datagram(Reception::new()),
            Interest::Input => Self::Readable,
            Interest::Connect(_) => Self::Connect,
            Interest::SendFile(file, _) => Self::Send(Some(file.clone())),
            Interest::Send(..) | Interest::Writable => Self::Send(None),
        }
    }

    pub(super) fn kind(&self) -> RequestKind {
        match self {
            Self::Readable => RequestKind::Poll,
            Self::Send(_) => RequestKind::IrrevocableSend,
            Self::Handle(request) if request.is_write => RequestKind::IrrevocableSend,
            Self::Accept(_) | Self::Datagram(_) | Self::Connect | Self::Handle(_) => {
                RequestKind::Transfer
            }
        }
    }

    /// Makes the call. A request that goes on gives `ERROR_IO_PENDING`.
    ///
    /// # Safety
    ///
    /// `self`, `overlapped` and what `interest` names stay where they are until the request has ended.
    pub(super) unsafe fn issue(
        &mut self,
        endpoint: &Endpoint,
        interest: Interest<'_>,
        port: &Port,
        overlapped: *mut OVERLAPPED,
    ) -> io::Result<usize> {
        if !matches!(interest, Interest::Input) {
            endpoint.descriptor().check_whole()?;
        }
        let socket = || endpoint.descriptor().socket();
        // SAFETY: the caller keeps all the memory that these calls go on using.
        unsafe {
            match (self, interest) {
                (Self::Handle(request), _) => request.issue(endpoint, port, overlapped),
                (Self::Accept(slot), _) => {
                    slot.insert(Acceptance::new(&socket())?).begin(&socket(), overlapped)
                }
                (Self::Datagram(reception), _) => {
                    reception.begin(endpoint.descriptor(), overlapped)
                }
                (_, Interest::Input) => socket::await_input(&socket(), overlapped),
                (_, Interest::Connect(address)) => socket::connect(&socket(), address, overlapped),
                (_, Interest::Send(payload, sent)) => {
                    socket::send(&socket(), &payload.slices(sent, MOST_PER_SEND), overlapped)
                }
                (_, Interest::SendFile(_, Part::Bytes { bytes, .. })) => {
                    let slice = IoSlice::new(&bytes[..bytes.len().min(MOST_PER_SEND)]);
                    socket::send(&socket(), &[slice], overlapped)
                }
                (_, Interest::SendFile(open, Part::Body { offset, len })) => socket::transmit(
                    &socket(),
                    open.file.attached(),
                    offset,
                    len.min(MOST_PER_SEND),
                    overlapped,
                ),
                (_, Interest::Writable) => unreachable!("such a call is repeated after a pause"),
            }
        }
    }

    /// What the result means to an endpoint that is still open.
    pub(super) fn into_event(
        self,
        result: io::Result<usize>,
        was_cancelled: bool,
        core: &Core,
        port: &Port,
        endpoint: &mut Endpoint,
    ) -> Event {
        match self {
            Self::Handle(request) => request.into_event(result, port, endpoint),
            Self::Send(_) if was_cancelled => {
                // Any part of it may have gone out, so no later message could be told from it.
                endpoint.descriptor().is_torn.store(true, Relaxed);
                endpoint.output.ready = true;
                Event::Nothing
            }
            _ if was_cancelled => Event::Nothing,
            Self::Readable => match result {
                Ok(_) => {
                    endpoint.input.ready = true;
                    Event::Nothing
                }
                Err(error) => Event::Input(Err(os::as_on_linux(error))),
            },
            Self::Accept(acceptance) => {
                // Those that queued behind it need no request each.
                endpoint.input.ready = true;
                let listener = endpoint.descriptor().socket();
                let accepted =
                    result.and_then(|_| acceptance.expect("the call was made").finish(&listener));
                let item = accepted.map(|(connection, peer)| Item::Connection(connection, peer));
                Event::Input(item.map(Input::Item).map_err(os::skip_if_dead))
            }
            Self::Datagram(reception) => {
                endpoint.input.ready = true;
                match result.map_err(|error| endpoint.descriptor().udp_failure(error)) {
                    Ok(len) => Event::Input(Ok(Driver::with_pool(core, |pool| {
                        reception.finish(len, pool)
                    }))),
                    Err(Some(error)) => Event::Input(Err(error)),
                    Err(None) => Event::Nothing,
                }
            }
            Self::Connect => {
                endpoint.output.ready = true;
                let socket = endpoint.descriptor().socket();
                Event::sent(result.and_then(|_| socket::finish_connect(&socket)).map(|()| 0))
            }
            Self::Send(file) => {
                endpoint.output.ready = true;
                match result {
                    Ok(0) if file.is_some() => Event::sent(Err(ended_early())),
                    // Wine ends a send so if a read has taken the reset. The next call finds the cause.
                    Ok(0) if endpoint.kind.is_connection() => Event::Nothing,
                    result => Event::sent(result.map_err(os::as_on_linux)),
                }
            }
        }
    }
}
