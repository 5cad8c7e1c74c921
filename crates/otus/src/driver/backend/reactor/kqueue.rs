//! What is particular to kqueue.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{io, mem, ptr};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::fs::{OFlags, fcntl_getfl};

use crate::driver::Backend;
use crate::driver::backend::reactor::LONGEST_WAIT;
use crate::driver::os::{Descriptor, check_status};

pub(in crate::driver::backend::reactor) const BACKEND: Backend = Backend::Kqueue;

/// A read stops at urgent data, which no portable filter reports. Only `EAGAIN` proves that the
/// next byte will raise an event.
pub(super) const SHORT_READ_DRAINS: bool = false;

/// Adds a filter only for each direction that is open: the other may be refused, or report an end.
pub(super) fn register(
    registry: &Registry,
    descriptor: &Descriptor,
    token: Token,
) -> io::Result<()> {
    let mode = fcntl_getfl(descriptor)? & OFlags::ACCMODE;
    let interest = if mode == OFlags::RDONLY {
        Interest::READABLE
    } else if mode == OFlags::WRONLY {
        Interest::WRITABLE
    } else {
        Interest::READABLE | Interest::WRITABLE
    };
    let add = |interest| registry.register(&mut SourceFd(&descriptor.as_raw_fd()), token, interest);
    match add(interest) {
        // Some descriptors are open both ways and yet have only a read filter, such as another
        // kqueue or an input device. A write to one of them never has to wait.
        Err(error) if mode == OFlags::RDWR && error.raw_os_error() == Some(libc::EINVAL) => {
            add(Interest::READABLE)
        }
        // A refusal is passed on, since a device that has no filter may still block.
        result => result,
    }
}

/// For a host loop only: the timeout of `kevent` is precise enough for the leader.
pub(super) struct Timer(Token);

impl Timer {
    pub(super) fn new(_: &Registry, token: Token) -> io::Result<Self> {
        Ok(Self(token))
    }

    pub(super) fn set(&self, registry: &Registry, timeout: Option<Duration>) -> io::Result<()> {
        // Not every system drops an expiry that is waiting when its timer is changed.
        match self.change(registry, None) {
            Err(error) if error.raw_os_error() != Some(libc::ENOENT) => Err(error),
            _ if timeout.is_none() => Ok(()),
            _ => self.change(registry, timeout),
        }
    }

    /// Adds the timer, or with no timeout deletes it.
    fn change(&self, registry: &Registry, timeout: Option<Duration>) -> io::Result<()> {
        // SAFETY: the structure holds only integers and a raw pointer.
        let mut change: libc::kevent = unsafe { mem::zeroed() };
        change.filter = libc::EVFILT_TIMER;
        change.flags = libc::EV_DELETE;
        change.udata = self.0.0 as _;
        if let Some(timeout) = timeout {
            change.flags = libc::EV_ADD | libc::EV_ONESHOT;
            // Milliseconds are the one unit that all systems have, and some refuse zero.
            change.data = timeout.min(LONGEST_WAIT).as_nanos().div_ceil(1_000_000).max(1) as _;
        }
        let queue = registry.as_raw_fd();
        // SAFETY: there is one change, and with no room for events the call does not wait.
        let status = unsafe { libc::kevent(queue, &change, 1, ptr::null_mut(), 0, ptr::null()) };
        check_status(status).map(drop)
    }
}
