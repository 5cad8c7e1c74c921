//! The life of one served connection: its handshake, its requests, and its close.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;
use std::{io, mem};

use hyper::service::service_fn;
use hyper_util::server::conn::auto::Builder;

use super::exchange::Exchanges;
use super::framing::Framing;
use super::observed::Observed;
use super::progress::Progress;
use super::service::as_io_error;
use super::{HttpService, Peer, Runtime};
use crate::compat::Compat;
use crate::executor::Handle;
use crate::io::Stream;
use crate::scope::FutureExt;
use crate::server::{Connection, first};
#[cfg(feature = "_tls")]
use crate::tls::{ServerConfig, TlsStream};
use crate::{sync, time};

#[cfg(feature = "_tls")]
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an idle client has to acknowledge that its connection is closing.
const IDLE_CLOSE_TIME: Duration = Duration::from_millis(500);
/// After the last response, input is discarded until it pauses this long, or for this long in all.
const LINGER_PAUSE: Duration = Duration::from_secs(1);
const LINGER_TIME: Duration = Duration::from_secs(5);

/// How a server serves each connection.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) handle: Handle,
    pub(super) builder: Builder<Runtime>,
    /// Whether a shutdown waits for an upgraded connection, whose task is not told of it.
    pub(super) drains_upgraded: bool,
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
            progress: connection.has_idle_timeout().then(Progress::new),
            connection,
            transport: stream.clone(),
            is_shut_down: Arc::default(),
            is_idle: AtomicBool::new(false),
            was_unused: AtomicBool::new(false),
        };
        // Boxed, so that a plain connection's task has no room for the TLS half.
        #[cfg(feature = "_tls")]
        if let Some(config) = &self.tls {
            return Box::pin(client.serve_tls(config, stream, peer, service)).await;
        }
        client.serve(stream, peer, service).await
    }
}

/// The flags are atomic only so that the futures of one task, which share them, are `Send`.
struct Client<'a, P, S> {
    settings: &'a Settings,
    connection: Connection<P>,
    transport: S,
    progress: Option<Progress>,
    /// hyper has begun to end its side in good order.
    is_shut_down: Arc<AtomicBool>,
    /// The idle timeout has passed, so hyper is to close the connection.
    is_idle: AtomicBool,
    /// hyper ended its side as soon as it was asked to, so no request was under way.
    was_unused: AtomicBool,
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
        let idle = async { Err(self.connection.idle(&self.transport).await) };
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
        let requests = async {
            let (in_use, released) = sync::oneshot::<()>();
            let io = Compat::new(&self.settings.handle, stream.clone());
            let io = io.always_queueing().keeping(in_use);
            self.answer_requests(io, peer, service).await?;
            self.progress.iter().for_each(|it| it.lock().framing = Framing::OtherProtocol);
            // After an upgrade, the stream lives on in another task.
            let abandoned = async {
                self.connection.draining().await;
                if self.settings.drains_upgraded {
                    pending().await
                }
            };
            first(async { _ = released.await }, abandoned).await;
            Ok(())
        };
        let mut timed_out = None;
        let outcome = first(requests, self.close_when_idle(&mut timed_out)).await;
        if let Some(error) = timed_out {
            return Err(error);
        }
        if self.is_shut_down.load(Relaxed) && !self.was_unused.load(Relaxed) {
            _ = discard_input(&stream).cancel_after(LINGER_TIME).await;
        }
        outcome
    }

    /// Not an `async fn`, in which the compiler cannot prove that hyper's connection is `Send`.
    fn answer_requests(
        &self,
        io: Compat<impl Stream>,
        peer: Peer,
        service: impl HttpService,
    ) -> impl Future<Output = io::Result<()>> + Send {
        let Self { settings, connection, progress, is_shut_down, .. } = self;
        let io = Observed { io, progress: progress.clone(), is_shut_down: is_shut_down.clone() };
        let exchanges = Exchanges {
            service,
            peer,
            progress: progress.clone(),
            #[cfg(feature = "tonic")]
            handle: settings.handle.clone(),
        };
        let service = service_fn(move |request| exchanges.respond(request));
        let mut http = Box::pin(settings.builder.serve_connection_with_upgrades(io, service));
        let mut draining = Box::pin(connection.draining());
        let (mut was_told, mut busy) = (false, None);
        poll_fn(move |cx| {
            let is_told_now =
                !was_told && (self.is_idle.load(Relaxed) || draining.as_mut().poll(cx).is_ready());
            if is_told_now {
                was_told = true;
                http.as_mut().graceful_shutdown();
            }
            let poll = http.as_mut().poll(cx);
            if is_told_now && is_shut_down.load(Relaxed) {
                self.was_unused.store(true, Relaxed);
            }
            // The idle timer is polled right after this, so it never acts on an old answer.
            if progress.as_ref().is_some_and(Progress::take_is_servers_turn) {
                busy.get_or_insert_with(|| connection.busy());
            } else {
                busy = None;
            }
            poll.map_err(as_io_error)
        })
    }

    /// Waits for the idle timeout, has hyper close the connection, and ends if that takes too long.
    /// Meanwhile `timed_out` has the error to report.
    async fn close_when_idle(&self, timed_out: &mut Option<io::Error>) -> io::Result<()> {
        let Some(progress) = &self.progress else { return pending().await };
        loop {
            *timed_out = Some(self.connection.idle(&self.transport).await);
            let requests = progress.lock().requests;
            self.is_idle.store(true, Relaxed);
            yield_now().await;
            // HTTP/2 sends a GOAWAY, and waits a round trip for any request that has crossed it.
            if self.is_shut_down.load(Relaxed) || progress.lock().framing.is_http2() {
                time::sleep(&self.settings.handle, IDLE_CLOSE_TIME).await?;
            }
            if progress.lock().requests == requests {
                return Ok(());
            }
            *timed_out = None;
        }
    }
}

/// Lets the other futures of this task take a step.
async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Closing a socket with input unread resets it. A client that was answered before it had sent all
/// of its request would then see a broken pipe instead of the answer.
async fn discard_input(stream: &impl Stream) -> io::Result<()> {
    while stream.recv().cancel_after(LINGER_PAUSE).await?.is_some() {}
    Ok(())
}
