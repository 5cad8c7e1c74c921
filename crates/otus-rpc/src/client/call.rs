//! The future of one call.

use super::error::CallError;
use super::table::{Keeper, NewCall};
use crate::fault::FaultCode;
use crate::frame::Frame;
use futures_util::FutureExt;
use otus::{Operation, time};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, io, mem};

/// A call whose result is a `T`, or the service's error `E`. It keeps its connection open.
///
/// Calls are sent in the order of their first polls. After a timeout, a cancel or a drop, a call that
/// was still queued is withdrawn; for one that was sent, the server is told to stop its handler.
/// Either way the connection stays usable.
#[must_use = "a call is not sent unless it is polled or submitted"]
pub struct Call<T, E> {
    pub(super) keeper: Arc<Keeper>,
    pub(super) message_id: u16,
    pub(super) stage: Stage,
    /// Also how the call obeys cancel scopes.
    pub(super) deadline: Option<time::Sleep>,
    /// Whether the server is told of the deadline.
    pub(super) sends_deadline: bool,
    pub(super) read: fn(Frame) -> Result<T, CallError<E>>,
}

pub(super) enum Stage {
    /// The body, or why there is none.
    New(Result<Vec<u8>, String>),
    Waiting(u32),
    Finished,
}

impl<T, E> Call<T, E> {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Result<Frame, CallError<E>>> {
        if let Stage::Waiting(id) = self.stage
            && let Poll::Ready(reply) = self.keeper.0.poll_reply(id, cx.waker())
        {
            self.stage = Stage::Finished;
            return Poll::Ready(reply.map_err(CallError::Disconnected));
        }
        let deadline = self.deadline.as_mut().expect("a call was polled after it completed");
        if let Poll::Ready(slept) = deadline.poll_unpin(cx) {
            return Poll::Ready(Err(interruption(slept, &self.keeper)));
        }
        if let Stage::New(body) = &mut self.stage {
            let body = mem::replace(body, Ok(Vec::new())).map_err(CallError::BadArguments)?;
            let deadline = self.sends_deadline.then(|| deadline.deadline());
            let call = NewCall { message_id: self.message_id, body, deadline, is_stream: false };
            let added = self.keeper.0.add(call, Some(cx.waker().clone()));
            self.stage = Stage::Waiting(added.map_err(CallError::Disconnected)?);
        }
        Poll::Pending
    }

    fn finish(&mut self) {
        self.deadline = None;
        if let Stage::Waiting(id) = mem::replace(&mut self.stage, Stage::Finished) {
            self.keeper.0.withdraw(id);
        }
    }
}

impl<T, E> Future for Call<T, E> {
    type Output = Result<T, CallError<E>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let reply = ready!(self.poll_frame(cx));
        self.finish();
        Poll::Ready(read_reply(self.message_id, reply?, self.read))
    }
}

/// Why a wait whose timer has ended gets no reply.
pub(super) fn interruption<E>(slept: io::Result<()>, keeper: &Keeper) -> CallError<E> {
    match (slept, keeper.0.check()) {
        (_, Err(cause)) => CallError::Disconnected(cause),
        (Err(error), _) if error.kind() != io::ErrorKind::TimedOut => CallError::Cancelled,
        _ => CallError::TimedOut,
    }
}

pub(super) fn read_reply<T, E>(
    asked: u16,
    reply: Frame,
    read: fn(Frame) -> Result<T, CallError<E>>,
) -> Result<T, CallError<E>> {
    let answered = reply.header.message_id;
    if asked != answered {
        let cause = format!("it is for message {answered}, and the call was {asked}");
        return Err(CallError::BadReply(cause));
    }
    read(reply).map_err(|error| match error {
        CallError::Fault(fault) if fault.code() == FaultCode::TIMED_OUT => CallError::TimedOut,
        error => error,
    })
}

impl<T: Send + 'static, E: Send + 'static> Operation for Call<T, E> {}

impl<T, E> Drop for Call<T, E> {
    fn drop(&mut self) {
        self.finish();
    }
}

impl<T, E> fmt::Debug for Call<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("message_id", &self.message_id).finish_non_exhaustive()
    }
}
