//! An acceptor's connections, served by hyper.

use std::sync::Arc;
use std::{fmt, io};

use hyper_util::server::conn::auto::Builder;

use super::connection::{IDLE_TIMEOUT, Settings};
use super::{HttpService, Runtime};
use crate::executor::Handle;
use crate::scheduler::Priority;
use crate::server::{Acceptor, Connection, Listener};
#[cfg(feature = "_tls")]
use crate::tls::ServerConfig;

/// Serves HTTP/1.1, with upgrades, and HTTP/2 on the connections of an [`Acceptor`].
///
/// The acceptor has the limits and the error hook. After its
/// [`shutdown`](crate::server::Control::shutdown), idle connections close at once and the others
/// when their requests have been answered. An upgraded connection counts until it is dropped.
///
/// The acceptor's [`idle_timeout`](Acceptor::idle_timeout) runs only while the server is waiting
/// for the client: to send a request or more of its body, or to take more of a response. It does
/// not run while a handler works or a response pauses. An HTTP/2 client is sent a GOAWAY first.
/// Unless it is set, it is 60 seconds, and does not apply to upgraded connections.
///
/// An HTTP/1.1 client has 30 seconds to send each request's head, and they include the pause before
/// it. [`configure`](Self::configure) can change that with hyper's `header_read_timeout`.
#[must_use = "a server does nothing until it is served"]
#[derive(Clone)]
pub struct Server(pub(super) Arc<Settings>);

impl Server {
    /// A server whose HTTP/2 streams and timers run on the context of `handle`.
    pub fn new(handle: &Handle) -> Self {
        let runtime = Runtime::new(handle);
        let mut builder = Builder::new(runtime.clone());
        builder.http1().timer(runtime.clone()).half_close(true);
        // Past a limit a client waits in silence, and gRPC's streams may never end.
        builder.http2().timer(runtime).max_concurrent_streams(None);
        if handle.core.clock.is_simulated() {
            // hyper would take the date from the real clock, and no run would replay.
            builder.http1().auto_date_header(false).http2().auto_date_header(false);
        }
        Self(Arc::new(Settings {
            handle: handle.clone(),
            builder,
            allows_half_close: false,
            priority: Priority::Normal,
            drains_upgraded: true,
            times_upgraded: false,
            #[cfg(feature = "_tls")]
            tls: None,
        }))
    }

    /// Serves HTTPS, and gives each client 10 seconds for its handshake. Unless `config` names
    /// protocols, HTTP/2 and HTTP/1.1 are offered.
    #[cfg(feature = "_tls")]
    pub fn tls(mut self, config: &ServerConfig) -> Self {
        Arc::make_mut(&mut self.0).tls = Some(config.or_alpn(&super::ALPN));
        self
    }

    /// Changes hyper's own settings. They are its defaults, except that an HTTP/2 connection may have
    /// any number of streams, as under tonic's server.
    pub fn configure(mut self, change: impl FnOnce(&mut Builder<Runtime>)) -> Self {
        let Settings { builder, allows_half_close, .. } = Arc::make_mut(&mut self.0);
        builder.http1().half_close(*allows_half_close);
        change(builder);
        // The server needs this setting on, and acts out the user's choice itself. It has no getter.
        *allows_half_close = format!("{builder:?}").contains("half_close: true");
        builder.http1().half_close(true);
        self
    }

    /// Answers each request with a clone of `service`. It ends, and a cancel or a drop acts, as
    /// with [`Acceptor::serve`].
    pub async fn serve<L: Listener>(
        self,
        acceptor: Acceptor<L>,
        service: impl HttpService + Sync,
    ) -> io::Result<()> {
        self.serve_each(acceptor, move |_| service.clone()).await
    }

    /// Like [`serve`](Self::serve), with a service made for each connection before its handshake.
    /// A handler that only has to know its client can use the request's [`Peer`](super::Peer).
    pub async fn serve_each<L: Listener, S: HttpService>(
        self,
        mut acceptor: Acceptor<L>,
        make: impl Fn(&Connection<L::Peer>) -> S + Send + Sync + 'static,
    ) -> io::Result<()> {
        let mut settings = self.0;
        Arc::make_mut(&mut settings).priority = acceptor.priority;
        Arc::make_mut(&mut settings).times_upgraded = acceptor.idle_timeout.is_some();
        acceptor.idle_timeout.get_or_insert(IDLE_TIMEOUT);
        let serve = move |stream, connection| {
            let service = make(&connection);
            settings.clone().serve(stream, connection, service)
        };
        acceptor.serve_with_own_idle_close(serve).await
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}
