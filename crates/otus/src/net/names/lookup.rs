//! A resolver's operations.

use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{io, mem};

use super::Answer;
use crate::base::ambient;
use crate::base::named::operation;
use crate::net::TcpStream;
use crate::time::{Timer, Wait};

/// Makes any answer count as work and end at a cancel, even if it has no Otus operation in it.
pub(super) struct Lookup<T> {
    /// `None` once finished.
    unfinished: Option<(Answer<T>, Wait)>,
    is_new: bool,
}

impl<T> Lookup<T> {
    pub(super) fn new(
        cancels: &Timer,
        answer: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> Self {
        Self { unfinished: Some((Box::pin(answer), cancels.wait())), is_new: true }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        if !ambient::has_share() {
            return ambient::give_way(cx);
        }
        let (answer, cancel) =
            self.unfinished.as_mut().expect("an operation was polled after it completed");
        let mut cancelled = |cx: &mut Context<'_>| {
            Pin::new(&mut *cancel).poll(cx).map(|ended| Err(ended.expect_err("it is never due")))
        };
        // A cancel stops a look-up from starting, but does not hide an answer that has come.
        let mut poll = if mem::take(&mut self.is_new) { cancelled(cx) } else { Poll::Pending };
        if poll.is_pending() {
            poll = answer.as_mut().poll(cx);
        }
        if poll.is_pending() {
            poll = cancelled(cx);
        }
        if poll.is_ready() {
            ambient::spend();
            self.unfinished = None;
        }
        poll
    }
}

/// The operation of [`Resolver::resolve`](super::Resolver::resolve).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Resolve(pub(super) Lookup<Vec<SocketAddr>>);

operation!(Resolve => io::Result<Vec<SocketAddr>>, |this, cx| this.0.poll(cx));

/// The operation of [`Resolver::reverse`](super::Resolver::reverse).
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Reverse(pub(super) Lookup<String>);

operation!(Reverse => io::Result<String>, |this, cx| this.0.poll(cx));

/// The operation of [`Resolver::connect`](super::Resolver::connect) and
/// [`TcpStream::connect_host`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct ConnectHost(pub(super) Lookup<TcpStream>);

operation!(ConnectHost => io::Result<TcpStream>, |this, cx| this.0.poll(cx));
