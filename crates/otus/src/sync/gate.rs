//! The gate of a wait that belongs to no context.

use std::cell::Cell;
use std::io;
use std::task::{Context, Poll, Waker};

use crate::base::ambient;
use crate::base::broadcast::{Broadcast, Listener};
use crate::base::error::Abort;
use crate::context::system;
use crate::driver::{Core, Driver, Watch};
use crate::scheduler::{Cue, Gate, TimerSource};

/// A [`Gate`] that borrows the timers of whichever context polls it, and can be used again.
#[derive(Default)]
pub(crate) struct AnyContextGate(Gate<Driver>);

impl AnyContextGate {
    /// Calls `step` with `Ok` to start or carry on, and with an error if the wait must end.
    #[inline]
    pub(crate) fn poll<T>(
        &mut self,
        cx: &Context<'_>,
        mut step: impl FnMut(io::Result<()>) -> Poll<T>,
    ) -> Poll<T> {
        let timers = PollingContext::default();
        // Inlined, each of the gate's calls keeps one arm, and the output is not copied via memory.
        let poll = self.0.poll_with(
            &timers,
            None,
            cx,
            #[inline(always)]
            |cue| match cue {
                Cue::Proceed => step(Ok(())),
                Cue::TakePlace => Poll::Pending,
                Cue::Abort(cause) => step(Err(timers.error(cause))),
            },
        );
        if poll.is_ready() {
            *self = Self::default();
        }
        poll
    }
}

/// The context that this thread is in, or else the system's.
#[derive(Default)]
struct PollingContext {
    /// Why the system's context could not be started.
    failure: Cell<Option<io::Error>>,
}

impl PollingContext {
    #[cold]
    fn error(&self, cause: Abort) -> io::Error {
        self.failure.take().unwrap_or_else(|| cause.into())
    }

    #[inline(never)]
    fn watch_deadline(&self, watch: &mut Watch, waker: &Waker) -> Result<(), Abort> {
        if ambient::is_in_submit() {
            // This is the thread that called `submit`. The next poll is on the handler's context.
            waker.wake_by_ref();
            return Ok(());
        }
        let core = Core::current().map_or_else(|| system().map(|it| it.core.clone()), Ok);
        let core = core.map_err(|error| {
            self.failure.set(Some(error));
            Abort::ContextDropped
        });
        watch.poll(&core?, waker)
    }
}

impl TimerSource<Driver> for PollingContext {
    #[inline]
    fn check(&self) -> Result<(), Abort> {
        if ambient::in_scope() { Watch::check_on_this_thread() } else { Ok(()) }
    }

    #[inline]
    fn watch(&self, watch: &mut Watch, waker: &Waker) -> Result<(), Abort> {
        if ambient::has_deadline() {
            self.watch_deadline(watch, waker)
        } else {
            watch.poll_tokens(waker)
        }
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
