//! The one future that owns a handler, performs its operations and calls its hooks.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::{io, mem};

use super::link::Read;
use super::{Completion, Link, ServiceHandler, TimerId};
use crate::base::error::{Abort, CancelReason, cancel_reason, is_cancelled};
use crate::buf::{BufResult, Chain, Chunk};
use crate::executor::Handle;
use crate::io::Stream;
use crate::scheduler::fair_step;
use crate::scope::{FutureExt, WithCancel};
use crate::time::{self, Sleep};

/// Events are held back while the unsent answers to earlier ones come to more than this, so that their
/// senders wait.
const MOST_OWED_FOR_EVENTS: usize = 256 * 1024;
/// The same for reads. It is larger, since a peer may not take answers until its own are read.
const MOST_OWED_FOR_READS: usize = 4 * 1024 * 1024;
/// No one hook counts for more, so that a single large answer holds nothing back.
const MOST_PER_ANSWER: usize = 64 * 1024;

pub(in crate::server) async fn drive<S: Stream, H: ServiceHandler>(
    handle: Handle,
    stream: S,
    handler: H,
    draining: impl Future<Output = ()>,
    interrupted: impl Future<Output = io::Error>,
) -> io::Result<()> {
    let mut driver = Driver {
        receiving: None,
        writing: None,
        sleeping: None,
        handler,
        link: Link::new(handle, Box::new(stream.clone())),
        stream,
        owed_for_reads: 0,
        owed_for_events: 0,
        failure: None,
    };
    driver.call(|handler, link| handler.on_open(link));
    let (mut draining, mut interrupted) = (pin!(draining), pin!(interrupted));
    let mut has_drained = false;
    poll_fn(|cx| {
        if driver.failure.is_none()
            && let Poll::Ready(cause) = interrupted.as_mut().poll(cx)
        {
            driver.fail(cause);
        }
        if !has_drained && !driver.link.is_closing && draining.as_mut().poll(cx).is_ready() {
            has_drained = true;
            driver.call(|handler, link| handler.on_drain(link));
        }
        driver.poll(cx)
    })
    .await;
    let failure = driver.failure.take();
    driver.handler.on_close(failure.as_ref());
    failure.map_or(Ok(()), Err)
}

/// Only the first read, write and timer of the link are under way.
struct Driver<S: Stream, H: ServiceHandler> {
    receiving: Option<S::Recv>,
    writing: Option<Writing<S>>,
    sleeping: Option<(TimerId, Sleep)>,
    handler: H,
    link: Link<H::Token>,
    stream: S,
    owed_for_reads: usize,
    owed_for_events: usize,
    failure: Option<io::Error>,
}

enum Writing<S: Stream> {
    Buffer(WithCancel<S::WriteAll<Vec<u8>>>),
    Chain(WithCancel<S::WriteAll<Chain>>),
}

/// Notes a write's count and error in `write`, and gives its buffer.
fn record<T, B>(write: &mut Completion<T>, result: BufResult<usize, B>) -> B {
    let (transferred, buffer) = result.unwrap_or_else(|failure| {
        let transferred = failure.transferred();
        let (error, buffer) = failure.into_parts();
        write.error = Some(error);
        (transferred, buffer)
    });
    write.transferred = transferred;
    buffer
}

impl<S: Stream, H: ServiceHandler> Driver<S, H> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.link.is_idle() {
            ready!(fair_step(cx, |cx| {
                let steps = [
                    self.poll_write(cx),
                    self.poll_read(cx),
                    self.poll_timer(cx),
                    self.poll_event(cx),
                ];
                steps.into_iter().find(Poll::is_ready).unwrap_or(Poll::Pending)
            }));
        }
        Poll::Ready(())
    }

    fn call(&mut self, hook: impl FnOnce(&mut H, &mut Link<H::Token>) -> io::Result<()>) {
        let was_closing = self.link.is_closing;
        match hook(&mut self.handler, &mut self.link) {
            // A hook that passes on the cancel which its own close caused has not failed.
            Err(error) if !(was_closing && is_cancelled(&error)) => self.fail(error),
            _ => {}
        }
    }

    /// Like `call`, and gives what the writes that the hook starts count for.
    fn call_for_answer(
        &mut self,
        hook: impl FnOnce(&mut H, &mut Link<H::Token>) -> io::Result<()>,
    ) -> usize {
        self.link.newly_written = 0;
        self.call(hook);
        self.link.newly_written.min(MOST_PER_ANSWER)
    }

    fn fail(&mut self, cause: io::Error) {
        self.failure.get_or_insert(cause);
        self.link.close();
        self.link.write_cancel.cancel();
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(write) = self.link.cancelled_writes.pop_front() {
            let write = Completion { error: Some(Abort::Cancelled.into()), ..write };
            self.finish_write(write);
            return Poll::Ready(());
        }
        let Link { writes, is_writing, write_cancel, .. } = &mut self.link;
        let Some(write) = writes.front_mut() else { return Poll::Pending };
        if self.writing.is_none() && self.failure.is_some() {
            write.error = Some(Abort::Cancelled.into());
        } else {
            *is_writing = true;
            let writing = self.writing.get_or_insert_with(|| match write.chain.take() {
                Some(chain) => {
                    Writing::Chain(self.stream.write_all(chain).with_cancel(write_cancel))
                }
                None => Writing::Buffer(
                    self.stream.write_all(mem::take(&mut write.buffer)).with_cancel(write_cancel),
                ),
            });
            match writing {
                Writing::Buffer(it) => write.buffer = record(write, ready!(Pin::new(it).poll(cx))),
                Writing::Chain(it) => {
                    write.chain = Some(record(write, ready!(Pin::new(it).poll(cx))))
                }
            }
            (self.writing, *is_writing) = (None, false);
            if write_cancel.is_cancelled() {
                write_cancel.reset();
                // To the handler, it is the link that cancelled the write and not a scope.
                if write.error.as_ref().and_then(cancel_reason) == Some(CancelReason::Scope) {
                    write.error = Some(Abort::Cancelled.into());
                }
            }
        }
        let write = self.link.writes.pop_front().expect("the write is still first");
        self.finish_write(write);
        Poll::Ready(())
    }

    fn finish_write(&mut self, write: Completion<H::Token>) {
        self.owed_for_reads = self.owed_for_reads.saturating_sub(write.requested);
        self.owed_for_events = self.owed_for_events.saturating_sub(write.requested);
        self.call(|handler, link| handler.on_write(link, write));
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(read) = self.link.cancelled_reads.pop_front() {
            self.receiving.take_if(|_| self.link.reads.is_empty());
            let read = Completion { error: Some(Abort::Cancelled.into()), ..read.progress };
            self.call(|handler, link| handler.on_read(link, read));
            return Poll::Ready(());
        }
        let Some(Read { progress, is_exact }) = self.link.reads.front_mut() else {
            return Poll::Pending;
        };
        let wanted = progress.requested - progress.transferred;
        let received = if self.link.is_closing {
            Err(Abort::Cancelled.into())
        } else if self.owed_for_reads > MOST_OWED_FOR_READS {
            return Poll::Pending;
        } else if wanted == 0 {
            Ok(Some(Chunk::default()))
        } else {
            ready!(Pin::new(self.receiving.get_or_insert_with(|| self.stream.recv())).poll(cx))
        };
        self.receiving = None;
        match received {
            Ok(Some(mut chunk)) => {
                let taken = chunk.split_to(wanted);
                progress.buffer.extend_from_slice(&taken);
                progress.transferred += taken.len();
                if !chunk.is_empty() {
                    self.stream.unread(chunk);
                }
                if *is_exact && taken.len() < wanted {
                    return Poll::Ready(());
                }
            }
            Ok(None) => progress.error = is_exact.then(|| io::ErrorKind::UnexpectedEof.into()),
            Err(error) => progress.error = Some(error),
        }
        let read = self.link.reads.pop_front().expect("the read is still first");
        self.owed_for_reads +=
            self.call_for_answer(|handler, link| handler.on_read(link, read.progress));
        Poll::Ready(())
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.owed_for_events > MOST_OWED_FOR_EVENTS {
            return Poll::Pending;
        }
        for _ in 0..self.link.subscriptions.len() {
            let (mut receiving, events) =
                self.link.subscriptions.pop_front().expect("it was counted");
            // Each goes to the back, so that a busy channel holds up no other.
            match Pin::new(&mut receiving).poll(cx) {
                Poll::Pending => {
                    self.link.subscriptions.push_back((receiving, events));
                    continue;
                }
                Poll::Ready(Ok(Some(event))) => {
                    self.link.subscribe(events);
                    self.owed_for_events +=
                        self.call_for_answer(|handler, link| handler.on_event(link, event));
                }
                Poll::Ready(Ok(None)) => {}
                Poll::Ready(Err(error)) => self.fail(error),
            }
            return Poll::Ready(());
        }
        Poll::Pending
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let next = self.link.timers.keys().next().copied();
        self.sleeping.take_if(|(id, _)| Some(*id) != next);
        let Some(id) = next else { return Poll::Pending };
        let (_, sleep) = self.sleeping.get_or_insert_with(|| {
            (id, time::sleep(&self.link.handle(), id.due.saturating_sub(self.link.age())))
        });
        match ready!(Pin::new(sleep).poll(cx)) {
            Ok(()) => {
                let token = self.link.cancel_timer(id).expect("the timer is still set");
                self.call(|handler, link| handler.on_timer(link, token));
            }
            Err(error) => self.fail(error),
        }
        Poll::Ready(())
    }
}
