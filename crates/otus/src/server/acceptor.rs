//! The accept loop, and the task around each connection.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, mem};

use super::activity::{Activity, is_idleness};
use super::backoff::Backoff;
use super::closing::deliver_rest;
use super::connection::Cut;
use super::handler::{ServiceHandler, drive};
use super::shutdown::ShutdownSignal;
use super::unwind::{catching, catching_polls, first};
use super::{Connection, Control, Listener};
use crate::base::error::is_cancelled;
use crate::driver::{is_peers_doing, os};
use crate::executor::{Executor, Handle};
use crate::scheduler::Priority;
use crate::scope::FutureExt;
use crate::time;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
pub(crate) const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

type AdmitHook<P> = Box<dyn Fn(&P) -> bool + Send + Sync>;
type ErrorHook<P> = Arc<dyn Fn(Option<&Connection<P>>, &io::Error) + Send + Sync>;

/// What becomes of a connection whose function has succeeded.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Success {
    ClosesInStages,
    #[cfg(feature = "hyper")]
    IsLeftOpen,
}

/// Serves each connection of a [`Listener`] in a task of its own.
///
/// It outlasts accept errors, pausing from 10 ms up to 1 s between tries. A panic ends only the
/// connection that it happened in.
#[must_use = "an acceptor does nothing until it is served"]
pub struct Acceptor<L: Listener> {
    listener: L,
    control: Control<L::Peer>,
    max_connections: usize,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) priority: Priority,
    shutdown_signal: ShutdownSignal,
    shutdown_timeout: Duration,
    admit: AdmitHook<L::Peer>,
    on_error: ErrorHook<L::Peer>,
}

impl<L: Listener> Acceptor<L> {
    /// An acceptor that admits everyone, and has no idle timeout.
    pub fn new(listener: L) -> Self {
        let handle = listener.handle();
        Self {
            listener,
            control: Control::new(),
            max_connections: default_max_connections(&handle),
            idle_timeout: None,
            priority: Priority::Normal,
            shutdown_signal: ShutdownSignal::default(),
            shutdown_timeout: SHUTDOWN_TIMEOUT,
            admit: Box::new(|_| true),
            on_error: Arc::new(move |connection, error| {
                report_to_context(&handle, connection, error)
            }),
        }
    }

    /// Serves at most `count` connections at a time, or one if that is 0. Others wait their turn in
    /// the listener's backlog. The default is the process's limit on descriptors, less an eighth of
    /// it or 32, whichever is more.
    pub fn max_connections(mut self, count: usize) -> Self {
        self.max_connections = count.max(1);
        self
    }

    /// Disconnects a client once nothing has moved in either direction for `timeout`, unless its connection
    /// is [busy](Connection::busy). On Linux, a TCP client that is still taking the bytes of a long
    /// write is not idle either.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = Some(timeout);
        self
    }

    /// Runs each connection's task at `priority`, which is [`Normal`](Priority::Normal) by default.
    /// Accepting has the priority of whatever awaits the acceptor.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }

    /// Begins a [shutdown](Control::shutdown) when `signal` ends, whatever its output.
    ///
    /// ```no_run
    /// use otus::{net::TcpListener, server::Acceptor, signal::SignalSet};
    /// use std::time::Duration;
    ///
    /// # fn make(listener: TcpListener) -> std::io::Result<Acceptor<TcpListener>> {
    /// let ctrl_c = SignalSet::termination(&listener.handle())?.wait();
    /// Ok(Acceptor::new(listener)
    ///     .with_graceful_shutdown(ctrl_c)
    ///     .shutdown_timeout(Duration::from_secs(5)))
    /// # }
    /// ```
    pub fn with_graceful_shutdown(mut self, signal: impl Future + Send + 'static) -> Self {
        self.shutdown_signal = ShutdownSignal::new(signal);
        self
    }

    /// Disconnects the clients that are left `timeout` after the signal of
    /// [`with_graceful_shutdown`](Self::with_graceful_shutdown). Each is reported. The default is
    /// 30 seconds.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.shutdown_timeout = timeout;
        self
    }

    /// Closes at once the connection of each peer for which `hook` is false.
    pub fn admit(mut self, hook: impl Fn(&L::Peer) -> bool + Send + Sync + 'static) -> Self {
        self.admit = Box::new(hook);
        self
    }

    /// Shows `hook` each error that ends a connection and, with `None`, each failure to accept one.
    ///
    /// An idle timeout and a missed shutdown deadline are [`TimedOut`](io::ErrorKind::TimedOut), a
    /// panic holds a [`TaskError`](crate::TaskError), and [`is_cancelled`] recognises a
    /// [`disconnect`](Connection::disconnect).
    ///
    /// By default they go to the context's [hook](crate::Builder::on_error), except where the client has
    /// only left, been idle or been disconnected.
    pub fn on_error(
        mut self,
        hook: impl Fn(Option<&Connection<L::Peer>>, &io::Error) + Send + Sync + 'static,
    ) -> Self {
        self.on_error = Arc::new(hook);
        self
    }

    /// The means to list this acceptor's clients, and to shut it down.
    pub fn control(&self) -> Control<L::Peer> {
        self.control.clone()
    }

    /// Runs `serve` for each connection, until a [shutdown](Control::shutdown) is complete. To
    /// disconnect a client, the acceptor closes its stream and drops its future.
    ///
    /// When `serve` succeeds, the connection closes in stages, for every clone: it sends its queue,
    /// shuts down, and discards input while the client takes the rest. After an error or a panic it is
    /// closed at once, and reset if any output is unsent.
    ///
    /// If the listener is closed or a cancel scope fires, every client is disconnected and that
    /// error is the result. A drop disconnects them too, without waiting.
    pub async fn serve<F, Served>(self, serve: F) -> io::Result<()>
    where
        F: Fn(L::Stream, Connection<L::Peer>) -> Served + Send + Sync + 'static,
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        self.run(Success::ClosesInStages, move |stream, connection| {
            let served = serve(stream.clone(), connection.clone());
            first(served, async move { Err(connection.interrupted(&stream).await) })
        })
        .await
    }

    /// Like [`serve`](Self::serve), for a protocol that has something to say before it closes an
    /// idle connection. So `serve` must itself wait for [`Connection::idle`].
    #[cfg(feature = "hyper")]
    pub(crate) async fn serve_with_own_idle_close<F, Served>(self, serve: F) -> io::Result<()>
    where
        F: Fn(L::Stream, Connection<L::Peer>) -> Served + Send + Sync + 'static,
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        self.run(Success::IsLeftOpen, move |stream, connection| {
            let served = serve(stream, connection.clone());
            first(served, async move { Err(connection.disconnected().await) })
        })
        .await
    }

    /// Like [`serve`](Self::serve), with a handler from `factory` for each connection. To disconnect
    /// a client, the acceptor cancels its handler's operations.
    pub async fn serve_handlers<H: ServiceHandler>(
        self,
        factory: impl Fn(&Connection<L::Peer>) -> H + Send + Sync + 'static,
    ) -> io::Result<()> {
        let handle = self.listener.handle();
        self.run(Success::ClosesInStages, move |stream, connection| {
            let (handler, handle) = (factory(&connection), handle.clone());
            async move {
                let interrupted = connection.interrupted(&stream);
                drive(handle, stream.clone(), handler, connection.draining(), interrupted).await
            }
        })
        .await
    }

    /// `start` is called in each connection's task. Its future must end once the connection is
    /// interrupted.
    async fn run<Served>(
        mut self,
        success: Success,
        start: impl Fn(L::Stream, Connection<L::Peer>) -> Served + Send + Sync + 'static,
    ) -> io::Result<()>
    where
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        let signal = mem::take(&mut self.shutdown_signal);
        // Leaves nothing behind if `serve` is dropped.
        let this = scopeguard::guard(self, |this| {
            this.listener.close();
            this.control.cut_all(Cut::Asked);
        });
        let shutdown = async {
            first(signal.wait(), async { _ = this.control.shutdown_begun().await }).await;
            this.control.shutdown(this.shutdown_timeout);
            // A connection in the backlog may have a request, which a close would destroy.
            #[cfg(feature = "hyper")]
            if success == Success::IsLeftOpen {
                super::let_arrivals_in(&this.listener.handle()).await?;
            }
            Ok(this.control.shutdown_begun().await)
        };
        let grace = first(shutdown, this.accept_all(success, start)).await;
        this.listener.close();
        let mut outcome = Ok(());
        let cut = async {
            let waited = async { time::sleep(&this.listener.handle(), grace?).await };
            outcome = waited.await;
            this.control.cut_all(if outcome.is_ok() { Cut::Overdue } else { Cut::Asked });
            std::future::pending().await
        };
        _ = first(cut, this.control.fewer_than(1).shield()).await;
        outcome
    }

    /// Ends only with an error.
    async fn accept_all<T, Served>(
        &self,
        success: Success,
        start: impl Fn(L::Stream, Connection<L::Peer>) -> Served + Send + Sync + 'static,
    ) -> io::Result<T>
    where
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        let handle = self.listener.handle();
        let executor = handle.with_priority(self.priority);
        let shared = Arc::new((start, self.on_error.clone(), handle.clone()));
        let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
        let mut count = 0;
        loop {
            self.control.fewer_than(self.max_connections).await?;
            let (stream, peer) = match self.listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) if is_cancelled(&error) => return Err(error),
                Err(error) => {
                    self.report(&error);
                    time::sleep(&handle, backoff.next_pause()).await?;
                    continue;
                }
            };
            backoff.reset();
            let admitted = catching(|| (self.admit)(&peer)).inspect_err(|error| self.report(error));
            if !admitted.unwrap_or(false) {
                L::disconnect(&stream);
                continue;
            }
            count += 1;
            let member =
                self.control.register(count, peer, Activity::new(&handle, self.idle_timeout));
            let shared = shared.clone();
            executor.spawn(async move {
                let member = member;
                let ((start, on_error, handle), connection) = (&*shared, &member.connection);
                // The future is made in place, since a task keeps room for one that it has moved.
                let mut outcome =
                    catching_polls(pin!(async { start(stream.clone(), connection.clone()).await }))
                        .await;
                if outcome.is_ok() && success == Success::ClosesInStages {
                    let (is_hurried, interrupted) =
                        (|| connection.is_draining(), connection.interrupted(&stream));
                    // Boxed, so that an idle connection's task has no room for it.
                    outcome =
                        Box::pin(deliver_rest(handle, &stream, is_hurried, interrupted)).await;
                }
                if outcome.is_err() || success == Success::ClosesInStages {
                    L::disconnect(&stream);
                }
                if let Err(error) = outcome {
                    on_error(Some(connection), &error);
                }
            });
        }
    }

    fn report(&self, error: &io::Error) {
        // The panic hook has shown it, and there is nobody else to tell.
        _ = catching(|| (self.on_error)(None, error));
    }
}

/// Leaves descriptors for the files and the outgoing connections that serving clients needs.
fn default_max_connections(handle: &Handle) -> usize {
    let limit = os::most_descriptors().filter(|_| !handle.core.clock.is_simulated());
    limit
        .map_or(usize::MAX, |limit| limit.saturating_sub((limit / 8).max(32)).max(limit / 2).max(1))
}

fn report_to_context<P: fmt::Debug>(
    handle: &Handle,
    connection: Option<&Connection<P>>,
    error: &io::Error,
) {
    let has_left = is_peers_doing(error) || error.kind() == io::ErrorKind::UnexpectedEof;
    let message = match connection {
        None => format!("accepting a connection: {error}"),
        Some(_) if has_left || is_cancelled(error) || is_idleness(error) => return,
        Some(connection) => format!("serving {:?}: {error}", connection.peer()),
    };
    handle.core.poller.errors().show(&io::Error::new(error.kind(), message));
}

impl<L: Listener> fmt::Debug for Acceptor<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acceptor")
            .field("max_connections", &self.max_connections)
            .field("idle_timeout", &self.idle_timeout)
            .finish_non_exhaustive()
    }
}
