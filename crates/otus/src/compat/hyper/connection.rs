//! The life of one served connection: its handshake, its requests, and its close.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, mem};

use hyper::service::service_fn;
use hyper_util::server::conn::auto::Builder;

use super::exchange::Exchanges;
use super::observed::Observed;
use super::progress::Progress;
use super::runtime::spawning_at;
use super::service::{AnyError, as_io_error};
use super::streams::Streams;
use super::{HttpService, Peer, Runtime};
use crate::compat::Compat;
use crate::executor::Handle;
use crate::io::Stream;
use crate::io::ending::progress;
use crate::scheduler::Priority;
#[cfg(feature = "_tls")]
use crate::scope::FutureExt;
use crate::server::{Connection, deliver_rest, first, idleness, let_arrivals_in};
#[cfg(feature = "_tls")]
use crate::tls::{ServerConfig, TlsStream};
use crate::{sync, time};

pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
#[cfg(feature = "_tls")]
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client with no request open has to acknowledge that its connection is closing.
const CLOSE_TIME: Duration = Duration::from_millis(500);

/// How a server serves each connection.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) handle: Handle,
    /// Its `half_close` is always on. See [`Progress`].
    pub(super) builder: Builder<Runtime>,
    /// The `half_close` that the user asked for.
    pub(super) allows_half_close: bool,
    /// That of HTTP/2's streams, which are tasks of their own.
    pub(super) priority: Priority,
    /// Whether a shutdown waits for an upgraded connection, whose task is not told of it.
    pub(super) drains_upgraded: bool,
    /// Whether the idle timeout applies to upgraded connections.
    pub(super) times_upgraded: bool,
    #[cfg(feature = "_tls")]
    pub(super) tls: Option<ServerConfig>,
}

impl Settings {
    /// Serves `stream` to its end, which may be the idle timeout of `connection`.
    pub(super) async fn serve<P: Send + Sync + 'static>(
        self: Arc<Self>,
        stream: impl Stream,
        connection: Connection<P>,
        service: impl HttpService,
    ) -> io::Result<()> {
        let peer = Peer::of(&stream, connection.peer());
        let client = Client {
            settings: &self,
            connection,
            transport: stream.clone(),
            progress: Progress::default(),
            is_to_close: AtomicBool::new(false),
        };
        // Boxed, so that a plain connection's task has no room for the TLS half.
        #[cfg(feature = "_tls")]
        if let Some(config) = &self.tls {
            return Box::pin(client.serve_tls(config, stream, peer, service)).await;
        }
        client.serve(stream, peer, service).await
    }
}

struct Client<'a, P, S> {
    settings: &'a Settings,
    connection: Connection<P>,
    transport: S,
    progress: Progress,
    /// hyper is to take no more requests. It is atomic only so that the task is `Send`.
    is_to_close: AtomicBool,
}

impl<P: Send + Sync + 'static, S: Stream> Client<'_, P, S> {
    #[cfg(feature = "_tls")]
    async fn serve_tls(
        &self,
        config: &ServerConfig,
        stream: impl Stream,
        peer: Peer,
        service: impl HttpService,
    ) -> io::Result<()> {
        let handshake = TlsStream::accept(&self.settings.handle, config, stream);
        let handshake = async { handshake.cancel_after(HANDSHAKE_TIMEOUT).await.map(Some) };
        let idle = async { Err(self.idle().await) };
        let draining = async {
            self.connection.draining().await;
            Ok(None)
        };
        let Some(stream) = first(handshake, first(draining, idle)).await? else { return Ok(()) };
        let peer = peer.after_handshake(&stream);
        self.serve(stream, peer, service).await
    }

    async fn serve(
        &self,
        stream: impl Stream,
        peer: Peer,
        service: impl HttpService,
    ) -> io::Result<()> {
        let (in_use, released) = sync::oneshot::<()>();
        let io = Observed {
            io: Compat::new(&self.settings.handle, stream.clone()).always_queueing(),
            progress: self.progress.clone(),
            allows_half_close: self.settings.allows_half_close,
            _in_use: in_use,
        };
        let mut timed_out = None;
        // These two come first, so that hyper is polled right after they have asked it to close.
        let closing = first(self.close_when_idle(&mut timed_out), self.close_when_draining());
        let outcome = first(async { Ok(closing.await?) }, self.answer(io, peer, service)).await;
        if let Some(error) = timed_out {
            return Err(error);
        }
        // Boxed, so that an idle connection's task has no room for it.
        Box::pin(self.finish(stream, outcome, async { _ = released.await })).await
    }

    /// Runs hyper. Not an `async fn`, in which the compiler cannot prove that hyper's connection is `Send`.
    fn answer(
        &self,
        io: Observed<impl Stream>,
        peer: Peer,
        service: impl HttpService,
    ) -> impl Future<Output = Result<(), AnyError>> + Send {
        let Self { settings, connection, progress, is_to_close, .. } = self;
        let exchanges = Exchanges {
            service,
            peer,
            progress: progress.clone(),
            #[cfg(feature = "tonic")]
            handle: settings.handle.clone(),
        };
        let service = service_fn(move |request| exchanges.respond(request));
        let mut http = Box::pin(settings.builder.serve_connection_with_upgrades(io, service));
        let mut was_told = false;
        poll_fn(move |cx| {
            if is_to_close.load(Relaxed) && !mem::replace(&mut was_told, true) {
                http.as_mut().graceful_shutdown();
            }
            progress.lock().is_reading = false;
            let poll = spawning_at(settings.priority, || http.as_mut().poll(cx));
            let mut turns = progress.lock();
            let has_worked = mem::take(&mut turns.has_worked);
            let has_more_input = turns.http2().is_some_and(Streams::forget_rejected_upload);
            drop(turns);
            if has_worked {
                connection.note_use();
            }
            if has_more_input {
                cx.waker().wake_by_ref();
            }
            poll
        })
    }

    /// Delivers what hyper has written, which it took for sent as soon as it was queued.
    async fn finish(
        &self,
        stream: impl Stream,
        outcome: Result<(), AnyError>,
        released: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let Self { settings, connection, .. } = self;
        // After an upgrade, the stream lives on in another task.
        let left_to_its_task = async {
            if settings.drains_upgraded {
                return pending().await;
            }
            connection.draining().await;
            Ok(false)
        };
        let idle = async {
            if settings.times_upgraded { Err(self.idle().await) } else { pending().await }
        };
        let released = async {
            released.await;
            Ok(true)
        };
        if !first(released, first(left_to_its_task, idle)).await? {
            return Ok(());
        }
        // The client has the idle timeout for this, which may be longer than the linger.
        let flushed = match stream.queued() {
            0 => Ok(()),
            _ => first(stream.flush(), async { Err(self.idle().await) }).await,
        };
        let is_late = |error: &AnyError| error.downcast_ref().is_some_and(hyper::Error::is_timeout);
        if outcome.as_ref().is_err_and(is_late) {
            // hyper's timer runs while a slow client is still taking the last response.
            flushed?;
            if progress(&stream).is_at_risk {
                deliver_rest(&settings.handle, &stream, || true, self.idle()).await?;
            }
            return Err(idleness("the client sent no request in time".to_owned()));
        }
        let outcome = outcome.map_err(as_io_error);
        if flushed.is_err() || outcome.is_err() && !self.progress.lock().is_shut_down {
            return outcome.and(flushed);
        }
        // An HTTP/2 client writes as it reads, and would fail at that after an early close.
        let is_http2 = self.progress.lock().http2().is_some();
        let is_hurried = || connection.is_draining() && !is_http2;
        outcome.and(deliver_rest(&settings.handle, &stream, is_hurried, self.idle()).await)
    }

    async fn idle(&self) -> io::Error {
        self.connection.idle(&self.transport).await
    }

    /// Waits for the idle timeout, has hyper close the connection, and ends if that takes too long.
    /// Meanwhile `timed_out` has the error to report.
    async fn close_when_idle(&self, timed_out: &mut Option<io::Error>) -> io::Result<()> {
        loop {
            let error = self.idle().await;
            let (is_excused, requests) = {
                let mut turns = self.progress.lock();
                let has_tunnel = turns.http2().is_some_and(|streams| streams.has_tunnel());
                let is_exempt = has_tunnel && !self.settings.times_upgraded;
                (turns.take_is_servers_turn() || is_exempt, turns.requests)
            };
            if is_excused && error.kind() == io::ErrorKind::TimedOut {
                self.connection.note_use();
                continue;
            }
            *timed_out = Some(error);
            self.is_to_close.store(true, Relaxed);
            // HTTP/2 sends a GOAWAY, and waits a round trip for any request that has crossed it.
            time::sleep(&self.settings.handle, CLOSE_TIME).await?;
            if self.progress.lock().requests == requests {
                return Ok(());
            }
            *timed_out = None;
        }
    }

    /// Waits for a shutdown, and has hyper close the connection once it has the requests that have
    /// arrived. It ends if hyper is then only waiting for an HTTP/2 client to acknowledge that.
    async fn close_when_draining(&self) -> io::Result<()> {
        let handle = &self.settings.handle;
        self.connection.draining().await;
        self.progress.lock().is_draining = true;
        let_arrivals_in(handle).await?;
        self.is_to_close.store(true, Relaxed);
        loop {
            time::sleep(handle, CLOSE_TIME).await?;
            if self.progress.lock().http2().is_some_and(|streams| streams.is_empty()) {
                return Ok(());
            }
        }
    }
}
