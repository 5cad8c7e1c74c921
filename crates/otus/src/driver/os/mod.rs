//! Every plain system call that Otus makes, under the same names on every platform.
//!
//! Nothing here knows of contexts, queues or wakers. A call on a [`Descriptor`] never blocks, and
//! so may be made under an object's lock. Those in [`file`], [`netdb`] and [`Excerpt`] may block,
//! and are made on one of the [`threads`].
//!
//! With the feature `sim`, a simulated thread gets the sockets and files of `sim` instead. A method
//! that `sim` has a form of starts with `if_simulated!`. Any other needs no care: a simulated socket
//! shows the real system a number that is never open, and [`Descriptor::calling`] turns the refusal
//! into `Unsupported`.
//!
//! [`Excerpt`]: file::Excerpt

/// Returns `$call` from a method of `Descriptor`, if the descriptor is a simulated socket.
macro_rules! if_simulated {
    ($descriptor:expr, $socket:pat => $call:expr) => {
        #[cfg(feature = "sim")]
        if let Some($socket) = $descriptor.simulated() {
            return $call;
        }
    };
}

mod control;
mod datagram;
pub(crate) mod file;
mod input;
mod kind;
mod limits;
mod linger;
mod memory;
pub(crate) mod netdb;
mod options;
mod own_address;
#[cfg(feature = "tokio")]
pub(crate) mod preemption;
pub(crate) mod process;
mod progress;
mod segments;
pub(crate) mod serial;
pub(crate) mod signal;
#[cfg(feature = "sim")]
#[path = "../../sim/os/mod.rs"]
pub(crate) mod sim;
mod socket;
pub(crate) mod splice;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;
pub(super) mod threads;

pub(crate) use datagram::ROOM_IS_ANNOUNCED;
pub(crate) use input::{Input, Item};
pub(crate) use kind::Kind;
pub(crate) use limits::most_descriptors;
pub(super) use memory::release_pages;
pub(crate) use segments::Segments;
pub(crate) use socket::{Address, Protocol, StdSocket, ip_address};
pub(crate) use system::*;

/// The most that one call is given to send, so that it cannot hold a thread for long.
pub(super) const MOST_PER_CALL: usize = 1024 * 1024;

/// Whether a call failed only because the system was short of memory just then.
pub(super) fn is_shortage(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::OutOfMemory || error.raw_os_error() == Some(NO_BUFFERS)
}

/// Takes what a C function has just returned, which is negative if it failed.
#[inline]
pub(super) fn check_status(status: impl TryInto<usize>) -> std::io::Result<usize> {
    status.try_into().map_err(|_| std::io::Error::last_os_error())
}

impl Descriptor {
    /// Makes a call that a public type has asked for.
    #[inline]
    pub(crate) fn calling<T>(
        &self,
        call: impl FnOnce(&Self) -> std::io::Result<T>,
    ) -> std::io::Result<T> {
        if_simulated!(self, _ => call(self).map_err(|error| match error.raw_os_error() {
            Some(crate::sim::kernel::codes::NOT_OPEN) => crate::sim::current::unsupported("this use of a socket"),
            _ => error,
        }));
        call(self)
    }
}
