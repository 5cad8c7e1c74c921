//! The accept loop, and the task around each connection.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, mem};

use super::accepted::as_tcp;
use super::activity::Activity;
use super::backoff::Backoff;
use super::connection::Cut;
use super::handler::{ServiceHandler, drive};
use super::shutdown::ShutdownSignal;
use super::unwind::{catching, catching_polls, first};
use super::{Accepted, Connection, Control, Listener};
use crate::base::error::is_cancelled;
use crate::executor::Executor;
use crate::scheduler::Priority;
use crate::scope::FutureExt;
use crate::time;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type AdmitHook<P> = Box<dyn Fn(&P) -> bool + Send + Sync>;
type ErrorHook<P> = Arc<dyn Fn(Option<&Connection<P>>, &io::Error) + Send + Sync>;

/// Serves each connection of a [`Listener`] in a task of its own.
///
/// It outlasts accept errors, pausing from 10 ms up to 1 s between tries. A panic ends only the
/// connection that it happened in.
#[must_use = "an acceptor does nothing until it is served"]
pub struct Acceptor<L: Listener> {
    listener: L,
    control: Control<L::Peer>,
    max_connections: usize,
    idle_timeout: Option<Duration>,
    priority: Priority,
    shutdown_signal: ShutdownSignal,
    shutdown_timeout: Duration,
    admit: AdmitHook<L::Peer>,
    on_error: ErrorHook<L::Peer>,
}

impl<L: Listener> Acceptor<L> {
    /// An acceptor that admits everyone, with no limit and no timeout.
    pub fn new(listener: L) -> Self {
        Self {
            listener,
            control: Control::new(),
            max_connections: usize::MAX,
            idle_timeout: None,
            priority: Priority::Normal,
            shutdown_signal: ShutdownSignal::default(),
            shutdown_timeout: Duration::MAX,
            admit: Box::new(|_| true),
            on_error: Arc::new(|_, _| {}),
        }
    }

    /// Serves at most `count` connections at a time, or one if that is 0. Others wait their turn in
    /// the listener's backlog.
    pub fn max_connections(mut self, count: usize) -> Self {
        self.max_connections = count.max(1);
        self
    }

    /// Disconnects a client once no receive or write has ended for `timeout`, unless its connection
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
    /// [`with_graceful_shutdown`](Self::with_graceful_shutdown). By default there is no limit.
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
    /// If the listener is closed or a cancel scope fires, every client is disconnected and that
    /// error is the result. A drop disconnects them too, without waiting.
    pub async fn serve<F, Served>(self, serve: F) -> io::Result<()>
    where
        F: Fn(Accepted<L::Stream>, Connection<L::Peer>) -> Served + Send + Sync + 'static,
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        let serve = Arc::new(serve);
        self.run(move |stream, connection| {
            let serve = serve.clone();
            async move {
                let socket = as_tcp(&stream).cloned();
                let interrupted = async { Err(connection.interrupted(socket.as_ref()).await) };
                first(serve(stream, connection.clone()), interrupted).await
            }
        })
        .await
    }

    /// Like [`serve`](Self::serve), for a protocol that has something to say before it closes an
    /// idle connection. So `serve` must itself wait for [`Connection::idle`].
    #[cfg(feature = "hyper")]
    pub(crate) async fn serve_with_own_idle_close<F, Served>(self, serve: F) -> io::Result<()>
    where
        F: Fn(Accepted<L::Stream>, Connection<L::Peer>) -> Served + Send + Sync + 'static,
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        let serve = Arc::new(serve);
        self.run(move |stream, connection| {
            let serve = serve.clone();
            async move {
                let disconnected = async { Err(connection.disconnected().await) };
                first(serve(stream, connection.clone()), disconnected).await
            }
        })
        .await
    }

    /// Like [`serve`](Self::serve), with a handler from `factory` for each connection. To disconnect
    /// a client, the acceptor cancels its handler's operations.
    pub async fn serve_handlers<H: ServiceHandler>(
        self,
        factory: impl Fn(&Connection<L::Peer>) -> H + Send + Sync + 'static,
    ) -> io::Result<()> {
        let (factory, handle) = (Arc::new(factory), self.listener.handle());
        self.run(move |stream, connection| {
            let (factory, handle) = (factory.clone(), handle.clone());
            async move {
                let (handler, socket) = (factory(&connection), as_tcp(&stream).cloned());
                let interrupted = connection.interrupted(socket.as_ref());
                let inner = Box::new(stream.get_ref().clone());
                drive(handle, stream, inner, handler, connection.draining(), interrupted).await
            }
        })
        .await
    }

    /// The futures of `start` must end once their connections are interrupted.
    async fn run<Served>(
        mut self,
        start: impl Fn(Accepted<L::Stream>, Connection<L::Peer>) -> Served,
    ) -> io::Result<()>
    where
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        let signal = mem::take(&mut self.shutdown_signal);
        let Running(this) = &Running(self);
        let shutdown = async {
            first(signal.wait(), async { _ = this.control.shutdown_begun().await }).await;
            this.control.shutdown(this.shutdown_timeout);
            Ok(this.control.shutdown_begun().await)
        };
        let grace = first(shutdown, this.accept_all(start)).await;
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
        start: impl Fn(Accepted<L::Stream>, Connection<L::Peer>) -> Served,
    ) -> io::Result<T>
    where
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        let handle = self.listener.handle();
        let executor = handle.with_priority(self.priority);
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
            let accepted = Accepted::new(stream.clone(), member.connection.activity().clone());
            let served = start(accepted, member.connection.clone());
            let on_error = self.on_error.clone();
            executor.spawn(async move {
                let member = member;
                let (mut served, activity) = (pin!(served), member.connection.activity());
                let tracked = poll_fn(|cx| activity.around_poll(|| served.as_mut().poll(cx)));
                let outcome = catching_polls(pin!(tracked)).await;
                if let Err(error) = outcome {
                    L::disconnect(&stream);
                    on_error(Some(&member.connection), &error);
                }
            });
        }
    }

    fn report(&self, error: &io::Error) {
        // The panic hook has shown it, and there is nobody else to tell.
        _ = catching(|| (self.on_error)(None, error));
    }
}

/// Leaves nothing behind if `serve` is dropped.
struct Running<L: Listener>(Acceptor<L>);

impl<L: Listener> Drop for Running<L> {
    fn drop(&mut self) {
        self.0.listener.close();
        self.0.control.cut_all(Cut::Asked);
    }
}

impl<L: Listener> fmt::Debug for Acceptor<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acceptor")
            .field("max_connections", &self.max_connections)
            .field("idle_timeout", &self.idle_timeout)
            .finish_non_exhaustive()
    }
}
