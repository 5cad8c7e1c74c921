//! Console events. Windows calls the handler on a thread that it starts for each event.
#![allow(unsafe_code)]

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::{io, thread};

use socket2::Socket;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::core::BOOL;

use super::{Flags, Signal, mailbox};
use crate::base::mutex::Mutex;

pub(crate) const TERMINATION: &[Signal] =
    &[Signal::INTERRUPT, Signal::QUIT, Signal::HANGUP, Signal::TERMINATE];

/// After these, Windows ends the process as soon as the handler returns.
const FINAL: [Signal; 3] = [Signal::HANGUP, Signal::LOGOFF, Signal::TERMINATE];

static IS_INSTALLED: Mutex<bool> = Mutex::new(false);

pub(crate) fn socket_pair() -> io::Result<(Socket, Socket)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    near.set_nodelay(true)?;
    loop {
        // Another program may have got in first.
        let (far, peer) = listener.accept()?;
        if peer == near.local_addr()? {
            return Ok((far.into(), near.into()));
        }
    }
}

pub(crate) fn can_capture(signal: Signal) -> bool {
    signal == Signal::LOGOFF || TERMINATION.contains(&signal)
}

pub(crate) fn capture(_: Signal, _: Option<Flags>) -> io::Result<()> {
    let mut is_installed = IS_INSTALLED.lock();
    // SAFETY: `handle` may run on any thread at any time.
    if !*is_installed && unsafe { SetConsoleCtrlHandler(Some(handle), true.into()) } == 0 {
        return Err(io::Error::last_os_error());
    }
    *is_installed = true;
    Ok(())
}

/// The handler stays, and passes on the events that no set has.
pub(crate) fn release(_: Signal, _: Option<Flags>) {}

extern "system" fn handle(event: u32) -> BOOL {
    let was_wanted = mailbox::deliver(event as usize);
    if was_wanted && FINAL.contains(&Signal::from_raw(event as i32)) {
        // Until the program exits, or Windows loses patience.
        loop {
            thread::park();
        }
    }
    was_wanted.into()
}
