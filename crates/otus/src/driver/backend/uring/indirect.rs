//! Waits for a socket through an epoll set of its own, where a poll of the socket itself will not do.
//!
//! - A poll keeps its socket open until the thread that submitted it has seen the cancel. A closed
//!   listener would keep its address that long. An epoll set keeps nothing open.
//! - The kernel ends every poll of a socket whose peer has stopped sending, whatever it asked for. A
//!   wait for room would spin. An epoll set reports only what it was asked for.
//!
//! The set is closed as soon as the kernel has the poll, so it takes up no descriptor.

use std::os::fd::AsRawFd;

use io_uring::opcode;
use io_uring::types::Fd;
use rustix::event::PollFlags;
use rustix::event::epoll::EventFlags;

use super::ring::{self, Ring, half_id};
use crate::driver::backend::{Endpoint, RequestKind, Side};

/// Starts a wait for the half to be ready, and says which kind of request that is.
pub(super) fn start(ring: &Ring, endpoint: &Endpoint, side: Side) -> RequestKind {
    let id = half_id(endpoint.key, side);
    let events = if side == Side::Input { EventFlags::IN } else { EventFlags::OUT };
    let Ok(set) = endpoint.descriptor().epoll_set(events) else {
        // Descriptors have run out. The object tries its call after a pause, and then asks again.
        ring.launch(ring::pause().build(), id);
        return RequestKind::Poll;
    };
    let is_multishot = side == Side::Input;
    let poll = opcode::PollAdd::new(Fd(set.as_raw_fd()), PollFlags::IN.bits() as u32);
    ring.launch(poll.multi(is_multishot).build(), id);
    if !ring.flush() {
        // By the time that the kernel sees the poll, the set's number may be another file's.
        ring.cancel(id);
    }
    if is_multishot { RequestKind::MultishotPoll } else { RequestKind::Poll }
}
