//! Outgoing connections that are made again when they fail.

use std::any::Any;
use std::future::{pending, poll_fn};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::time::Duration;
use std::{fmt, io};

use super::backoff::Backoff;
use super::closing::deliver_rest;
use super::handler::{ServiceHandler, drive};
use super::unwind::catching_polls;
use crate::executor::Handle;
use crate::io::Stream;
use crate::net::TcpStream;
use crate::scheduler::Gate;
use crate::scope::FutureExt;
use crate::time;
#[cfg(feature = "_tls")]
use crate::tls::TlsStream;

type Attempt<S> = Pin<Box<dyn Future<Output = io::Result<S>> + Send>>;

/// Makes a connection `S`, and makes it again after a failure.
///
/// The pause between tries doubles from 100 ms to 10 s, less a random part of up to a half, so that
/// clients which lost one server do not all return at once. It starts afresh after a connection that
/// lasted as long as the longest pause.
///
/// A cancel scope ends any of its futures with that error, and a drop closes the connection.
#[must_use = "a connector does nothing until it is served"]
pub struct Connector<S> {
    handle: Handle,
    attempt: Box<dyn FnMut() -> Attempt<S> + Send>,
    on_error: Box<dyn FnMut(&io::Error) + Send>,
    backoff: Backoff,
    connect_timeout: Duration,
    max_attempts: u64,
}

impl Connector<TcpStream> {
    /// Connects to `address`, and sets `TCP_NODELAY` and keep-alive as an acceptor does.
    pub fn tcp(handle: &Handle, address: SocketAddr) -> Self {
        let context = handle.clone();
        Self::new(handle, move || {
            let connect = TcpStream::connect(&context, address);
            async {
                let stream = connect.await?;
                stream.set_service_defaults().map(|()| stream)
            }
        })
    }
}

impl<S: 'static> Connector<S> {
    /// Calls `attempt` for each try, which can include a look-up, a handshake or a login.
    pub fn new<F>(handle: &Handle, mut attempt: impl FnMut() -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
    {
        let errors = handle.core.poller.errors().clone();
        let report = move |error: &io::Error| {
            errors.show(&io::Error::new(error.kind(), format!("connecting again after: {error}")));
        };
        Self {
            handle: handle.clone(),
            attempt: Box::new(move || Box::pin(attempt())),
            on_error: Box::new(report),
            backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(10)),
            connect_timeout: Duration::from_secs(30),
            max_attempts: u64::MAX,
        }
    }

    /// Sets the first and the longest pause, each to at least 1 ms.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.backoff = Backoff::new(first, longest);
        self
    }

    /// Cancels a try after `timeout`: 30 s by default.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Gives up, with the last error, when `count` tries in a row have failed to connect. By default
    /// it never does.
    pub fn max_attempts(mut self, count: u64) -> Self {
        self.max_attempts = count;
        self
    }

    /// Shows `hook` each error after which it will try again. By default they go to the
    /// context's [hook](crate::Builder::on_error).
    pub fn on_error(mut self, hook: impl FnMut(&io::Error) + Send + 'static) -> Self {
        self.on_error = Box::new(hook);
        self
    }

    /// Tries until there is a connection. A cancel or a drop abandons the attempt.
    pub async fn connect(mut self) -> io::Result<S> {
        self.establish().await
    }

    /// Runs `serve` on a connection, and on a new one after each error or panic, until it succeeds.
    /// A cancel ends it with that error, and a drop closes the connection.
    pub async fn serve<T, Served>(mut self, mut serve: impl FnMut(S) -> Served) -> io::Result<T>
    where
        Served: Future<Output = io::Result<T>>,
    {
        loop {
            let stream = self.establish().await?;
            let opened = time::now(&self.handle);
            let error = match catching_polls(pin!(async { serve(stream).await })).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            if time::now(&self.handle) - opened >= self.backoff.longest() {
                self.backoff.reset();
            }
            self.pause_after(error).await?;
        }
    }

    /// Gives each connection to a handler from `factory`, until one ends without an error. So a
    /// handler that is to outlast its peer returns an error at the end of the stream. A cancel and
    /// a drop are as for [`serve`](Self::serve).
    pub async fn serve_handlers<H>(self, mut factory: impl FnMut() -> H) -> io::Result<()>
    where
        S: Stream,
        H: ServiceHandler,
    {
        let handle = self.handle.clone();
        self.serve(|stream| {
            let (handle, handler) = (handle.clone(), factory());
            async move {
                drive(handle.clone(), stream.clone(), handler, pending(), pending()).await?;
                deliver_rest(&handle, &stream, || false, pending()).await
            }
        })
        .await
    }

    async fn establish(&mut self) -> io::Result<S> {
        let mut failures = 0;
        loop {
            match (self.attempt)().cancel_after(self.connect_timeout).await {
                Err(error) if failures + 1 < self.max_attempts => self.pause_after(error).await?,
                outcome => return outcome.inspect(keep_alive),
            }
            failures += 1;
        }
    }

    async fn pause_after(&mut self, error: io::Error) -> io::Result<()> {
        let core = &self.handle.core;
        poll_fn(|cx| Gate::admit(core, cx)).await?;
        (self.on_error)(&error);
        let pause = self.backoff.next_pause();
        let jitter = pause / 2048 * (core.clock.random() % 1024) as u32;
        time::sleep(&self.handle, pause - jitter).await
    }
}

/// Turns keep-alive on for a TCP connection, or for TLS over one, unless its maker has done so.
fn keep_alive(connection: &impl Any) {
    let socket = socket_under(connection);
    if let Some(socket) = socket.filter(|socket| socket.keepalive().is_ok_and(|is_on| !is_on)) {
        // This fails only on a dead connection, whose first read says more.
        _ = socket.set_default_keepalive();
    }
}

/// The TCP connection that `stream` is, or that it encrypts.
pub(crate) fn socket_under(stream: &dyn Any) -> Option<&TcpStream> {
    #[cfg(feature = "_tls")]
    if let Some(stream) = stream.downcast_ref::<TlsStream<TcpStream>>() {
        return Some(stream.get_ref());
    }
    stream.downcast_ref()
}

impl<S> fmt::Debug for Connector<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").field("backoff", &self.backoff).finish_non_exhaustive()
    }
}
