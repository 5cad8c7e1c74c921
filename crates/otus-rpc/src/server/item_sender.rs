//! Where a streaming handler puts its items.

use super::answer::{Addressee, Answer};
use super::outbox::Outbox;
use crate::frame::encode_frame;
use serde::Serialize;
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::sync::Arc;

/// Sends the items of a call that is declared as `stream fn`. The stream ends when its handler
/// returns. If the caller abandons it, the handler is dropped.
///
/// ```
/// use otus_rpc::{ItemSender, Session};
///
/// otus_rpc::service! {
///     trait Counter {
///         type Error = String;
///         1 => stream fn count(up_to: u32) -> u32;
///     }
///     struct CounterClient;
///     struct BlockingCounterClient;
/// }
///
/// struct Abacus;
///
/// impl Counter for Abacus {
///     type State = ();
///
///     async fn count(
///         &self,
///         _: &Session<()>,
///         up_to: u32,
///         numbers: &mut ItemSender<u32>,
///     ) -> Result<(), String> {
///         for number in 1..=up_to {
///             numbers.send(number).await;
///         }
///         Ok(())
///     }
/// }
/// ```
pub struct ItemSender<T> {
    outbox: Arc<Outbox>,
    to: Addressee,
    item: PhantomData<fn(T)>,
}

impl<T> ItemSender<T> {
    /// Takes over a stream that is open in `outbox`.
    pub(super) fn new(outbox: Arc<Outbox>, to: Addressee) -> Self {
        Self { outbox, to, item: PhantomData }
    }

    async fn ready(&self) {
        poll_fn(|cx| self.outbox.poll_ready(self.to.call.call_id, cx.waker())).await;
    }
}

impl<T: Serialize> ItemSender<T> {
    /// Queues `item`, and then waits until the caller has room for another. So a handler makes no
    /// item before it can be sent. Cancel scopes do not end this wait. After a drop the item is still
    /// sent, unless the last send was dropped too and the caller has made no room since.
    ///
    /// An item that is over the reply limit, or has no CDR form, ends the stream with an error
    /// reply, and the handler is dropped here.
    pub async fn send(&mut self, item: T) {
        // This waits only if the last send was dropped while it was waiting.
        self.ready().await;
        let Addressee { call, limit, .. } = self.to;
        let mut frame = Vec::new();
        match encode_frame(&mut frame, call.reply(), &Some(item), limit) {
            Ok(()) => self.outbox.push(call.call_id, frame),
            refused => {
                Answer { out: &mut frame, to: self.to }.check(refused);
                self.outbox.fail(call.call_id, frame);
            }
        }
        self.ready().await;
    }
}

impl<T> Drop for ItemSender<T> {
    fn drop(&mut self) {
        self.outbox.close(self.to.call.call_id);
    }
}

impl<T> fmt::Debug for ItemSender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ItemSender").field("call", &self.to.name).finish_non_exhaustive()
    }
}
