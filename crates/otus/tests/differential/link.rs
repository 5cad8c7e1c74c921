//! The two ends of each transport, as blocking `std` objects.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use socket2::{SockRef, Socket};

use crate::script::{Script, Step, Transport};
use crate::support::loopback;

pub(crate) enum End {
    Socket(Socket),
    File(File),
}

impl End {
    pub(crate) fn socket(&self) -> &Socket {
        match self {
            Self::Socket(socket) => socket,
            Self::File(_) => unreachable!("scripts ask this only of sockets"),
        }
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        match self {
            Self::Socket(socket) => socket.try_clone().map(Self::Socket),
            Self::File(file) => file.try_clone().map(Self::File),
        }
    }
}

impl Read for &End {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match *self {
            End::Socket(socket) => (&*socket).read(buffer),
            End::File(file) => (&*file).read(buffer),
        }
    }
}

impl Write for &End {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match *self {
            End::Socket(socket) => (&*socket).write(bytes),
            End::File(file) => (&*file).write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The peer's end, or the means to open it as often as the script asks.
pub(crate) enum Far {
    Open(End),
    Named(Box<dyn Fn() -> io::Result<End> + Send>),
}

/// Gives the near end and the peer's.
pub(crate) fn connect(script: &Script) -> io::Result<(End, Far)> {
    match script.transport {
        Transport::Tcp => connect_tcp(script.steps.contains(&Step::TimeOut)),
        #[cfg(target_os = "linux")]
        _ => crate::linux::connect(script),
        #[cfg(not(target_os = "linux"))]
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

fn connect_tcp(will_time_out: bool) -> io::Result<(End, Far)> {
    let listener = TcpListener::bind(loopback())?;
    if will_time_out {
        SockRef::from(&listener).set_recv_buffer_size(4096)?;
    }
    let mut near = TcpStream::connect(listener.local_addr()?)?;
    let far = listener.accept()?.0;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    SockRef::from(&near).set_send_buffer_size(128 * 1024)?;
    if will_time_out {
        // A connection times out only while it has bytes that the peer will not take.
        near.write_all(&[0; 32 * 1024])?;
    }
    Ok((End::Socket(near.into()), Far::Open(End::Socket(far.into()))))
}
