//! The task that writes a connection's calls and reads its replies.

use super::table::{Keeper, Table};
use crate::frame::{Control, Kind, encode_raw_frame};
use crate::link::{FRAMES_PER_TURN, Inbound, InboundError, LINGER, Outbound};
use otus::io::Stream;
use otus::{FutureExt, Handle, time};
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};
use std::time::Duration;

pub(super) async fn drive<S: Stream>(
    handle: Handle,
    keeper: Keeper,
    stream: S,
    inbound: Inbound<S>,
    body_limit: u32,
) {
    let table = &*keeper.0;
    let outbound = Outbound::new(&handle, stream.clone());
    let mut driver = Driver { handle, table, inbound, outbound, body_limit, call_timeout: None };
    let Err(cause) = poll_fn(|cx| driver.poll(cx)).await;
    if cause.kind() == io::ErrorKind::InvalidData {
        tracing::warn!("closing the connection: {cause}");
    }
    table.end(cause);
    // To a server, the end of the stream alone means that its replies are still wanted.
    table.write_controls(&mut driver.outbound.queue);
    let farewell = async {
        poll_fn(|cx| driver.outbound.poll_flush(cx)).await?;
        stream.shutdown().await
    };
    // After that time the stream is dropped, and delivers the rest by itself.
    _ = farewell.cancel_after(LINGER).await;
}

struct Driver<'a, S: Stream> {
    handle: Handle,
    table: &'a Table,
    inbound: Inbound<S>,
    outbound: Outbound,
    body_limit: u32,
    /// What the server was last told that each call has.
    call_timeout: Option<Duration>,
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
                Poll::Ready(Some(reply)) => self.table.deliver(reply)?,
            }
        }
        cx.waker().wake_by_ref();
        Ok(())
    }

    /// Tells the server how long the next call has, unless what it was last told is close enough.
    /// The server's deadline is never the earlier, and calls with one timeout share one frame.
    fn announce(&mut self, time_left: Option<Duration>) {
        let slack = |time: Duration| time / 32 + Duration::from_micros(500);
        let is_close = match (self.call_timeout, time_left) {
            (Some(told), Some(left)) => (left..=left + 2 * slack(left)).contains(&told),
            (told, left) => told == left,
        };
        if !is_close {
            self.call_timeout = time_left.map(|left| left + slack(left));
            Control::Timeout(self.call_timeout).encode(&mut self.outbound.queue);
        }
    }

    fn send_calls(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        self.table.write_controls(&mut self.outbound.queue);
        let mut now = None;
        while self.outbound.has_room()
            && let Some((header, body, deadline)) = self.table.next_unsent()
        {
            let time_left = deadline.map(|deadline| {
                deadline
                    .saturating_duration_since(*now.get_or_insert_with(|| time::now(&self.handle)))
            });
            self.announce(time_left);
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

impl<S: Stream> Drop for Driver<'_, S> {
    /// At the end of a program, this is how the server hears that the calls have been given up.
    fn drop(&mut self) {
        if self.table.check().is_ok() {
            self.table.cancel_all();
        }
        self.table.write_controls(&mut self.outbound.queue);
    }
}
