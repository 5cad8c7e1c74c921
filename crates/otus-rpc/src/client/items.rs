//! The caller's end of a streamed answer.

use super::call::{interruption, read_reply};
use super::error::CallError;
use super::table::Keeper;
use crate::frame::{Frame, is_item};
use futures_util::FutureExt;
use otus::{Handle, time};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, mem};

/// The items that answer a call declared as `stream fn`. The call is sent when this is made, and
/// dropping this cancels it. It keeps its connection open.
///
/// The server runs at most 1 MiB and one item ahead of the reader, and the connection's other calls
/// go on meanwhile.
///
/// ```
/// async fn sum(mut numbers: otus_rpc::Items<u32, String>) -> Result<u32, otus_rpc::CallError<String>> {
///     let mut sum = 0;
///     while let Some(number) = numbers.next().await? {
///         sum += number;
///     }
///     Ok(sum)
/// }
/// ```
#[must_use = "dropping a stream cancels its call"]
pub struct Items<T, E> {
    pub(super) keeper: Arc<Keeper>,
    pub(super) handle: Handle,
    pub(super) message_id: u16,
    pub(super) timeout: Duration,
    pub(super) stage: Stage<E>,
    pub(super) read: fn(Frame) -> Result<Option<T>, CallError<E>>,
}

pub(super) enum Stage<E> {
    Open(u32),
    Unsent(CallError<E>),
    Finished,
}

impl<T, E> Items<T, E> {
    /// Waits for the next item, or gives `None` after the last.
    ///
    /// If the channel was given a timeout, that limits this wait. After a timeout, a cancel or a
    /// drop the stream goes on, and no item is lost. Any other error ends it.
    #[expect(clippy::should_implement_trait, reason = "it is what an asynchronous iterator has")]
    pub fn next(&mut self) -> NextItem<'_, T, E> {
        NextItem { deadline: time::sleep(&self.handle, self.timeout), items: self }
    }

    pub(super) fn finish(&mut self) {
        if let Stage::Open(id) = mem::replace(&mut self.stage, Stage::Finished) {
            self.keeper.0.withdraw(id);
        }
    }
}

/// The future of [`Items::next`].
#[must_use = "futures do nothing unless polled"]
pub struct NextItem<'a, T, E> {
    items: &'a mut Items<T, E>,
    /// Also how the wait obeys cancel scopes.
    deadline: time::Sleep,
}

impl<T, E> Future for NextItem<'_, T, E> {
    type Output = Result<Option<T>, CallError<E>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { items, deadline } = &mut *self;
        let Stage::Open(id) = items.stage else {
            return Poll::Ready(match mem::replace(&mut items.stage, Stage::Finished) {
                Stage::Unsent(error) => Err(error),
                _ => Ok(None),
            });
        };
        let Poll::Ready(reply) = items.keeper.0.poll_reply(id, cx.waker()) else {
            return Poll::Ready(Err(interruption(ready!(deadline.poll_unpin(cx)), &items.keeper)));
        };
        if !reply.as_ref().is_ok_and(is_item) {
            // The table has forgotten the call.
            items.stage = Stage::Finished;
        }
        let item = reply
            .map_err(CallError::Disconnected)
            .and_then(|reply| read_reply(items.message_id, reply, items.read));
        if item.is_err() {
            items.finish();
        }
        Poll::Ready(item)
    }
}

impl<T, E> Drop for Items<T, E> {
    fn drop(&mut self) {
        self.finish();
    }
}

impl<T, E> fmt::Debug for Items<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items").field("message_id", &self.message_id).finish_non_exhaustive()
    }
}

impl<T, E> fmt::Debug for NextItem<'_, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NextItem").field("items", &self.items).finish_non_exhaustive()
    }
}
