//! The future behind every write, shutdown and connect.

use std::io;
use std::mem;
use std::task::{Context, Poll, Waker};

use super::output::{Entry, Status};
use super::{Message, Object};
use crate::base::ambient;
use crate::base::error::Abort;
use crate::driver::Watch;

pub(crate) struct Write(Stage);

enum Stage {
    New { object: Object, epoch: u32, message: Message },
    Queued { object: Object, ticket: u32, watch: Watch },
    Finished,
}

/// A message, back from the queue.
pub(crate) struct Outcome {
    pub(crate) message: Message,
    pub(crate) sent: usize,
    pub(crate) error: Option<io::Error>,
}

impl Outcome {
    pub(crate) fn into_result(self) -> io::Result<()> {
        self.error.map_or(Ok(()), Err)
    }
}

impl Write {
    #[inline]
    pub(crate) fn new(object: &Object, message: Message) -> Self {
        Self(Stage::New { epoch: object.epoch(), object: object.clone(), message })
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Outcome> {
        let mut outcome = match &self.0 {
            Stage::Queued { object, ticket, .. } => collect(object, *ticket, None, cx.waker()),
            Stage::New { .. } if !ambient::has_share() => return self.start_and_give_way(cx),
            Stage::New { .. } => self.start(cx.waker(), true),
            Stage::Finished => panic!("an operation was polled after it completed"),
        };
        if outcome.is_none()
            && let Stage::Queued { object, ticket, watch } = &mut self.0
            && let Err(cause) = watch.poll(object.core(), cx.waker())
        {
            outcome = collect(object, *ticket, Some(cause), cx.waker());
        }
        let Some(outcome) = outcome else { return Poll::Pending };
        ambient::spend();
        self.0 = Stage::Finished;
        Poll::Ready(outcome)
    }

    /// The message takes its place in the queue even though its job must let others run.
    #[cold]
    fn start_and_give_way(&mut self, cx: &Context<'_>) -> Poll<Outcome> {
        if let Stage::New { object, epoch, .. } = &self.0
            && Watch::check(object.core()).is_ok()
            && object.epoch() == *epoch
            && object.is_open()
            && let Some(refused) = self.start(cx.waker(), false)
        {
            return Poll::Ready(refused);
        }
        ambient::give_way(cx)
    }

    #[inline]
    fn start(&mut self, waker: &Waker, may_complete: bool) -> Option<Outcome> {
        let Stage::New { object, epoch, message } = mem::replace(&mut self.0, Stage::Finished)
        else {
            unreachable!("only a new write starts")
        };
        let descriptor = object.descriptor();
        let unfired = Watch::check(&descriptor.core);
        let mut ticket = 0;
        let outcome = descriptor.update(|state, wakeups| {
            if let Err(cause) = unfired.and_then(|()| descriptor.admits(state, epoch)) {
                return Some(Outcome { message, sent: 0, error: Some(cause.into()) });
            }
            let attempt = state.send_at_once(descriptor, &message, may_complete);
            if let Some(Ok(sent)) = attempt
                && message.is_completed_by(sent)
            {
                return Some(Outcome { message, sent, error: None });
            }
            descriptor.core.work_started();
            let has_handler = ambient::has_handler();
            ticket = state.output.push(Entry {
                message,
                sent: 0,
                error: None,
                waker: None,
                status: Status::Wanted,
                has_handler,
            });
            attempt.into_iter().for_each(|result| state.sent(result, wakeups));
            state.advance_output(descriptor, wakeups);
            may_complete.then(|| state.collect(ticket, waker, wakeups)).flatten()
        });
        if outcome.is_none() {
            self.0 = Stage::Queued { object, ticket, watch: Watch::new() };
        }
        outcome
    }
}

#[inline]
fn collect(object: &Object, ticket: u32, abort: Option<Abort>, waker: &Waker) -> Option<Outcome> {
    object.descriptor().update(|state, wakeups| {
        if let Some(cause) = abort {
            state.output.abort(ticket, cause, wakeups);
        }
        state.collect(ticket, waker, wakeups)
    })
}

impl super::State {
    #[inline]
    fn collect(
        &mut self,
        ticket: u32,
        waker: &Waker,
        wakeups: &mut super::Wakeups,
    ) -> Option<Outcome> {
        if !self.output.is_deliverable(ticket) {
            wakeups.register(&mut self.output.entries.member(ticket).waker, waker);
            return None;
        }
        let Entry { message, sent, error, waker, .. } = self.output.take(ticket, wakeups);
        waker.into_iter().for_each(|waker| wakeups.discard(waker));
        Some(Outcome { message, sent, error })
    }
}

impl Drop for Write {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Queued { object, ticket, .. } = &self.0 {
            object.descriptor().update(|state, wakeups| state.abandon(*ticket, wakeups));
        }
    }
}
