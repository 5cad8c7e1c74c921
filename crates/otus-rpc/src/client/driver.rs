//! The task that writes a connection's calls and reads its replies.

use super::table::{Keeper, Table};
use crate::frame::{Kind, encode_raw_frame};
use crate::link::{FRAMES_PER_TURN, Inbound, InboundError, LINGER, Outbound};
use otus::FutureExt;
use otus::io::Stream;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};

pub(super) async fn drive<S: Stream>(
    keeper: Keeper,
    stream: S,
    inbound: Inbound<S>,
    body_limit: u32,
) {
    let table = &*keeper.0;
    let mut driver = Driver { table, inbound, outbound: Outbound::new(stream.clone()), body_limit };
    let Err(cause) = poll_fn(move |cx| driver.poll(cx)).await;
    if cause.kind() == io::ErrorKind::InvalidData {
        tracing::warn!("closing the connection: {cause}");
    }
    table.end(cause);
    _ = stream.shutdown().cancel_after(LINGER).await;
}

struct Driver<'a, S: Stream> {
    table: &'a Table,
    inbound: Inbound<S>,
    outbound: Outbound<S>,
    body_limit: u32,
}

impl<S: Stream> Driver<'_, S> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Infallible>> {
        self.table.driver.register(cx.waker());
        self.table.check()?;
        // Replies come first, since they may say why a write is about to fail.
        self.take_replies(cx)?;
        self.send_calls(cx)?;
        Poll::Pending
    }

    fn take_replies(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        // Between its calls nobody runs a blocking client, which is not the server's slowness.
        if self.inbound.is_mid_frame() && !self.table.has_calls_in_flight() {
            self.inbound.forgive_lateness();
        }
        for _ in 0..FRAMES_PER_TURN {
            match self.inbound.poll_frame(cx, self.body_limit)? {
                Poll::Pending => return Ok(()),
                Poll::Ready(None) => {
                    let cause = "the server closed the connection";
                    return Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause));
                }
                Poll::Ready(Some(frame)) if frame.header.kind == Kind::Call => {
                    Err(InboundError::Misdirected("a client takes replies, not calls"))?;
                }
                Poll::Ready(Some(reply)) => self.table.deliver(reply),
            }
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    fn send_calls(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while self.outbound.has_room()
            && let Some((header, body)) = self.table.next_unsent()
        {
            encode_raw_frame(&mut self.outbound.queue, header, &body, self.body_limit)
                .expect("the length was checked when the call was made");
        }
        let was_held_back = !self.outbound.has_room();
        _ = self.outbound.poll_flush(cx)?;
        if was_held_back && self.outbound.has_room() {
            cx.waker().wake_by_ref();
        }
        Ok(())
    }
}
