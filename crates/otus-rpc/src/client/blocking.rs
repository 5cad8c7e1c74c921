//! Calls for programs that run no context.

use super::channel::Channel;
use super::error::CallError;
use super::items::Items;
use bytes::Bytes;
use otus::{Handle, IoContext};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, mem};

/// A [`Channel`] whose calls block. It has a context of its own, which the calling threads run, so
/// it starts no thread. Clones are the same connection, and many threads can call at once.
#[derive(Clone, Debug)]
pub struct BlockingChannel {
    channel: Channel,
    context: Arc<IoContext>,
}

impl BlockingChannel {
    /// Connects over TCP, with the default settings.
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        Self::open(async |handle| Channel::connect(handle, address).await)
    }

    /// Uses the channel that `connect` makes on the given context: one with other settings, or over
    /// TLS or a Unix socket.
    pub fn open(connect: impl AsyncFnOnce(&Handle) -> io::Result<Channel>) -> io::Result<Self> {
        let context = IoContext::new()?;
        let channel = context.block_on(connect(&context))??;
        Ok(Self { channel, context: Arc::new(context) })
    }

    /// Like [`Channel::with_timeout`].
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { channel: self.channel.with_timeout(timeout), context: self.context.clone() }
    }

    /// Like [`Channel::ping`].
    pub fn ping(&self, body: impl Into<Vec<u8>>) -> Result<Bytes, CallError> {
        wait(&self.context, self.channel.ping(body))
    }

    /// Like [`Channel::call`].
    pub fn call<T: DeserializeOwned, E: DeserializeOwned>(
        &self,
        message_id: u16,
        arguments: &impl Serialize,
    ) -> Result<T, CallError<E>> {
        wait(&self.context, self.channel.call(message_id, arguments))
    }

    /// Like [`Channel::stream`].
    pub fn stream<T: DeserializeOwned, E: DeserializeOwned>(
        &self,
        message_id: u16,
        arguments: &impl Serialize,
    ) -> BlockingItems<T, E> {
        let items = self.channel.stream(message_id, arguments);
        catch_up(&self.context);
        BlockingItems { items, context: self.context.clone() }
    }

    /// Whether the connection has ended, by all that has arrived so far. It does not wait.
    pub fn is_closed(&self) -> bool {
        catch_up(&self.context);
        self.channel.is_closed()
    }
}

/// [`Items`] as an iterator that blocks. It goes on after [`CallError::TimedOut`], and ends after
/// any other error.
///
/// ```
/// fn sum(numbers: otus_rpc::BlockingItems<u32, String>) -> Result<u32, otus_rpc::CallError<String>> {
///     numbers.sum()
/// }
/// ```
#[must_use = "dropping a stream cancels its call"]
pub struct BlockingItems<T, E> {
    items: Items<T, E>,
    context: Arc<IoContext>,
}

impl<T, E> BlockingItems<T, E> {
    /// Like `next`, but waits for `timeout` instead of the channel's own.
    pub fn next_within(&mut self, timeout: Duration) -> Option<Result<T, CallError<E>>> {
        let usual = mem::replace(&mut self.items.timeout, timeout);
        let item = self.next();
        self.items.timeout = usual;
        item
    }
}

impl<T, E> Iterator for BlockingItems<T, E> {
    type Item = Result<T, CallError<E>>;

    fn next(&mut self) -> Option<Self::Item> {
        wait(&self.context, self.items.next()).transpose()
    }
}

impl<T, E> Drop for BlockingItems<T, E> {
    fn drop(&mut self) {
        self.items.finish();
        catch_up(&self.context);
    }
}

impl<T, E> fmt::Debug for BlockingItems<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BlockingItems").field(&self.items).finish()
    }
}

fn wait<T, E>(
    context: &IoContext,
    call: impl Future<Output = Result<T, CallError<E>>>,
) -> Result<T, CallError<E>> {
    let result = context.block_on(call).map_err(CallError::Disconnected)?;
    if let Err(CallError::TimedOut | CallError::Cancelled) = result {
        catch_up(context);
    }
    result
}

/// Does the I/O that is ready, such as sending a cancel. Otherwise that would wait for the next
/// call, since nobody runs the context in between.
fn catch_up(context: &IoContext) {
    // A context that cannot run fails the next call.
    _ = context.poll();
}
