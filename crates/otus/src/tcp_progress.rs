//! Whether a TCP peer is still taking bytes, which only the system knows while a write is waiting.
//!
//! A waiting writer is woken once a third of the send buffer is free. That can be over a megabyte,
//! so the end of a write says little about a slow reader.
#![allow(unsafe_code)]

use std::time::Duration;

use crate::net::TcpStream;

/// How long ago the peer last took bytes from `stream`, if the system can tell.
pub(crate) fn since_last_delivery(stream: &TcpStream) -> Option<Duration> {
    // The system answers in real time, which means nothing on a manual clock. Only such a clock
    // can be advanced.
    if stream.handle().core.clock.advance(Duration::ZERO) { None } else { ask_system(stream) }
}

#[cfg(target_os = "linux")]
fn ask_system(stream: &TcpStream) -> Option<Duration> {
    use std::os::fd::AsRawFd;
    use std::{io, mem};

    let read_info = |socket: libc::c_int| {
        // SAFETY: the structure holds only integers.
        let mut info: libc::tcp_info = unsafe { mem::zeroed() };
        let (place, mut len) = ((&raw mut info).cast(), size_of_val(&info) as libc::socklen_t);
        // SAFETY: the system writes at most `len` bytes, which is the size of `info`.
        match unsafe { libc::getsockopt(socket, libc::SOL_TCP, libc::TCP_INFO, place, &mut len) } {
            0 => Ok(info),
            _ => Err(io::Error::last_os_error()),
        }
    };
    let info = stream.object.with_socket(|socket| read_info(socket.as_raw_fd())).ok()?;
    // A vanished peer is sent data and acknowledges none. A stalled one acknowledges the probes of
    // its window, and is sent no data.
    Some(Duration::from_millis(info.tcpi_last_data_sent.max(info.tcpi_last_ack_recv).into()))
}

#[cfg(not(target_os = "linux"))]
fn ask_system(_: &TcpStream) -> Option<Duration> {
    None
}
