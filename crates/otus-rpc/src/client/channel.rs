//! A connection that calls are made on.

use super::call::{Call, Stage};
use super::driver::drive;
use super::error::CallError;
use super::items::{self, Items};
use super::table::{Keeper, NewCall, Table};
use crate::cdr::{ByteOrder, CdrError, encode_body};
use crate::error_reply::decode_error_reply;
use crate::frame::{DEFAULT_BODY_LIMIT, EncodeError, Frame, Kind, PING};
use crate::link::{DEFAULT_FRAME_TIMEOUT, Inbound};
use bytes::Bytes;
use otus::io::Stream;
use otus::net::TcpStream;
use otus::{Executor, FutureExt, Handle, time};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

/// Room enough for most arguments, so that encoding them allocates once.
const USUAL_BODY_LEN: usize = 64;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The same as those of an acceptor's connections.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

/// The settings of a [`Channel`].
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it is given a connection"]
pub struct ChannelBuilder {
    timeout: Option<Duration>,
    body_limit: u32,
    max_calls_in_flight: usize,
    frame_timeout: Duration,
}

impl ChannelBuilder {
    /// How long after it is made a call fails: 30 s by default. `Duration::MAX` is never.
    ///
    /// The server is told of a timeout that is set here or with [`Channel::with_timeout`], and
    /// enforces it too. The default is enforced by the client, which cancels the call.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// The longest body of a call or a reply: 16 MiB by default. A longer call fails unsent, and a
    /// longer reply ends the connection.
    pub fn body_limit(mut self, bytes: u32) -> Self {
        self.body_limit = bytes;
        self
    }

    /// How many calls may await replies before later ones wait to be sent: 1,024 by default, and at
    /// least 1.
    pub fn max_calls_in_flight(mut self, count: usize) -> Self {
        self.max_calls_in_flight = count.max(1);
        self
    }

    /// How long a reply may take to arrive once it has begun: 60 s by default. After that the
    /// connection is ended.
    pub fn frame_timeout(mut self, timeout: Duration) -> Self {
        self.frame_timeout = timeout;
        self
    }

    /// Makes calls on `stream`. On a TCP stream, set `TCP_NODELAY` and keep-alive first.
    pub fn open(&self, handle: &Handle, stream: impl Stream) -> Channel {
        let table = Arc::new(Table::new(self.max_calls_in_flight));
        let inbound = Inbound::new(handle, stream.clone(), self.frame_timeout);
        let keeper = Keeper(table.clone(), "the connection's task was dropped");
        handle.spawn(drive(handle.clone(), keeper, stream, inbound, self.body_limit));
        Channel {
            keeper: Arc::new(Keeper(table, "the channel was closed")),
            handle: handle.clone(),
            timeout: self.timeout,
            body_limit: self.body_limit,
        }
    }

    /// Connects over TCP, within the timeout of a call. A cancel or a drop abandons the attempt.
    ///
    /// The connection has keep-alive, so a server that has vanished is noticed within about three
    /// minutes of silence.
    pub async fn connect(&self, handle: &Handle, address: SocketAddr) -> io::Result<Channel> {
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let stream = TcpStream::connect(handle, address).cancel_after(timeout).await?;
        stream.set_nodelay(true)?;
        stream.set_keepalive_times(KEEPALIVE_IDLE, KEEPALIVE_INTERVAL)?;
        Ok(self.open(handle, stream))
    }
}

/// A connection to a server, on which any number of tasks can make calls at once.
///
/// A task on its context does the I/O, so some thread must be running that. Clones are the same
/// connection, which ends when they and their calls are gone.
#[derive(Clone)]
pub struct Channel {
    keeper: Arc<Keeper>,
    handle: Handle,
    timeout: Option<Duration>,
    body_limit: u32,
}

impl Channel {
    /// Starts from the default settings.
    pub fn builder() -> ChannelBuilder {
        ChannelBuilder {
            timeout: None,
            body_limit: DEFAULT_BODY_LIMIT,
            max_calls_in_flight: 1024,
            frame_timeout: DEFAULT_FRAME_TIMEOUT,
        }
    }

    /// [`ChannelBuilder::open`] with the default settings.
    pub fn open(handle: &Handle, stream: impl Stream) -> Self {
        Self::builder().open(handle, stream)
    }

    /// [`ChannelBuilder::connect`] with the default settings.
    pub async fn connect(handle: &Handle, address: SocketAddr) -> io::Result<Self> {
        Self::builder().connect(handle, address).await
    }

    /// The same connection, with another timeout for the calls made through the result.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self.clone() }
    }

    /// Has the server send `body` back. Every server answers this, without authorisation.
    /// [`Call`] says what a cancel and a drop do.
    pub fn ping(&self, body: impl Into<Vec<u8>>) -> Call<Bytes, Infallible> {
        self.start(PING, Ok(body.into()), |reply| match reply.header.kind {
            Kind::Error => {
                Err(CallError::Fault(decode_error_reply::<()>(&reply).map_err(bad)?.fault))
            }
            _ => Ok(reply.body),
        })
    }

    /// Calls a message by its id, with a tuple of its arguments. Typed clients are built on this.
    /// [`Call`] says what a cancel and a drop do.
    pub fn call<T: DeserializeOwned, E: DeserializeOwned>(
        &self,
        message_id: u16,
        arguments: &impl Serialize,
    ) -> Call<T, E> {
        self.start(message_id, encode(arguments), read_result)
    }

    /// Like [`call`](Self::call), for a message that is answered with a stream of items.
    pub fn stream<T: DeserializeOwned, E: DeserializeOwned>(
        &self,
        message_id: u16,
        arguments: &impl Serialize,
    ) -> Items<T, E> {
        let added =
            self.check(encode(arguments)).map_err(CallError::BadArguments).and_then(|body| {
                let call = NewCall { message_id, body, deadline: None, is_stream: true };
                self.keeper.0.add(call, None).map_err(CallError::Disconnected)
            });
        Items {
            keeper: self.keeper.clone(),
            handle: self.handle.clone(),
            message_id,
            timeout: self.timeout.unwrap_or(Duration::MAX),
            stage: added.map_or_else(items::Stage::Unsent, items::Stage::Open),
            read: read_result,
        }
    }

    /// Ends the connection for every clone. Unanswered calls are cancelled and fail, as do later ones.
    pub fn close(&self) {
        self.keeper.end();
    }

    /// Whether the connection is known to have ended, so that every call would fail.
    pub fn is_closed(&self) -> bool {
        self.keeper.0.check().is_err()
    }

    fn start<T, E>(
        &self,
        message_id: u16,
        body: Result<Vec<u8>, CdrError>,
        read: fn(Frame) -> Result<T, CallError<E>>,
    ) -> Call<T, E> {
        Call {
            keeper: self.keeper.clone(),
            message_id,
            stage: Stage::New(self.check(body)),
            deadline: Some(time::sleep(&self.handle, self.timeout.unwrap_or(DEFAULT_TIMEOUT))),
            sends_deadline: self.timeout.is_some_and(|timeout| timeout != Duration::MAX),
            read,
        }
    }

    /// The body, or why it cannot be sent.
    fn check(&self, body: Result<Vec<u8>, CdrError>) -> Result<Vec<u8>, String> {
        let limit = self.body_limit;
        let body = body.map_err(EncodeError::Cdr).and_then(|body| match body.len() {
            len if len > limit as usize => Err(EncodeError::TooLarge { len, limit }),
            _ => Ok(body),
        });
        body.map_err(|error| error.to_string())
    }
}

fn encode(arguments: &impl Serialize) -> Result<Vec<u8>, CdrError> {
    let mut body = Vec::with_capacity(USUAL_BODY_LEN);
    encode_body(&mut body, ByteOrder::Little, arguments).map(|()| body)
}

fn read_result<T: DeserializeOwned, E: DeserializeOwned>(reply: Frame) -> Result<T, CallError<E>> {
    if reply.header.kind != Kind::Error {
        return reply.decode().map_err(bad);
    }
    let error = decode_error_reply(&reply).map_err(bad)?;
    Err(error.service_error.map_or(CallError::Fault(error.fault), CallError::Service))
}

fn bad<E>(error: CdrError) -> CallError<E> {
    CallError::BadReply(error.to_string())
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel")
            .field("timeout", &self.timeout)
            .field("is_closed", &self.is_closed())
            .finish_non_exhaustive()
    }
}
