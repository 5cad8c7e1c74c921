//! One call on its way to its handler. The code that `service!` writes picks the way.

use super::answer::{Addressee, Answer};
use super::session::Session;
use crate::fault::FaultCode;
use crate::frame::Frame;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::panic::AssertUnwindSafe;

/// A body up to this long may be a view of a pooled block, which a slow call must not hold.
const POOLED_BYTES: usize = 64 << 10;

/// A call that has yet to be answered.
#[derive(Debug)]
pub struct Request<'a, T> {
    /// The call.
    pub frame: &'a Frame,
    /// Its connection.
    pub session: &'a Session<T>,
    /// For a reply that is made at once.
    pub answer: Answer<'a>,
}

/// A handler that is still at work. It gives the frame of its reply.
pub type Deferred = BoxFuture<'static, Vec<u8>>;

/// What a handler that outlasts its dispatch takes with it.
#[derive(Debug)]
pub struct Detached<T> {
    /// The call.
    pub frame: Frame,
    /// Its connection.
    pub session: Session<T>,
    /// Its reply.
    pub reply: Reply,
}

/// A reply with a buffer of its own.
#[derive(Debug)]
pub struct Reply {
    out: Vec<u8>,
    to: Addressee,
}

impl Reply {
    /// Where to write it.
    pub fn answer(&mut self) -> Answer<'_> {
        Answer { out: &mut self.out, to: self.to }
    }

    fn instead(to: Addressee, write: impl FnOnce(Answer<'_>)) -> Self {
        let mut reply = Self { out: Vec::new(), to };
        write(reply.answer());
        reply
    }
}

impl<T: Send + Sync + 'static> Request<'_, T> {
    /// Names the call in logs.
    #[inline]
    pub fn name(&mut self, name: &'static str) {
        self.answer.to.name = name;
    }

    /// Answers a call that the service does not have.
    pub fn unknown(&mut self, service: &str) -> Option<Deferred> {
        let id = self.frame.header.message_id;
        self.answer
            .fault(FaultCode::UNKNOWN_MESSAGE, format_args!("{service} has no message {id}"));
        None
    }

    /// Hands the call to a handler that awaits.
    pub fn defer<F>(&self, handler: impl FnOnce(Detached<T>) -> F) -> Option<Deferred>
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let (Frame { header, body }, to) = (self.frame, self.answer.to);
        let body =
            if body.len() > POOLED_BYTES { body.clone() } else { Bytes::copy_from_slice(body) };
        let running = handler(Detached {
            frame: Frame { header: *header, body },
            session: self.session.clone(),
            reply: Reply { out: Vec::new(), to },
        });
        let finish = move |outcome: std::thread::Result<Reply>| {
            let excuse = |payload: Box<_>| Reply::instead(to, |mut a| a.panicked(&*payload));
            outcome.unwrap_or_else(excuse).out
        };
        Some(Box::pin(AssertUnwindSafe(running).catch_unwind().map(finish)))
    }

    /// Hands the call to a handler that blocks.
    pub fn offload(
        &self,
        handler: impl FnOnce(Detached<T>) -> Reply + Send + 'static,
    ) -> Option<Deferred> {
        self.defer(|call| async move {
            let (session, to) = (call.session.clone(), call.reply.to);
            let outcome = session.on_worker(|| handler(call)).await;
            outcome.unwrap_or_else(|error| Reply::instead(to, |mut a| a.failed(&error.to_string())))
        })
    }
}
