//! The future behind every operation on a file.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::object::Object;
use super::shared::Shared;
use crate::base::error::Abort;
use crate::driver::backend::Gate;
use crate::driver::os::file::Request;
use crate::scheduler::Cue;

pub(crate) struct Operation {
    /// Keeps the file open until the result is taken.
    object: Option<Object>,
    place: Place,
    gate: Gate,
}

/// The request is here until the file admits it, and then has an id.
struct Place {
    request: Option<Box<Request>>,
    id: Option<usize>,
}

impl Operation {
    pub(crate) fn new(object: &Object, request: Box<Request>) -> Self {
        Self::with_gate(object, request, object.gate())
    }

    pub(in crate::driver) fn with_gate(object: &Object, request: Box<Request>, gate: Gate) -> Self {
        Self {
            object: Some(object.clone()),
            place: Place { request: Some(request), id: None },
            gate,
        }
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Box<Request>> {
        let Self { object, place, gate } = self;
        let file = object.as_ref().expect("an operation was polled after it completed").shared();
        let poll = gate.poll(&file.core, Some(&file.cancels), cx, |cue| {
            place.step(file, cue, cx).map_or(Poll::Pending, Poll::Ready)
        });
        if poll.is_ready() {
            self.object = None;
        }
        poll
    }
}

/// For a request that has no buffer to give back with its error.
impl Future for Operation {
    type Output = io::Result<Box<Request>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Self::poll(self.get_mut(), cx).map(Request::into_result)
    }
}

impl Place {
    fn step(&mut self, file: &Arc<Shared>, cue: Cue, cx: &Context<'_>) -> Option<Box<Request>> {
        let refusal = match (cue, &self.request) {
            (_, None) => None,
            (Cue::Abort(cause), _) => Some(cause),
            // Only a streamed operation has an order to keep.
            (Cue::TakePlace, Some(request)) if !request.is_streamed => None,
            _ => self.start(file).err(),
        };
        if cue == Cue::TakePlace {
            return None;
        } else if let Some(cause) = refusal {
            self.request.as_mut()?.error = Some(cause.into());
            return self.request.take();
        }
        let id = self.id?;
        file.update(|state, wakeups| {
            if let Cue::Abort(cause) = cue {
                state.requests.abort(id, cause, wakeups);
                file.advance(state, wakeups);
            }
            state.requests.collect(id, cx.waker(), wakeups).inspect(|_| self.id = None)
        })
    }

    fn start(&mut self, file: &Arc<Shared>) -> Result<(), Abort> {
        let cached = file.update(|state, wakeups| {
            let mut request = self.request.take_if(|_| state.is_open).ok_or(Abort::Closed)?;
            request.file = state.file.clone();
            let may_be_cached = request.may_be_cached();
            file.core.work_started();
            let id = *self.id.insert(state.requests.admit(request, wakeups));
            // Any other that is due goes back, to be launched as usual.
            Ok(match may_be_cached.then(|| state.requests.next_call(wakeups)).flatten() {
                Some((other, request)) if other != id => {
                    state.requests.after_call(other, request);
                    None
                }
                own => own,
            })
        })?;
        // The copy may be long, so it is made outside the lock.
        if let Some((id, mut request)) = cached {
            request.perform_cached();
            file.update(|state, _| state.requests.after_call(id, request));
        }
        Ok(())
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if let (Some(object), Some(id)) = (&self.object, self.place.id) {
            object.shared().update(|state, wakeups| state.requests.abandon(id, wakeups));
        }
    }
}
