//! Serving in one call: a listener's connections, or a single one.

use std::marker::PhantomPinned;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use pin_project_lite::pin_project;

use super::connection::IDLE_TIMEOUT;
use super::{HttpService, Server};
use crate::base::mutex::Mutex;
use crate::io::Stream;
use crate::server::{
    Acceptor, Listener, SHUTDOWN_TIMEOUT, ShutdownSignal, serve_single, socket_under,
};

type Running = Pin<Box<dyn Future<Output = io::Result<()>> + Send>>;

/// Serves HTTP/1.1 and HTTP/2 until `listener` is closed. A cancel or a drop disconnects every
/// client. Errors go to the context's [hook](crate::Builder::on_error). [`Server`] takes an
/// [`Acceptor`], which has more settings.
pub fn serve(listener: impl Listener, service: impl HttpService + Sync) -> Serve {
    Serve::new(Server::new(&listener.handle()), |options| {
        let Options { server, idle_timeout, shutdown_timeout, signal } = options;
        let mut acceptor = Acceptor::new(listener)
            .with_graceful_shutdown(signal.wait())
            .shutdown_timeout(shutdown_timeout);
        acceptor.idle_timeout = idle_timeout;
        Box::pin(server.serve(acceptor, service))
    })
}

impl Server {
    /// Serves one connection that you accepted yourself, in the task that awaits the result. After
    /// an upgrade, it ends when the upgraded stream is dropped, or at a graceful shutdown. A cancel
    /// or a drop disconnects the client.
    ///
    /// The requests' [`Peer`](super::Peer) is filled in if `stream` is a `TcpStream`, or a
    /// `TlsStream` over one.
    ///
    /// ```no_run
    /// use otus::{Executor, compat::hyper::Server, net::TcpListener};
    ///
    /// async fn accept_all(listener: TcpListener, app: axum::Router) -> std::io::Result<()> {
    ///     let io = listener.handle();
    ///     let server = Server::new(&io);
    ///     loop {
    ///         let (stream, _address) = listener.accept().await?;
    ///         io.spawn(server.serve_connection(stream, app.clone()));
    ///     }
    /// }
    /// ```
    pub fn serve_connection(&self, stream: impl Stream, service: impl HttpService) -> Serve {
        Serve::new(self.clone(), |options| {
            let Options { server: Server(mut settings), idle_timeout, shutdown_timeout, signal } =
                options;
            if idle_timeout.is_some() {
                Arc::make_mut(&mut settings).times_upgraded = true;
            }
            let idle_timeout = idle_timeout.unwrap_or(IDLE_TIMEOUT);
            Box::pin(async move {
                let socket = socket_under(&stream).cloned();
                let serve = |client| settings.clone().serve(stream, client, service);
                let outcome =
                    serve_single(&settings.handle, idle_timeout, signal, shutdown_timeout, serve)
                        .await;
                // The task of an upgraded connection may still hold the stream.
                if outcome.is_err()
                    && let Some(socket) = socket
                {
                    socket.close();
                }
                outcome
            })
        })
    }
}

pin_project! {
    /// The future of [`serve`] and of [`Server::serve_connection`], with settings to give it first.
    ///
    /// ```no_run
    /// use otus::{compat::hyper::serve, net::TcpListener, signal::SignalSet};
    /// use std::time::Duration;
    ///
    /// async fn until_ctrl_c(listener: TcpListener, app: axum::Router) -> std::io::Result<()> {
    ///     let ctrl_c = SignalSet::termination(&listener.handle())?.wait();
    ///     let server = serve(listener, app).shutdown_timeout(Duration::from_secs(10));
    ///     server.with_graceful_shutdown(ctrl_c).await
    /// }
    /// ```
    #[must_use = "futures do nothing unless polled"]
    pub struct Serve {
        options: Options,
        // The mutex is never locked: it only keeps this future `Sync`.
        progress: Mutex<Progress>,
        // So that no setting can come after the first poll.
        #[pin]
        pinned: PhantomPinned,
    }
}

struct Progress {
    start: Option<Box<dyn FnOnce(Options) -> Running + Send>>,
    running: Option<Running>,
}

struct Options {
    server: Server,
    idle_timeout: Option<Duration>,
    shutdown_timeout: Duration,
    signal: ShutdownSignal,
}

impl Serve {
    fn new(server: Server, start: impl FnOnce(Options) -> Running + Send + 'static) -> Self {
        let options = Options {
            server,
            idle_timeout: None,
            shutdown_timeout: SHUTDOWN_TIMEOUT,
            signal: ShutdownSignal::default(),
        };
        let progress = Mutex::new(Progress { start: Some(Box::new(start)), running: None });
        Self { options, progress, pinned: PhantomPinned }
    }

    /// Stops accepting when `signal` ends, whatever its output. Idle connections then close at
    /// once and the others when their requests have been answered, and the result is `Ok`. As with
    /// axum's server, an upgraded connection is left to its own task, and is not waited for.
    pub fn with_graceful_shutdown(mut self, signal: impl Future + Send + 'static) -> Self {
        self.options.signal = ShutdownSignal::new(signal);
        // One open WebSocket would hold every shutdown up until its deadline.
        Arc::make_mut(&mut self.options.server.0).drains_upgraded = false;
        self
    }

    /// Disconnects the clients that are left `timeout` after the signal, 30 seconds by default.
    /// [`serve`] reports each to the context's hook, and a single connection fails with
    /// [`TimedOut`](io::ErrorKind::TimedOut).
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.options.shutdown_timeout = timeout;
        self
    }

    /// Closes a connection whose client has kept the server waiting for `timeout`, as described for
    /// [`Server`]. Unless it is set, it is 60 seconds, and does not apply to upgraded connections.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.options.idle_timeout = Some(timeout);
        self
    }

    /// Serves HTTPS, as [`Server::tls`] does.
    #[cfg(feature = "_tls")]
    pub fn tls(mut self, config: &crate::tls::ServerConfig) -> Self {
        self.options.server = self.options.server.tls(config);
        self
    }
}

impl Future for Serve {
    type Output = io::Result<()>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.project();
        let progress = &mut *this.progress.lock();
        if let Some(start) = progress.start.take() {
            let server = this.options.server.clone();
            let signal = std::mem::take(&mut this.options.signal);
            progress.running = Some(start(Options { server, signal, ..*this.options }));
        }
        let running = progress.running.as_mut().expect("a server that has started is running");
        crate::base::waits::combinator::<Self, _>(|| running.as_mut().poll(cx))
    }
}

impl fmt::Debug for Serve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let idle_timeout = self.options.idle_timeout;
        f.debug_struct("Serve").field("idle_timeout", &idle_timeout).finish_non_exhaustive()
    }
}
