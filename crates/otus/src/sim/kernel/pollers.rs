//! The counterpart of an epoll set or a ring: each context has one, and hears through it of its
//! sockets and of the calls that have ended.

use std::collections::VecDeque;
use std::io;

/// Something for the back end to report. Objects are named by their keys in the registry.
pub(crate) enum News {
    Readable(u32),
    Writable(u32),
    /// The connection has ended or failed, so calls in both directions have something to say.
    Ended(u32),
    /// A send request is over. With no result it had no effect.
    Sent(u32, Option<io::Result<usize>>),
    /// The call with this number may now be performed.
    CallEnded(usize),
}

#[derive(Default)]
pub(crate) struct PollerState {
    pub(crate) news: VecDeque<News>,
    pub(crate) sleepers: Vec<usize>,
}
