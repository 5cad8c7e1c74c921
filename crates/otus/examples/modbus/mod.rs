//! The gateway: it listens, reloads at SIGHUP, and shuts down in order.

mod client;
mod config;
mod helper;
mod line;
mod rtu;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use otus::group::{self, Winner};
use otus::net::TcpListener;
use otus::server::Acceptor;
use otus::signal::{Signal, SignalSet};
use otus::{Executor, Handle, Priority, sync};

use config::Config;
use line::Routes;

/// How long a shutdown waits for the requests that are under way, and then for the helper.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Gateway {
    io: Handle,
    path: PathBuf,
    config: Config,
    listeners: Vec<(TcpListener, Priority)>,
    signals: SignalSet,
}

impl Gateway {
    pub(crate) async fn start(io: &Handle, path: &Path) -> io::Result<Self> {
        let config = Config::read(io, path).await?;
        let signals = SignalSet::termination(io)?;
        signals.add(Signal::HANGUP)?;
        let mut listeners = Vec::new();
        for &(address, priority) in &config.listeners {
            let listener = TcpListener::bind(io, address).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
            })?;
            eprintln!("listening with priority {priority:?} on {}", listener.local_addr()?);
            listeners.push((listener, priority));
        }
        Ok(Self { io: io.clone(), path: path.to_owned(), config, listeners, signals })
    }

    /// The address of the first listener.
    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.listeners[0].0.local_addr()
    }

    pub(crate) async fn run(self) -> io::Result<()> {
        let Self { io, path, config, listeners, signals } = self;
        let (routes, stop) = (Arc::new(Routes::default()), sync::Event::new());
        routes.update(&io, &config);
        let (journal, entries) = sync::channel(1024);
        let drained = sync::Event::new();
        let supervise = |script| helper::supervise(io.clone(), script, entries, drained.clone());
        let helper = config.helper.map(|script| io.spawn(supervise(script)));

        let serving = listeners.into_iter().map(|(listener, priority)| {
            let (routes, journal) = (routes.clone(), journal.clone());
            Acceptor::new(listener)
                .priority(priority)
                .max_connections(256)
                .idle_timeout(Duration::from_secs(300))
                .with_graceful_shutdown(stop.wait())
                .shutdown_timeout(GRACE)
                .on_error(|client, error| eprintln!("{:?}: {error}", client.map(|it| it.peer())))
                .serve(move |stream, connection| {
                    client::serve(stream, connection, priority, routes.clone(), journal.clone())
                })
        });
        let obeying = async {
            while signals.wait().await? == Signal::HANGUP {
                match Config::read(&io, &path).await {
                    Ok(config) => {
                        routes.update(&io, &config);
                        eprintln!("reloaded");
                    }
                    Err(error) => eprintln!("keeping the old settings: {error}"),
                }
            }
            eprintln!("shutting down");
            // A second Ctrl-C now ends the program at once.
            signals.clear();
            stop.set();
            std::future::pending::<io::Result<Infallible>>().await
        };
        let served = match group::race((group::all_ok(Vec::from_iter(serving)), obeying)).await {
            Winner::First(served) => served.into_results().into_iter().collect(),
            Winner::Second(failed) => failed.map(drop),
        };

        journal.close();
        drained.set();
        if let Some(helper) = helper {
            helper.await??;
        }
        served
    }
}
