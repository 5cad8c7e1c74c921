//! The service: it counts requests in a file. Nothing here knows whether it is simulated.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Router, extract::State, routing::post};
use otus::fs::File;
use otus::net::TcpListener;
use otus::signal::SignalSet;
use otus::sync::{self, OneshotSender, Receiver, Sender};
use otus::{Executor, compat, fs};
use tokio::sync::Mutex;
use tower_http::timeout::TimeoutLayer;

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// A mistake that can be switched on, for the simulation to find.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Bug {
    /// A request is answered before its count is durable.
    LostWrite,
    /// The writer's channel stays open after the server has stopped.
    HangAtShutdown,
    /// The writer holds the count's lock while it waits for the reporter, which needs that lock.
    Deadlock,
}

/// Where a request wants its count.
type Reply = OneshotSender<u64>;

/// Serves until SIGTERM or Ctrl-C, and then finishes the requests in hand.
pub(crate) async fn serve(
    listener: TcpListener,
    folder: PathBuf,
    bug: Option<Bug>,
) -> io::Result<()> {
    let io = listener.handle();
    let signals = SignalSet::termination(&io)?;
    // The file has one byte for each request, so a crash cannot leave half of one.
    let file = File::options().append(true).create(true).open(&io, folder.join("count")).await?;
    fs::sync_dir(&io, folder).await?;
    let count = Arc::new(Mutex::new(file.stat().await?.len()));

    let (requests, for_writer) = sync::channel(64);
    let (changes, for_reporter) = sync::channel(1);
    let reporter = io.spawn(report(for_reporter, count.clone()));
    let writer = io.spawn(write(file, count, for_writer, changes, bug));
    let _spare = (bug == Some(Bug::HangAtShutdown)).then(|| requests.clone());

    let timeout = TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, REQUEST_TIMEOUT);
    let app = Router::new().route("/add", post(add)).layer(timeout).with_state(requests);
    compat::hyper::serve(listener, app).with_graceful_shutdown(signals.wait()).await?;
    writer.await??;
    reporter.await?
}

async fn add(State(requests): State<Sender<Reply>>) -> Result<String, StatusCode> {
    let (reply, count) = sync::oneshot();
    requests.send(reply).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    count.await.map(|count| count.to_string()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn write(
    file: File,
    count: Arc<Mutex<u64>>,
    requests: Receiver<Reply>,
    changes: Sender<()>,
    bug: Option<Bug>,
) -> io::Result<()> {
    while let Some(reply) = requests.recv().await? {
        file.write_all("+").await?;
        if bug != Some(Bug::LostWrite) {
            file.sync_data().await?;
        }
        let mut count = count.lock().await;
        *count += 1;
        // The request may have timed out.
        _ = reply.send(*count);
        if bug != Some(Bug::Deadlock) {
            drop(count);
        }
        changes.send(()).await?;
    }
    Ok(())
}

/// Looks at the count after each change, and prints every thousandth.
async fn report(changes: Receiver<()>, count: Arc<Mutex<u64>>) -> io::Result<()> {
    while changes.recv().await?.is_some() {
        tokio::time::sleep(Duration::from_millis(20)).await;
        let count = *count.lock().await;
        if count.is_multiple_of(1000) {
            println!("{count} requests so far");
        }
    }
    Ok(())
}
