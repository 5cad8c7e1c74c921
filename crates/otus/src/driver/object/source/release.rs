//! Taking a descriptor, and what was read ahead from it, out of its context.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;

use super::object::Object;
use super::state::Source;
use super::transport::Phase;
use crate::base::error::Abort;
use crate::buf::BLOCK;
use crate::driver::object::WaitClosed;
use crate::driver::os::Descriptor;
use crate::driver::stream::Inbox;

/// Dropping it closes the source.
pub(crate) struct Release(Option<(Arc<Source>, WaitClosed)>);

impl Release {
    /// Aborts the source's operations at once. A source that is not open is not this one's to take.
    pub(crate) fn new(object: &Object) -> Self {
        let source = object.source();
        let was_open = source.update(|state, wakeups| {
            let is_open = state.is_open();
            if is_open {
                state.abort_all(&source.core, Abort::Closed, wakeups);
                state.status.phase = Phase::Leaving;
            }
            is_open
        });
        Self(was_open.then(|| (source.clone(), object.wait_closed())))
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<io::Result<(Descriptor, Inbox)>> {
        let (source, released) = self.0.as_mut().ok_or(Abort::Closed)?;
        ready!(released.poll(cx))?;
        let parts = source.update(|state, _| {
            let (transport, input, output) = state.parts(&source.core);
            // A stream that has lost bytes must not be handed on as if it were whole.
            if output.outbox.has_loss() && !transport.endpoint.kind.is_connection() {
                return output.outbox.take_loss().map(Err);
            }
            let (kind, failure) = (transport.endpoint.kind, transport.failure());
            let descriptor = transport.endpoint.descriptor.take()?;
            Some(Ok((descriptor, input.receiver.inbox.take_all(), kind, failure)))
        });
        let (descriptor, mut inbox, kind, failure) = parts.ok_or(Abort::Closed)??;
        if kind.is_connection()
            && let Some(error) =
                inbox.end().map_or(failure.map(io::Error::from_raw_os_error), Result::err)
        {
            pass_on_failure(&descriptor, &mut inbox, error)?;
        }
        Poll::Ready(Ok((descriptor, inbox)))
    }
}

/// Sees that a connection whose failure the system has already reported does not leave as one that
/// ended cleanly. It still leaves if it has bytes to return, and its reads can be made to fail.
fn pass_on_failure(descriptor: &Descriptor, inbox: &mut Inbox, error: io::Error) -> io::Result<()> {
    let mut block = BytesMut::with_capacity(BLOCK);
    while descriptor.receive(&mut block).is_ok_and(|count| count > 0) {
        inbox.push(block.split().freeze());
        block.reserve(BLOCK);
    }
    if inbox.len() > 0 && descriptor.fail_reads() { Ok(()) } else { Err(error) }
}

impl Drop for Release {
    fn drop(&mut self) {
        let Some((source, _)) = &self.0 else { return };
        source.update(|state, wakeups| match state.status.phase {
            Phase::Leaving => state.status.phase = Phase::Draining,
            Phase::Released => state.close_descriptor(&source.core, wakeups),
            _ => {}
        });
    }
}
