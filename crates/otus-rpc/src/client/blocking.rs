//! Calls for programs that run no context.

use super::channel::Channel;
use super::error::CallError;
use bytes::Bytes;
use otus::{Handle, IoContext};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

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
        self.context.block_on(self.channel.ping(body)).map_err(CallError::Disconnected)?
    }

    /// Like [`Channel::call`].
    pub fn call<T: DeserializeOwned, E: DeserializeOwned>(
        &self,
        message_id: u16,
        arguments: &impl Serialize,
    ) -> Result<T, CallError<E>> {
        let call = self.channel.call(message_id, arguments);
        self.context.block_on(call).map_err(CallError::Disconnected)?
    }
}
