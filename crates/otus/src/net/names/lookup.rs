//! A resolver's operations.

use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use super::Answer;
use crate::base::broadcast::{Broadcast, Listener};
use crate::base::named::operation;
use crate::driver::{Gate, Outstanding};
use crate::executor::Handle;
use crate::net::TcpStream;
use crate::scheduler::{CancelCount, Cue};

/// Makes any answer count as work and end at a cancel, even if it has no Otus operation in it.
pub(super) struct Lookup<T> {
    handle: Handle,
    cancels: Broadcast<CancelCount>,
    gate: Gate,
    /// `None` once finished.
    answer: Option<Answer<T>>,
    waiting: Option<(Outstanding, Listener<CancelCount>)>,
}

impl<T> Lookup<T> {
    pub(super) fn new(
        handle: &Handle,
        cancels: &Broadcast<CancelCount>,
        answer: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> Self {
        let (gate, answer) = (Gate::new(Some(cancels)), Some(Box::pin(answer) as Answer<T>));
        Self { handle: handle.clone(), cancels: cancels.clone(), gate, answer, waiting: None }
    }

    fn poll(&mut self, cx: &Context<'_>) -> Poll<io::Result<T>> {
        let Self { handle, cancels, gate, answer, waiting } = self;
        let unfinished = answer.as_mut().expect("an operation was polled after it completed");
        let poll = gate.poll(&handle.core, Some(cancels), cx, |cue| match cue {
            Cue::TakePlace => Poll::Pending,
            Cue::Abort(cause) => Poll::Ready(Err(cause.into())),
            Cue::Proceed => {
                let (work, listener) = match waiting {
                    Some(waiting) => waiting,
                    None => waiting.insert((Outstanding::new(&handle.core)?, cancels.listen())),
                };
                let poll = unfinished.as_mut().poll(&mut Context::from_waker(cx.waker()));
                if poll.is_pending() {
                    listener.register(cx.waker());
                    work.watch(cx.waker())?;
                }
                poll
            }
        });
        if poll.is_ready() {
            (*answer, *waiting) = (None, None);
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
