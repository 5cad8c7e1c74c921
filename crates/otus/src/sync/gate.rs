//! The gate of a wait that belongs to no context.

use std::io;
use std::task::{Context, Poll};

use crate::base::broadcast::{Broadcast, Listener};
use crate::driver::Gate;
use crate::scheduler::Cue;

/// A [`Gate`] that follows the clock of whichever context polls it, and can be used again.
#[derive(Default)]
pub(crate) struct AnyContextGate(Gate);

impl AnyContextGate {
    /// Calls `step` with `Ok` to start or carry on, and with an error if the wait must end.
    #[inline]
    pub(crate) fn poll<T>(
        &mut self,
        cx: &Context<'_>,
        mut step: impl FnMut(io::Result<()>) -> Poll<T>,
    ) -> Poll<T> {
        // Inlined, each of the gate's calls keeps one arm, and the output is not copied via memory.
        let poll = self.0.poll_anywhere(
            cx,
            #[inline(always)]
            |cue| match cue {
                Cue::Proceed => step(Ok(())),
                Cue::TakePlace => Poll::Pending,
                Cue::Abort(cause) => step(Err(cause.into())),
            },
        );
        if poll.is_ready() {
            *self = Self::default();
        }
        poll
    }
}

/// A wait for a change to the value of a [`Broadcast`].
#[derive(Default)]
pub(crate) struct Waiter<V> {
    listener: Option<Listener<V>>,
    gate: AnyContextGate,
}

impl<V> Waiter<V> {
    /// Calls `attempt` until it gives a value.
    pub(crate) fn poll<T>(
        &mut self,
        cx: &Context<'_>,
        source: &Broadcast<V>,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Poll<io::Result<T>> {
        let poll = self.gate.poll(cx, |verdict| {
            verdict?;
            let at_once = if self.listener.is_none() { attempt() } else { None };
            let value = at_once.or_else(|| {
                self.listener.get_or_insert_with(|| source.listen()).register(cx.waker());
                attempt()
            });
            value.map_or(Poll::Pending, |value| Poll::Ready(Ok(value)))
        });
        self.listener.take_if(|_| poll.is_ready());
        poll
    }
}
