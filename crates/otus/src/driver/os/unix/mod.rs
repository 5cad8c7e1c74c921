//! A Unix descriptor, and the calls that read and write one.
#![allow(unsafe_code)]

pub(crate) mod address;
#[cfg(target_os = "linux")]
mod batches;
mod device;
mod local;
pub(super) mod orphans;
pub(crate) mod pipes;
mod sendfile;

use std::fmt;
use std::io::{self, IoSlice};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use bytes::BytesMut;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use socket2::{Domain, SockRef, Socket};

use super::input::with_scratch;
use super::{Address, Input, Item, Kind, MOST_PER_CALL, Protocol};
use crate::buf::{BLOCK, Payload, Pool};

#[cfg(target_os = "linux")]
pub(super) use device::without_sigpipe;

pub(in crate::driver) const CONNECTION_RESET: i32 = libc::ECONNRESET;
pub(super) const CONNECTION_REFUSED: i32 = libc::ECONNREFUSED;
pub(super) const NO_BUFFERS: i32 = libc::ENOBUFS;
/// Apple heeds the flag since macOS 11. For earlier ones, `adopt_socket` sets an option.
pub(in crate::driver) const SEND_FLAGS: i32 = libc::MSG_NOSIGNAL;
const NO_SIGPIPE: SendFlags = SendFlags::from_bits_retain(SEND_FLAGS as _);

/// An open socket, pipe or device. Unless it is of the kind `Shared` or `Watched`, it does not block.
pub(crate) struct Descriptor(Owned);

enum Owned {
    Real(OwnedFd),
    #[cfg(feature = "sim")]
    Simulated(Box<super::sim::Socket>),
}

#[cfg(feature = "sim")]
impl Descriptor {
    pub(super) fn simulating(socket: super::sim::Socket) -> Self {
        Self(Owned::Simulated(Box::new(socket)))
    }

    #[inline]
    pub(in crate::driver) fn simulated(&self) -> Option<&super::sim::Socket> {
        if let Owned::Simulated(socket) = &self.0 { Some(socket) } else { None }
    }
}

impl Descriptor {
    pub(super) fn socket(&self) -> SockRef<'_> {
        SockRef::from(self)
    }

    /// What is not a socket refuses each call on one, so there is no need to ask first.
    pub(super) fn as_socket(&self) -> Option<SockRef<'_>> {
        Some(self.socket())
    }

    pub(super) fn into_socket(self) -> io::Result<Socket> {
        Ok(self.into_owned().into())
    }

    /// Only for pipes, devices and what a Unix socket has brought, none of which is ever simulated.
    pub(crate) fn into_owned(self) -> OwnedFd {
        match self.0 {
            Owned::Real(descriptor) => descriptor,
            #[cfg(feature = "sim")]
            Owned::Simulated(_) => unreachable!("the descriptor is a real one"),
        }
    }

    pub(crate) fn try_clone(&self) -> io::Result<OwnedFd> {
        super::linger::note_exposure();
        self.as_fd().try_clone_to_owned()
    }

    /// The same descriptor, for calls that another thread makes.
    ///
    /// # Safety
    /// `self` must stay open for as long as the result is used.
    pub(in crate::driver) unsafe fn alias(&self) -> Option<ManuallyDrop<Self>> {
        // SAFETY: the original outlives the copy, which is never dropped.
        Some(ManuallyDrop::new(unsafe { std::ptr::read(self) }))
    }

    /// Reads a socket option that `socket2` and `rustix` have no fitting call for.
    ///
    /// # Safety
    /// Any bytes must be a valid `T`.
    #[cfg(target_os = "linux")]
    pub(super) unsafe fn option<T>(&self, (level, name): (i32, i32)) -> io::Result<T> {
        let (mut value, mut len) = (std::mem::MaybeUninit::<T>::zeroed(), size_of::<T>() as _);
        let (number, place) = (self.as_raw_fd(), value.as_mut_ptr().cast());
        // SAFETY: the system writes at most `len` bytes, and the caller vouches for any value.
        unsafe {
            super::check_status(libc::getsockopt(number, level, name, place, &mut len))?;
            Ok(value.assume_init())
        }
    }

    /// A new Unix socket.
    pub(crate) fn local_socket(protocol: Protocol) -> io::Result<Self> {
        Self::open_socket(Domain::UNIX, protocol)
    }

    pub(crate) fn local_address(&self) -> io::Result<Address> {
        if_simulated!(self, socket => socket.local_address());
        self.socket().local_addr()
    }

    /// Starts a connection attempt, whose end `connect_result` tells.
    pub(crate) fn begin_connect(&self, address: &Address) -> io::Result<()> {
        if_simulated!(self, socket => socket.begin_connect(address));
        let goes_on = |error: &_| {
            matches!(Errno::from_io_error(error), Some(Errno::INPROGRESS | Errno::INTR))
        };
        self.connect(address).or_else(|error| if goes_on(&error) { Ok(()) } else { Err(error) })
    }

    pub(in crate::driver) fn connect_result(&self) -> io::Result<()> {
        if_simulated!(self, socket => socket.connect_result());
        // Asked first: a connection that was made and then reset has its error kept for a read.
        if net::getpeername(self).is_ok() {
            return Ok(());
        }
        Err(self.socket().take_error()?.unwrap_or_else(|| io::ErrorKind::WouldBlock.into()))
    }

    pub(super) fn accept(&self) -> io::Result<(Self, Address)> {
        if_simulated!(self, socket => socket.accept().map(|(it, peer)| (Self::simulating(it), peer)));
        let (socket, peer) = cfg_select! {
            target_os = "linux" => self.socket().accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?,
            _ => self.socket().accept()?,
        };
        // Not `adopt_socket`: `SO_NOSIGPIPE` is inherited, and Apple refuses it once the peer is gone.
        #[cfg(not(target_os = "linux"))]
        socket.set_nonblocking(true)?;
        // Linux gives the address of a peer that has reset, and its bytes. Apple gives neither.
        #[cfg(not(target_os = "linux"))]
        if !peer.is_unix() && peer.as_socket().is_none() && net::getpeername(&socket).is_err() {
            return Err(Errno::CONNABORTED.into());
        }
        Ok((socket.into(), peer))
    }

    /// Appends to `block`, within its capacity.
    #[inline]
    pub(in crate::driver) fn receive(&self, block: &mut BytesMut) -> io::Result<usize> {
        if_simulated!(self, socket => socket.receive(block));
        let count = net::recv(self, block.spare_capacity_mut(), RecvFlags::DONTWAIT)?.0.0.len();
        // SAFETY: `recv` has initialised that much of the spare capacity.
        unsafe { block.set_len(block.len() + count) };
        Ok(count)
    }

    /// The part of `read_input` for the kinds that only Unix reads by a plain call.
    pub(super) fn read_other_input(
        &self,
        kind: Kind,
        pool: &mut Pool,
        deliver: &mut dyn FnMut(Input),
    ) -> io::Result<()> {
        let input = match kind {
            Kind::LocalDatagram => with_scratch(|scratch| {
                self.receive_message(scratch).map(|arrival| arrival.into_input(pool))
            })?,
            Kind::Seqpacket | Kind::RawDatagram => with_scratch(|scratch| {
                let message = self.receive_message(scratch)?.bytes;
                if message.is_empty() && !(kind.is_connection() && self.has_no_more_messages()) {
                    // A stream has no way to give an empty message, so go on to the next.
                    return Err(io::Error::from(io::ErrorKind::Interrupted));
                }
                Ok(Input::Bytes(pool.copy(message)))
            })?,
            Kind::Watched => self.check_readable().map(|()| Input::Item(Item::Ready))?,
            _ => {
                if matches!(kind, Kind::Shared | Kind::Unwatched) {
                    self.check_readable()?;
                }
                // A read with too little room would cut a packet.
                let block = pool.room(if kind == Kind::PacketDevice { BLOCK } else { BLOCK / 2 });
                self.read_device(block)?;
                Input::Bytes(block.split().freeze())
            }
        };
        deliver(input);
        Ok(())
    }

    /// How many bytes a read would find, as far as the system says.
    pub(in crate::driver) fn bytes_waiting(&self) -> usize {
        if_simulated!(self, socket => socket.bytes_waiting());
        // No more than a socket can hold, though a regular file counts all its rest.
        rustix::io::ioctl_fionread(self).map_or(0, |count| count.min(1 << 25) as usize)
    }

    /// Whether a receive that would block has input waiting after all. Linux refuses to read past
    /// TCP's urgent mark while the thread has a signal pending, and no new event follows.
    pub(in crate::driver) fn is_stopped_at_urgent_data(&self) -> bool {
        if_simulated!(self, _ => false);
        cfg!(target_os = "linux") && self.check_readable().is_ok()
    }

    /// Makes the reads of a dead connection fail from now on. Returns false if it cannot.
    pub(in crate::driver) fn fail_reads(&self) -> bool {
        cfg_select! {
            target_os = "linux" => net::connect_unspec(self).is_ok(),
            _ => false,
        }
    }

    #[inline]
    pub(in crate::driver) fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        if_simulated!(self, socket => socket.send(&[IoSlice::new(bytes)]));
        net::send(self, bytes, NO_SIGPIPE | SendFlags::DONTWAIT).map_err(send_failure)
    }

    pub(in crate::driver) fn send_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if_simulated!(self, socket => socket.send(slices));
        net::sendmsg(self, slices, &mut Default::default(), NO_SIGPIPE | SendFlags::DONTWAIT)
            .map_err(send_failure)
    }

    /// Writes some of `payload` from `offset` on, to what is not a stream socket.
    pub(in crate::driver) fn write(
        &self,
        kind: Kind,
        payload: &Payload,
        offset: usize,
    ) -> io::Result<usize> {
        if kind != Kind::Shared {
            return self.write_device(&payload.slices(offset, MOST_PER_CALL));
        }
        self.check_writable()?;
        self.write_device(&payload.slices(offset, device::SURE_TO_FIT))
    }

    /// Fails if a cancelled write has left it unknown where the stream stopped, as only Windows can.
    pub(in crate::driver) fn check_whole(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes an accept's failure an interruption if it concerns one connection, and not the listener.
pub(in crate::driver) fn skip_if_dead(error: io::Error) -> io::Error {
    use libc::*;

    match error.raw_os_error() {
        #[cfg(target_os = "linux")]
        Some(ENONET) => io::ErrorKind::Interrupted.into(),
        Some(
            ECONNABORTED | ECONNRESET | EPROTO | ETIMEDOUT | ENETDOWN | ENETUNREACH | EHOSTDOWN
            | EHOSTUNREACH | ENOPROTOOPT,
        ) => io::ErrorKind::Interrupted.into(),
        _ => error,
    }
}

/// Gives the failure of a transfer on a connection the kind that it has on Linux.
#[inline]
pub(super) fn as_on_linux(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        // The connection ended during the call.
        Some(libc::EPROTOTYPE) if cfg!(target_vendor = "apple") => Errno::PIPE.into(),
        // It passes, and no event will say when.
        Some(libc::ENOBUFS) if cfg!(not(target_os = "linux")) => Errno::INTR.into(),
        _ => error,
    }
}

#[inline]
fn send_failure(error: Errno) -> io::Error {
    as_on_linux(error.into())
}

impl<T: Into<OwnedFd>> From<T> for Descriptor {
    fn from(open: T) -> Self {
        Self(Owned::Real(open.into()))
    }
}

impl AsFd for Descriptor {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.0 {
            Owned::Real(descriptor) => descriptor.as_fd(),
            // SAFETY: no system can open this number, so every call refuses it.
            #[cfg(feature = "sim")]
            Owned::Simulated(_) => unsafe { BorrowedFd::borrow_raw(RawFd::MAX) },
        }
    }
}

impl AsRawFd for Descriptor {
    #[inline]
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Owned::Real(descriptor) => descriptor.fmt(f),
            #[cfg(feature = "sim")]
            Owned::Simulated(socket) => socket.fmt(f),
        }
    }
}
