//! The requests of handles that are not sockets. They have no call that does not block, so every
//! transfer is a request, with bytes of its own.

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

use super::blocking_io::{Action, BlockingIo};
use super::port::Port;
use crate::driver::backend::{Endpoint, Event, Interest};
use crate::driver::os::{self, Descriptor, Input, Item, Kind};

/// Also the most that a cancelled write can leave uncounted.
const MOST_PER_REQUEST: usize = 16 * 1024;

pub(super) struct HandleRequest {
    pub(super) is_write: bool,
    bytes: Vec<u8>,
    pub(super) blocking: Option<Arc<BlockingIo>>,
}

fn code<T>(result: &io::Result<T>) -> Option<u32> {
    result.as_ref().err()?.raw_os_error().map(|code| code as u32)
}

impl HandleRequest {
    pub(super) fn new(kind: Kind, interest: Interest<'_>) -> Self {
        let bytes = match interest {
            Interest::Input if kind.delivers_items() => Vec::new(),
            Interest::Input => vec![0; MOST_PER_REQUEST],
            Interest::Send(payload, sent) => {
                let slices = payload.slices(sent, MOST_PER_REQUEST);
                slices.iter().map(|slice| &**slice).collect::<Vec<_>>().concat()
            }
            _ => unreachable!("no other message waits for a handle"),
        };
        Self { is_write: !matches!(interest, Interest::Input), bytes, blocking: None }
    }

    /// # Safety
    ///
    /// `self` and `overlapped` stay where they are until the request has ended.
    pub(super) unsafe fn issue(
        &mut self,
        endpoint: &Endpoint,
        port: &Port,
        overlapped: *mut OVERLAPPED,
    ) -> io::Result<usize> {
        let descriptor = endpoint.descriptor();
        let pending = Err(io::Error::from_raw_os_error(ERROR_IO_PENDING as i32));
        if descriptor.is_blocking {
            let action = match endpoint.kind {
                _ if self.is_write => Action::Write,
                Kind::Watched => Action::Wait,
                _ => Action::Read,
            };
            let bytes = mem::take(&mut self.bytes);
            self.blocking = Some(BlockingIo::start(action, bytes, descriptor, port, overlapped)?);
            return pending;
        }
        let (handle, start, len) =
            (descriptor.handle(), self.bytes.as_mut_ptr(), self.bytes.len() as u32);
        // SAFETY: the handle is open, and the caller keeps the bytes and `overlapped`.
        let status = unsafe {
            match endpoint.kind {
                _ if self.is_write => WriteFile(handle, start, len, ptr::null_mut(), overlapped),
                Kind::PipeListener => ConnectNamedPipe(handle, overlapped),
                _ => ReadFile(handle, start, len, ptr::null_mut(), overlapped),
            }
        };
        let result = Err(io::Error::last_os_error());
        // A handle never skips the port, and the front of a longer message is a success too.
        if status != 0 || code(&result) == Some(ERROR_MORE_DATA) { pending } else { result }
    }

    pub(super) fn into_event(
        self,
        result: io::Result<usize>,
        port: &Port,
        endpoint: &mut Endpoint,
    ) -> Event {
        let (result, bytes) =
            self.blocking.as_ref().map_or((result, self.bytes), |blocking| blocking.outcome());
        let input = match (self.is_write, code(&result)) {
            // Neither a pipe nor a blocking call says how much of it went out.
            (true, Some(ERROR_OPERATION_ABORTED)) => {
                let descriptor = endpoint.descriptor();
                let is_torn = descriptor.is_blocking || os::handle::is_pipe(descriptor);
                descriptor.is_torn.fetch_or(is_torn, Relaxed);
                return Event::Nothing;
            }
            (true, Some(ERROR_PIPE_NOT_CONNECTED)) => {
                return Event::sent(Err(io::Error::from_raw_os_error(ERROR_BROKEN_PIPE as i32)));
            }
            (true, _) => return Event::sent(result),
            (_, Some(ERROR_OPERATION_ABORTED)) => return Event::Nothing,
            _ if endpoint.kind == Kind::Watched => result.map(|_| Input::Item(Item::Ready)),
            // The client came first. It may even have gone again, leaving bytes to be read.
            (_, None | Some(ERROR_PIPE_CONNECTED | ERROR_NO_DATA))
                if endpoint.kind == Kind::PipeListener =>
            {
                listen_again(port, endpoint).map(|connected| Input::Item(Item::Pipe(connected)))
            }
            (_, Some(ERROR_BROKEN_PIPE | ERROR_PIPE_NOT_CONNECTED | ERROR_HANDLE_EOF))
                if endpoint.kind != Kind::PipeListener =>
            {
                Ok(Input::Bytes(Bytes::new()))
            }
            (_, Some(ERROR_MORE_DATA)) => Ok(Input::Bytes(bytes.into())),
            // An empty message or a serial port's timeout, since an end would be an error here.
            _ if self.blocking.is_none() && matches!(result, Ok(0)) => return Event::Nothing,
            _ => result.map(|count| Input::Bytes(Bytes::copy_from_slice(&bytes[..count]))),
        };
        Event::Input(input)
    }
}

/// Puts a new instance of the pipe in the place of the one that has a client, and gives that.
fn listen_again(port: &Port, endpoint: &mut Endpoint) -> io::Result<Descriptor> {
    let instance = endpoint.descriptor().pipe_instance().expect("a listener has an instance");
    let next = instance.next()?.into();
    port.tie(&next)?;
    Ok(endpoint.descriptor.replace(next).expect("the listener is open"))
}
