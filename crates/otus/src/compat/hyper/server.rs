//! An acceptor's connections, served by hyper.

use std::future::poll_fn;
use std::sync::Arc;
use std::{fmt, io, mem};

use hyper::service::service_fn;
use hyper_util::server::conn::auto::Builder;

use super::{HttpService, Runtime};
use crate::compat::Compat;
use crate::executor::Handle;
use crate::io::Stream;
use crate::server::{Acceptor, Connection, Listener};
use crate::sync;
#[cfg(feature = "tls")]
use crate::tls::{ServerConfig, TlsStream};

#[cfg(feature = "tls")]
const HANDSHAKE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

/// Serves HTTP/1.1 and HTTP/2 until `listener` is closed. A cancel or a drop disconnects every
/// client. [`Server`] adds TLS, limits and graceful shutdown.
pub async fn serve(listener: impl Listener, service: impl HttpService + Sync) -> io::Result<()> {
    Server::new(&listener.handle()).serve(Acceptor::new(listener), service).await
}

/// Serves HTTP/1.1, with upgrades, and HTTP/2 on the connections of an [`Acceptor`].
///
/// The acceptor has the limits and the error hook. After its
/// [`shutdown`](crate::server::Control::shutdown), idle connections close at once and the others
/// when their requests have been answered. An upgraded connection counts until it is dropped.
///
/// An HTTP/1.1 client has 30 seconds to send each request's head.
#[must_use = "a server does nothing until it is served"]
pub struct Server {
    handle: Handle,
    builder: Builder<Runtime>,
    #[cfg(feature = "tls")]
    tls: Option<ServerConfig>,
}

impl Server {
    /// A server whose HTTP/2 streams and timers run on the context of `handle`.
    pub fn new(handle: &Handle) -> Self {
        let runtime = Runtime::new(handle);
        let mut builder = Builder::new(runtime.clone());
        builder.http1().timer(runtime.clone()).http2().timer(runtime);
        Self {
            handle: handle.clone(),
            builder,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Serves HTTPS, and gives each client 10 seconds for its handshake. Unless `config` names
    /// protocols, HTTP/2 and HTTP/1.1 are offered.
    #[cfg(feature = "tls")]
    pub fn tls(self, config: &ServerConfig) -> Self {
        Self { tls: Some(config.or_alpn(&super::ALPN)), ..self }
    }

    /// Changes hyper's own settings.
    pub fn configure(mut self, change: impl FnOnce(&mut Builder<Runtime>)) -> Self {
        change(&mut self.builder);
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

    /// Like [`serve`](Self::serve), with a service made for each connection, so that it can know
    /// its peer.
    pub async fn serve_each<L: Listener, S: HttpService>(
        self,
        acceptor: Acceptor<L>,
        make: impl Fn(&Connection<L::Peer>) -> S + Send + Sync + 'static,
    ) -> io::Result<()> {
        let this = Arc::new(self);
        let serve = move |stream, connection| {
            let (this, service) = (this.clone(), make(&connection));
            async move {
                #[cfg(feature = "tls")]
                if let Some(config) = &this.tls {
                    let handshake = TlsStream::accept(&this.handle, config, stream);
                    let stream =
                        crate::FutureExt::cancel_after(handshake, HANDSHAKE_TIMEOUT).await?;
                    return this.converse(stream, connection, service).await;
                }
                this.converse(stream, connection, service).await
            }
        };
        acceptor.serve(serve).await
    }

    async fn converse<P: Send + Sync + 'static>(
        &self,
        stream: impl Stream,
        connection: Connection<P>,
        service: impl HttpService,
    ) -> io::Result<()> {
        let (in_use, released) = sync::oneshot::<()>();
        self.http(Compat::new(&self.handle, stream).keeping(in_use), &connection, service).await?;
        // After an upgrade, the stream lives on in another task.
        _ = released.await;
        Ok(())
    }

    /// Not an `async fn`, in which the compiler cannot prove that hyper's connection is `Send`.
    fn http<P: Send + Sync + 'static>(
        &self,
        io: Compat<impl Stream>,
        connection: &Connection<P>,
        service: impl HttpService,
    ) -> impl Future<Output = io::Result<()>> + Send {
        let client = connection.clone();
        let service = service_fn(move |request| {
            let (busy, response) = (client.busy(), service.clone().respond(request));
            async move {
                let _busy = busy;
                response.await
            }
        });
        let mut http = Box::pin(self.builder.serve_connection_with_upgrades(io, service));
        let mut draining = Box::pin(connection.draining());
        let (mut is_listening, mut was_told) = (false, false);
        poll_fn(move |cx| {
            // The task's waker never changes, and asking again would take a shared lock.
            if !mem::replace(&mut is_listening, true) {
                _ = draining.as_mut().poll(cx);
            }
            if connection.is_draining() && !mem::replace(&mut was_told, true) {
                http.as_mut().graceful_shutdown();
            }
            http.as_mut().poll(cx).map_err(as_io_error)
        })
    }
}

fn as_io_error(error: super::service::AnyError) -> io::Error {
    let timed_out = error.downcast_ref().is_some_and(hyper::Error::is_timeout);
    let mut causes =
        std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source());
    let kind = causes.find_map(|cause| cause.downcast_ref().map(io::Error::kind));
    io::Error::new(
        kind.or(timed_out.then_some(io::ErrorKind::TimedOut)).unwrap_or(io::ErrorKind::Other),
        error,
    )
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}
