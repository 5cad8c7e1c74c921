//! The flights of handles that are not sockets. They have no call that does not block, so every
//! transfer is a flight, with bytes of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem, ptr};

use bytes::Bytes;
use windows_sys::Win32::Foundation::{
    ERROR_BROKEN_PIPE, ERROR_HANDLE_EOF, ERROR_IO_PENDING, ERROR_MORE_DATA, ERROR_NO_DATA,
    ERROR_OPERATION_ABORTED, ERROR_PIPE_CONNECTED, ERROR_PIPE_NOT_CONNECTED,
};
use windows_sys::Win32::Storage::FileSystem::{ReadFile, WriteFile};
use windows_sys::Win32::System::IO::OVERLAPPED;
use windows_sys::Win32::System::Pipes::ConnectNamedPipe;

use super::errand::{Chore, Errand};
use super::port::Port;
use crate::driver::descriptor::{Descriptor, Item, Kind, Message, Side, State};
use crate::driver::engine::Engine;
use crate::driver::sys::{self, Raw};
use crate::driver::wakeups::Wakeups;

/// Also the most that a cancelled write can leave uncounted.
const MOST_PER_FLIGHT: usize = 16 * 1024;

pub(super) struct HandleRequest {
    side: Side,
    bytes: Vec<u8>,
    pub(super) errand: Option<Arc<Errand>>,
}

fn code<T>(result: &io::Result<T>) -> Option<u32> {
    result.as_ref().err()?.raw_os_error().map(|code| code as u32)
}

impl HandleRequest {
    pub(super) fn new(state: &State, side: Side) -> Self {
        let bytes = match side {
            Side::Input if matches!(state.kind, Kind::PipeListener | Kind::Watched) => Vec::new(),
            Side::Input => vec![0; MOST_PER_FLIGHT],
            Side::Output => match state.active_message() {
                (Message::Some(payload) | Message::All(payload), sent) => {
                    let slices = payload.slices(sent, MOST_PER_FLIGHT);
                    slices.iter().map(|slice| &**slice).collect::<Vec<_>>().concat()
                }
                _ => unreachable!("no other message waits for a handle"),
            },
        };
        Self { side, bytes, errand: None }
    }

    /// # Safety
    ///
    /// `self` and `overlapped` stay where they are until the request has ended.
    pub(super) unsafe fn issue(
        &mut self,
        state: &State,
        port: &Port,
        overlapped: *mut OVERLAPPED,
    ) -> io::Result<usize> {
        let (raw, pending) =
            (state.raw(), Err(io::Error::from_raw_os_error(ERROR_IO_PENDING as i32)));
        if self.side == Side::Output {
            sys::check_whole(raw)?;
        }
        if raw.is_blocking {
            let chore = match self.side {
                Side::Input if state.kind == Kind::Watched => Chore::Wait,
                Side::Input => Chore::Read,
                Side::Output => Chore::Write,
            };
            self.errand =
                Some(Errand::start(chore, mem::take(&mut self.bytes), raw, port, overlapped)?);
            return pending;
        }
        let (handle, start, len) = (raw.handle(), self.bytes.as_mut_ptr(), self.bytes.len() as u32);
        // SAFETY: the handle is open, and the caller keeps the bytes and `overlapped`.
        let status = unsafe {
            match self.side {
                Side::Input if state.kind == Kind::PipeListener => {
                    ConnectNamedPipe(handle, overlapped)
                }
                Side::Input => ReadFile(handle, start, len, ptr::null_mut(), overlapped),
                Side::Output => WriteFile(handle, start, len, ptr::null_mut(), overlapped),
            }
        };
        let result = Err(io::Error::last_os_error());
        // A handle never skips the port, and the front of a longer message is a success too.
        if status != 0 || code(&result) == Some(ERROR_MORE_DATA) { pending } else { result }
    }

    pub(super) fn report(
        self,
        result: io::Result<usize>,
        descriptor: &Descriptor,
        state: &mut State,
        wakeups: &mut Wakeups,
    ) {
        let (result, bytes) =
            self.errand.as_ref().map_or((result, self.bytes), |errand| errand.outcome());
        match (self.side, code(&result)) {
            _ if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) => {
            }
            // Neither a pipe nor a blocking call says how much of it went out.
            (Side::Output, Some(ERROR_OPERATION_ABORTED)) => {
                let raw = state.raw();
                raw.is_torn.fetch_or(raw.is_blocking || sys::handle::is_pipe(raw), Relaxed);
            }
            (Side::Output, Some(ERROR_PIPE_NOT_CONNECTED)) => {
                state.sent(Err(io::Error::from_raw_os_error(ERROR_BROKEN_PIPE as i32)), wakeups)
            }
            (Side::Output, _) => state.sent(result, wakeups),
            (_, Some(ERROR_OPERATION_ABORTED)) => {}
            _ if state.kind == Kind::Watched => {
                state.deliver(result.map_or_else(Item::Failure, |_| Item::Ready))
            }
            // The client came first. It may even have gone again, leaving bytes to be read.
            (_, None | Some(ERROR_PIPE_CONNECTED | ERROR_NO_DATA))
                if state.kind == Kind::PipeListener =>
            {
                let connected = listen_again(descriptor, state);
                state.deliver(connected.map_or_else(Item::Failure, Item::Pipe));
            }
            _ if state.kind == Kind::PipeListener => {
                result.err().into_iter().for_each(|error| state.deliver(Item::Failure(error)))
            }
            (_, Some(ERROR_BROKEN_PIPE | ERROR_PIPE_NOT_CONNECTED | ERROR_HANDLE_EOF)) => {
                state.received(Ok(Bytes::new()))
            }
            (_, Some(ERROR_MORE_DATA)) => state.received(Ok(bytes.into())),
            // An empty message or a serial port's timeout, since an end would be an error here.
            _ if self.errand.is_none() && matches!(result, Ok(0)) => {}
            _ => state.received(result.map(|count| Bytes::copy_from_slice(&bytes[..count]))),
        }
    }
}

/// Puts a new instance of the pipe in the place of the one that has a client, and gives that.
fn listen_again(descriptor: &Descriptor, state: &mut State) -> io::Result<Raw> {
    let Engine::Iocp(iocp) = &descriptor.core.poller.engine;
    let next = state.raw().pipe_instance().expect("a listener has an instance").next()?.into();
    iocp.port.tie(&next)?;
    Ok(state.replace_raw(next))
}
