//! Waiting until an object's descriptor has been released, without keeping it open.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::base::lock::Lock;
use crate::base::wait_queue::WaitQueue;
use crate::driver::backend::{Core, Gate, Wakeups};
use crate::scheduler::Cue;

/// The object's end. It allocates nothing until somebody waits.
#[derive(Default)]
pub(super) struct ReleaseSignal(Option<Arc<Lock<Waiters>>>);

#[derive(Default)]
struct Waiters {
    is_released: bool,
    /// Each waker counts as work.
    queue: WaitQueue<Option<Waker>>,
}

impl ReleaseSignal {
    pub(super) fn subscribe(&mut self, core: &Arc<Core>, is_released: bool) -> WaitClosed {
        let waiters = self.0.get_or_insert_default().clone();
        waiters.lock().is_released = is_released;
        WaitClosed { core: core.clone(), waiters, ticket: None, gate: Gate::new(None) }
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
            (_, Waiters { is_released: true, .. }) => Poll::Ready(Ok(())),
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
