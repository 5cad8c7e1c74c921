//! Waiting until an object's descriptor has been released, without keeping it open.
//!
//! This is also where bytes that were accepted and then lost are reported. The error goes to the
//! first `closed()` that asks. Once nobody is left who could ask, it goes to the context's hook.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::base::error::while_doing;
use crate::base::lock::Lock;
use crate::base::wait_queue::WaitQueue;
use crate::driver::backend::{Core, Driver, Gate, Wakeups};
use crate::scheduler::Cue;

/// The object's end. It allocates nothing until somebody waits, or bytes are lost.
#[derive(Default)]
pub(super) struct ReleaseSignal(Option<Arc<Lock<Waiters>>>);

#[derive(Default)]
struct Waiters {
    is_released: bool,
    /// Each waker counts as work.
    queue: WaitQueue<Option<Waker>>,
    loss: Option<Loss>,
}

/// Reports its error when it is dropped, unless that has been taken.
pub(super) struct Loss {
    core: Arc<Core>,
    error: Option<io::Error>,
    is_connections: bool,
}

impl Loss {
    /// A server outlives the loss on one of its connections, so only a loss at the very end fails
    /// its `run`. That on a file or a pipe always does.
    pub(super) fn new(core: &Arc<Core>, cause: io::Error, is_connections: bool) -> Self {
        let error = Some(while_doing("sending what was queued or written earlier", cause));
        Self { core: core.clone(), error, is_connections }
    }
}

impl Drop for Loss {
    fn drop(&mut self) {
        if let Some(error) = self.error.take() {
            let fails_run = !self.is_connections || self.core.poller.errors().is_finishing();
            Driver::report(&self.core, error, fails_run);
        }
    }
}

impl ReleaseSignal {
    pub(super) fn subscribe(&mut self, core: &Arc<Core>, is_released: bool) -> WaitClosed {
        let waiters = self.0.get_or_insert_default().clone();
        waiters.lock().is_released = is_released;
        WaitClosed { core: core.clone(), waiters, ticket: None, gate: Gate::new(None) }
    }

    /// Call it before `raise`.
    pub(super) fn note_loss(&mut self, loss: Loss, wakeups: &mut Wakeups) {
        if loss.core.poller.errors().is_finishing() {
            wakeups.discard(loss);
        } else if let Some(earlier) = self.0.get_or_insert_default().lock().loss.replace(loss) {
            wakeups.discard(earlier);
        }
    }

    pub(super) fn raise(&mut self, wakeups: &mut Wakeups) {
        let Some(mut waiters) = self.0.as_ref().map(|waiters| waiters.lock()) else { return };
        waiters.is_released = true;
        for ticket in waiters.queue.all_tickets() {
            wakeups.end_wait(waiters.queue.member(ticket).take());
        }
    }
}

pub(crate) struct WaitClosed {
    core: Arc<Core>,
    waiters: Arc<Lock<Waiters>>,
    ticket: Option<u32>,
    gate: Gate,
}

impl WaitClosed {
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        let Self { core, waiters, ticket, gate } = self;
        let mut wakeups = Wakeups::default();
        let poll = gate.poll(core, None, cx, |cue| match (cue, &mut *waiters.lock()) {
            (Cue::TakePlace, _) => Poll::Pending,
            (_, Waiters { is_released: true, loss, .. }) => {
                Poll::Ready(loss.as_mut().and_then(|loss| loss.error.take()).map_or(Ok(()), Err))
            }
            (Cue::Abort(cause), _) => Poll::Ready(Err(cause.into())),
            (Cue::Proceed, Waiters { queue, .. }) => {
                let ticket = *ticket.get_or_insert_with(|| queue.push(None));
                wakeups.begin_wait(core, queue.member(ticket), cx.waker());
                Poll::Pending
            }
        });
        wakeups.deliver(core);
        if poll.is_ready() {
            self.leave();
        }
        poll
    }

    fn leave(&mut self) {
        let waker = self.ticket.take().and_then(|ticket| self.waiters.lock().queue.remove(ticket));
        let _finished = self.core.finishing(waker.is_some().into());
    }
}

impl Drop for WaitClosed {
    fn drop(&mut self) {
        self.leave();
    }
}
