//! The futures behind a file's requests.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::object::Object;
use super::shared::Shared;
use super::streamed::Message;
use crate::base::error::Abort;
use crate::driver::backend::Gate;
use crate::driver::os::file::{Action, Request};
use crate::driver::stream::Write;
use crate::scheduler::Cue;

/// A request that runs beside the others, and does not use the file's position.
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
        let place = Place { request: Some(request), id: None };
        Self { object: Some(object.clone()), place, gate: object.gate() }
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

impl Place {
    fn step(&mut self, file: &Arc<Shared>, cue: Cue, cx: &Context<'_>) -> Option<Box<Request>> {
        if let Some(request) = &mut self.request {
            match cue {
                // A write joins at once, so that a later sync follows it.
                Cue::TakePlace if !request.answers_for_writes() => return None,
                Cue::Abort(cause) => request.error = Some(cause.into()),
                _ if request.is_over() => {}
                _ => begin(file, request),
            }
            if request.is_over() {
                request.file = None;
                return self.request.take_if(|_| cue != Cue::TakePlace);
            }
        }
        file.update(|state, wakeups| {
            if let Some(mut request) = self.request.take() {
                if !state.is_open {
                    request.error = Some(Abort::Closed.into());
                    request.file = None;
                    self.request = Some(request);
                    return self.request.take_if(|_| cue != Cue::TakePlace);
                } else if request.answers_for_writes() {
                    request.error = state.streamed.outbox.take_owed_error();
                }
                self.id = Some(state.streamed.admit(request, &file.core, &mut state.requests));
            }
            let id = self.id?;
            match cue {
                Cue::TakePlace => return None,
                Cue::Abort(cause) => state.requests.abort(id, cause),
                Cue::Proceed => {}
            }
            file.advance(state, wakeups);
            state.requests.collect(id, cx.waker(), wakeups).inspect(|_| self.id = None)
        })
    }
}

/// Gives a request its file, and what the cache has. That copy may be long, so it is not made under
/// the lock.
fn begin(file: &Shared, request: &mut Request) {
    let state = file.state.lock();
    let is_stale = request.is_transfer() && state.streamed.has_unawaited_writes(&state.requests);
    let open = state.open().map(|(open, _)| open.clone());
    drop(state);
    match open {
        Ok(open) => {
            request.begin(open);
            if !is_stale {
                request.perform_cached();
            }
        }
        Err(cause) => request.error = Some(cause.into()),
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if let (Some(object), Some(id)) = (&self.object, self.place.id) {
            let file = object.shared();
            file.update(|state, wakeups| state.requests.abandon(&file.core, id, wakeups));
        }
    }
}

impl Object {
    /// Takes a turn among the streamed operations, and keeps it until `action` is done.
    pub(crate) fn in_turn(
        &self,
        action: Action,
    ) -> impl Future<Output = io::Result<Box<Request>>> + use<> {
        let mut write = Write::new(self, Message::Request(Some(Request::new(action))));
        poll_fn(move |cx| {
            write.poll(cx).map(|outcome| match (outcome.error, outcome.message) {
                (Some(error), _) => Err(error),
                (None, Some(Message::Request(Some(request)))) => request.into_result(),
                (None, _) => unreachable!("an entry that succeeds has its request"),
            })
        })
    }

    /// Does `action` once the writes that began earlier are done. It holds up no later one.
    pub(crate) fn after_writes(
        &self,
        action: Action,
    ) -> impl Future<Output = io::Result<Box<Request>>> + use<> {
        let turn = self.in_turn(Action::Flush);
        let mut operation = Operation::new(self, Request::new(action));
        async move {
            turn.await?;
            poll_fn(|cx| operation.poll(cx)).await.into_result()
        }
    }
}
