//! Each kind of flight: when it is chosen, the call that starts it, and what its result means.
#![allow(unsafe_code)]

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use windows_sys::Win32::System::IO::OVERLAPPED;

use super::handle::HandleRequest;
use super::port::Port;
use super::socket::{self, Acceptance};
use super::transmit;
use crate::driver::descriptor::{Descriptor, Kind, Message, Side, State};
use crate::driver::wakeups::Wakeups;
use crate::driver::{file, sys};

/// The most that one flight sends, and so the most that a cancel can leave uncounted.
const MOST_PER_SEND: usize = 64 * 1024;

pub(super) enum Request {
    /// A receive of no bytes, which pins no buffer and loses nothing when it is cancelled.
    Readable,
    /// Filled in by `issue`.
    Accept(Option<Box<Acceptance>>),
    Connect,
    Send,
    /// Holds the file that is being sent.
    Transmit(Option<Arc<file::Raw>>),
    /// Anything on what is not a socket.
    Handle(HandleRequest),
}

impl Request {
    pub(super) fn next(state: &State, side: Side) -> Self {
        match side {
            _ if state.raw().socket().is_none() => Self::Handle(HandleRequest::new(state, side)),
            Side::Input if state.kind == Kind::Listener => Self::Accept(None),
            Side::Input => Self::Readable,
            Side::Output if matches!(state.active_message().0, Message::Connect(_)) => {
                Self::Connect
            }
            Side::Output if transmit::sending(state).is_some() => Self::Transmit(None),
            Side::Output => Self::Send,
        }
    }

    /// Makes the call. A request that goes on gives `ERROR_IO_PENDING`.
    ///
    /// # Safety
    ///
    /// `self`, `overlapped` and the active message stay where they are until the request has ended.
    pub(super) unsafe fn issue(
        &mut self,
        state: &State,
        port: &Port,
        overlapped: *mut OVERLAPPED,
    ) -> io::Result<usize> {
        let socket = || sys::as_socket(state.raw());
        // SAFETY: the caller keeps all the memory that these calls go on using.
        unsafe {
            match self {
                Self::Handle(request) => request.issue(state, port, overlapped),
                Self::Readable if state.kind == Kind::Udp => {
                    socket::await_datagram(&socket(), overlapped)
                }
                Self::Readable => socket::await_input(&socket(), overlapped),
                Self::Accept(slot) => {
                    slot.insert(Acceptance::new(&socket())?).begin(&socket(), overlapped)
                }
                Self::Transmit(file) => {
                    let sending = transmit::sending(state).expect("the message sends a file");
                    transmit::issue(&socket(), sending, MOST_PER_SEND, file, overlapped)
                }
                Self::Connect | Self::Send => match state.active_message() {
                    (Message::Connect(address), _) => {
                        socket::connect(&socket(), address, overlapped)
                    }
                    (Message::Some(payload) | Message::All(payload), sent) => {
                        socket::send(&socket(), &payload.slices(sent, MOST_PER_SEND), overlapped)
                    }
                    _ => unreachable!("no other message waits for its channel"),
                },
            }
        }
    }

    /// Gives the result to a descriptor that is still open.
    pub(super) fn report(
        self,
        result: io::Result<usize>,
        was_cancelled: bool,
        descriptor: &Descriptor,
        state: &mut State,
        wakeups: &mut Wakeups,
    ) {
        match self {
            Self::Handle(request) => request.report(result, descriptor, state, wakeups),
            Self::Send | Self::Transmit(_) if was_cancelled => {
                // Any part of it may have gone out, so no later message could be told from it.
                state.raw().is_torn.store(true, Relaxed);
                state.output.channel.ready = true;
                if state.is_sending_for_nobody() {
                    sys::reset_on_close(state.raw());
                }
            }
            _ if was_cancelled => {}
            Self::Readable => match result {
                Ok(_) => state.input.channel.ready = true,
                Err(error) => state.wait_failed(descriptor, error),
            },
            Self::Accept(acceptance) => {
                let accepted = result.and_then(|_| {
                    acceptance.expect("the call was made").finish(&sys::as_socket(state.raw()))
                });
                // Those that queued behind it need no flight each.
                state.input.channel.ready = true;
                state.accepted(descriptor, accepted);
            }
            Self::Connect => {
                let connected =
                    result.and_then(|_| socket::finish_connect(&sys::as_socket(state.raw())));
                state.output.channel.ready = true;
                state.sent(connected.map(|()| 0), wakeups);
            }
            Self::Transmit(_) => {
                let sending = transmit::sending(state).expect("the message sends a file");
                let result = sending.record(state.raw(), result.map_err(sys::as_on_unix));
                state.output.channel.ready = true;
                state.sent(result, wakeups);
            }
            Self::Send => {
                state.output.channel.ready = true;
                state.sent(result.map_err(sys::as_on_unix), wakeups);
            }
        }
    }
}
