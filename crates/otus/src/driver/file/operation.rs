//! The future behind every operation on a file.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use super::{Action, Flight, Object, Request, Shared};
use crate::base::ambient;
use crate::base::error::Abort;
use crate::driver::{Core, Watch};

pub(crate) struct Operation {
    file: Arc<Shared>,
    /// Keeps the file open until the result is taken.
    hold: Option<Object>,
    stage: Stage,
    watch: Watch,
}

enum Stage {
    New { request: Box<Request>, epoch: u32 },
    Admitted { ticket: u64 },
    Finished,
}

impl Operation {
    pub(crate) fn new(object: &Object, request: Box<Request>) -> Self {
        Self {
            file: object.shared().clone(),
            hold: (!matches!(request.action, Action::Mourn)).then(|| object.clone()),
            stage: Stage::New { request, epoch: object.epoch() },
            watch: Watch::new(),
        }
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.file.core
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Box<Request>> {
        let may_finish = ambient::has_share();
        let mut request = match &self.stage {
            // A streamed operation takes its place even though its job must let others run.
            Stage::New { request, .. } if !may_finish && !request.is_queued => None,
            Stage::New { .. } => self.start(may_finish.then(|| cx.waker())),
            Stage::Admitted { .. } if !may_finish => None,
            &Stage::Admitted { ticket } => {
                self.file.update(|state, wakeups| state.collect(ticket, cx.waker(), wakeups))
            }
            Stage::Finished => panic!("an operation was polled after it completed"),
        };
        if request.is_none() && !may_finish {
            return ambient::give_way(cx);
        }
        if request.is_none()
            && let Stage::Admitted { ticket } = self.stage
            && let Err(cause) = self.watch.poll(&self.file.core, cx.waker())
        {
            request = self.file.update(|state, wakeups| {
                state.abort(ticket, cause, &self.file, wakeups);
                state.collect(ticket, cx.waker(), wakeups)
            });
        }
        let Some(request) = request else { return Poll::Pending };
        ambient::spend();
        self.watch.clear();
        (self.stage, self.hold) = (Stage::Finished, None);
        Poll::Ready(request)
    }

    /// Without a waker, it gives the request back only if it is refused.
    fn start(&mut self, waker: Option<&Waker>) -> Option<Box<Request>> {
        let Stage::New { mut request, epoch } = mem::replace(&mut self.stage, Stage::Finished)
        else {
            unreachable!("only a new operation starts")
        };
        let (file, unfired) = (&self.file, Watch::check(&self.file.core));
        let (taken, flight) = file.update(|state, wakeups| {
            let refusal = unfired.err().or(match self.hold {
                Some(_) if !state.is_open => Some(Abort::Closed),
                Some(_) if file.epoch.load(Relaxed) != epoch => Some(Abort::Cancelled),
                _ => None,
            });
            if let Some(cause) = refusal {
                request.error = Some(cause.into());
                return (Some(request), None);
            }
            let (ticket, flight) = state.admit(request, file, wakeups);
            self.stage = Stage::Admitted { ticket };
            let waker = waker.filter(|_| flight.is_none());
            (waker.and_then(|waker| state.collect(ticket, waker, wakeups)), flight)
        });
        let Some(Flight { ticket, raw, mut request, .. }) = flight else { return taken };
        if let Some(count) = raw.and_then(|raw| raw.read_cached(&mut request)) {
            request.record(Ok(count));
        }
        file.update(|state, wakeups| {
            state.land(ticket, request, file, wakeups);
            state.collect(ticket, waker?, wakeups)
        })
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if let Stage::Admitted { ticket } = self.stage {
            self.file.update(|state, wakeups| state.abandon(ticket, &self.file, wakeups));
        }
    }
}
