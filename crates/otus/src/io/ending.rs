//! Ending a connection in good order.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::feeder::Chunks;
use super::traits::{Native, Receiving, Stream};
use crate::context::system;
use crate::driver::stream::{Linger, Progress};
use crate::driver::{Core, Object};
use crate::scheduler::fair_step;

/// Sends what is queued, shuts the writing side of `stream` down, and discards what it receives
/// until the peer has finished too. That tells you that the peer has read to the end. An
/// [`Acceptor`](crate::server::Acceptor)'s connections, and those that are dropped, deliver their last
/// bytes without it.
///
/// It fails with [`TimedOut`](io::ErrorKind::TimedOut) once the peer has taken nothing for the
/// context's [`linger`](crate::Builder::linger), whatever the peer sends meanwhile. A cancel or a drop
/// does what it does to the shutdown, and then only ends the wait.
pub async fn shutdown_and_wait(stream: &impl Stream) -> io::Result<()> {
    let core = stream.native_output().map(|Native(it)| it.core().clone()).or_else(Core::current);
    let core = core.map_or_else(|| system().map(|context| context.core.clone()), Ok)?;
    close_in_stages(&core, stream, |_| false).await
}

/// How things stand while a connection that has been shut down waits for its peer.
pub(crate) struct Parting {
    pub(crate) progress: Progress,
    /// The time since the last input, or else since the start.
    pub(crate) quiet: Duration,
    pub(crate) has_discarded: bool,
}

pub(crate) fn progress(stream: &impl Stream) -> Progress {
    stream.native_output().map(|Native(target)| target.progress()).unwrap_or_default()
}

/// Like `shutdown_and_wait`, but it also ends when `is_enough` says so. That is asked from time to time.
pub(crate) async fn close_in_stages<S: Stream>(
    core: &Arc<Core>,
    stream: &S,
    is_enough: impl Fn(Parting) -> bool,
) -> io::Result<()> {
    let mut input = Some(Receiving::new(stream.clone()));
    let (mut shutdown, mut is_shut_down) = (None, false);
    let (mut last_input, mut has_discarded) = (core.clock.now(), false);
    let mut linger = None;
    let source = stream.native_output().and_then(|Native(target)| target.source());
    let has_writer_above = || source.is_some_and(Object::has_writer_above);
    poll_fn(|cx| {
        // The end must not overtake what a dropped TLS stream is still sending.
        if !is_shut_down && (shutdown.is_some() || !has_writer_above()) {
            let shutdown = shutdown.get_or_insert_with(|| stream.shutdown());
            is_shut_down = Pin::new(shutdown).poll(cx)?.is_ready();
        }
        // Even before that, since a peer may not read until it has finished writing.
        while let Some(receiving) = &mut input
            && let Poll::Ready(received) = fair_step(cx, |cx| receiving.poll_next(cx))?
        {
            last_input = core.clock.now();
            has_discarded |= received.is_some();
            input.take_if(|_| received.is_none());
        }
        if is_shut_down && input.is_none() {
            return Poll::Ready(Ok(()));
        }
        let progress = progress(stream);
        let quiet = Duration::from_nanos(core.clock.now() - last_input);
        if is_shut_down && is_enough(Parting { progress, quiet, has_discarded }) {
            return Poll::Ready(Ok(()));
        }
        let linger = linger.get_or_insert_with(|| Linger::new(core, progress.sent));
        if linger.has_expired(cx.waker(), progress.sent, || progress.unsent) {
            return Poll::Ready(Err(Linger::error(core)));
        }
        Poll::Pending
    })
    .await
}
