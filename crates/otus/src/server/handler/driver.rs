//! The one future that owns a handler, performs its operations and calls its hooks.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{io, mem};

use super::link::Read;
use super::{Link, ServiceHandler, TimerId};
use crate::base::error::{Abort, is_cancelled};
use crate::base::token::CancelToken;
use crate::buf::Chunk;
use crate::executor::Handle;
use crate::io::{Stream, shutdown_and_wait};
use crate::scheduler::fair_step;
use crate::scope::{FutureExt, WithCancel};
use crate::time::{self, Sleep};

/// How long a connection that was closed in good order waits for its peer to do the same.
const LINGER: Duration = Duration::from_secs(1);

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
        link: Link::new(handle),
        stream: stream.clone(),
        failure: None,
        failed: CancelToken::new(),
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
    drop(driver);
    if failure.is_none() {
        _ = shutdown_and_wait(&stream).cancel_after(LINGER).await;
    }
    failure.map_or(Ok(()), Err)
}

/// Only the first read, write and timer of the link are under way.
struct Driver<S: Stream, H: ServiceHandler> {
    receiving: Option<S::Recv>,
    writing: Option<WithCancel<S::WriteAll<Vec<u8>>>>,
    sleeping: Option<(TimerId, Sleep)>,
    handler: H,
    link: Link<H::Token>,
    stream: S,
    failure: Option<io::Error>,
    failed: CancelToken,
}

impl<S: Stream, H: ServiceHandler> Driver<S, H> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.link.is_idle() {
            ready!(fair_step(cx, |cx| {
                let steps = [self.poll_write(cx), self.poll_read(cx), self.poll_timer(cx)];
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

    fn fail(&mut self, cause: io::Error) {
        self.failure.get_or_insert(cause);
        self.link.close();
        self.failed.cancel();
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(write) = self.link.writes.front_mut() else { return Poll::Pending };
        if self.writing.is_none() && self.failure.is_some() {
            write.error = Some(Abort::Cancelled.into());
        } else {
            let writing = self.writing.get_or_insert_with(|| {
                self.stream.write_all(mem::take(&mut write.buffer)).with_cancel(&self.failed)
            });
            match ready!(Pin::new(writing).poll(cx)) {
                Ok(written) => (write.transferred, write.buffer) = written,
                Err(failure) => {
                    write.transferred = failure.transferred();
                    let (error, buffer) = failure.into_parts();
                    (write.error, write.buffer) = (Some(error), buffer);
                }
            }
            self.writing = None;
        }
        let write = self.link.writes.pop_front().expect("the write is still first");
        self.call(|handler, link| handler.on_write(link, write));
        Poll::Ready(())
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(Read { progress, is_exact }) = self.link.reads.front_mut() else {
            return Poll::Pending;
        };
        let wanted = progress.requested - progress.transferred;
        let received = if self.link.is_closing {
            Err(Abort::Cancelled.into())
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
        self.call(|handler, link| handler.on_read(link, read.progress));
        Poll::Ready(())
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
