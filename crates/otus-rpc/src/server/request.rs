//! One call on its way to its handler. The code that `service!` writes picks the way.

use super::answer::{Addressee, Answer};
use super::item_sender::ItemSender;
use super::session::Session;
use crate::fault::FaultCode;
use crate::frame::Frame;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::Poll;

/// A call that has yet to be answered.
#[derive(Debug)]
pub struct Request<'a, T> {
    /// The call.
    pub frame: &'a Frame,
    /// Its connection.
    pub session: &'a Session<T>,
    /// For a reply that is made at once.
    pub answer: Answer<'a>,
    pub(super) is_stream: bool,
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
        let to = self.answer.to;
        let running = handler(Detached {
            frame: self.frame.to_kept(),
            session: self.session.clone(),
            reply: Reply { out: Vec::new(), to },
        });
        let finish = move |outcome: std::thread::Result<Reply>| {
            let excuse = |payload: Box<_>| Reply::instead(to, |mut a| a.panicked(&*payload));
            outcome.unwrap_or_else(excuse).out
        };
        Some(Box::pin(AssertUnwindSafe(running).catch_unwind().map(finish)))
    }

    /// Hands the call to a handler that sends items before its reply.
    pub fn stream<I, F>(
        &mut self,
        handler: impl FnOnce(Detached<T>, ItemSender<I>) -> F,
    ) -> Option<Deferred>
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let (outbox, to) = (self.session.outbox().clone(), self.answer.to);
        if let Err(cause) = outbox.open(to.call.call_id) {
            self.answer.fault(FaultCode::TOO_MANY_STREAMS, cause);
            return None;
        }
        self.is_stream = true;
        let items = ItemSender::new(outbox.clone(), to);
        let mut running = self.defer(|call| handler(call, items))?;
        Some(Box::pin(poll_fn(move |cx| {
            if outbox.is_full() {
                // Many streams can be woken together, and the connection must count what they make.
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            match running.poll_unpin(cx) {
                Poll::Pending => {
                    outbox.take_failure(to.call.call_id).map_or(Poll::Pending, Poll::Ready)
                }
                finished => finished,
            }
        })))
    }

    /// Hands the call to a handler that blocks.
    pub fn offload(
        &self,
        handler: impl FnOnce(Detached<T>) -> Reply + Send + 'static,
    ) -> Option<Deferred> {
        self.defer(|call| async move {
            let (session, to) = (call.session.clone(), call.reply.to);
            // Dropped with this future, so that a call abandoned in the workers' queue is skipped.
            let wanted = Arc::new(());
            let still_wanted = Arc::downgrade(&wanted);
            let work =
                move || if still_wanted.strong_count() > 0 { handler(call) } else { call.reply };
            let outcome = session.on_worker(work).await;
            outcome.unwrap_or_else(|error| Reply::instead(to, |mut a| a.failed(&error.to_string())))
        })
    }
}
