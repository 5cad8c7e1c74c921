//! `otus load`.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use hdrhistogram::Histogram;
use indicatif::{ProgressBar, ProgressStyle};
use otus::net::TcpStream;
use otus::time::Interval;
use otus::{CancelToken, FutureExt, Handle, LocalContext, LocalHandle, is_cancelled};

use crate::arguments::Load;
use crate::report::Report;

/// How long a server may take to accept a connection, or to answer the last messages.
const PATIENCE: Duration = Duration::from_secs(10);
/// Messages are windows on one run of noise, so that a stale or misdirected reply shows.
const WINDOWS: usize = 4093;
/// A larger message is read back while it is being sent, or both ends could fill up and wait.
const FITS_THE_SOCKET: usize = 4096;

pub(crate) fn run(arguments: &Load) -> Result<()> {
    // If this fails, a shortage shows up in the connect that meets it.
    _ = rlimit::increase_nofile_limit(u64::from(arguments.connections) + 64);
    let report = measure(arguments)?;
    let text = if arguments.json { report.to_json().to_string() } else { report.to_string() };
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub(crate) fn measure(arguments: &Load) -> Result<Report> {
    let ctx = arguments.backend.apply(LocalContext::builder()).build()?;
    ctx.block_on(drive(&ctx, arguments))?
}

struct Run {
    noise: Bytes,
    size: usize,
    ends: Instant,
    /// Round trips, in nanoseconds.
    latencies: RefCell<Histogram<u64>>,
    /// The first failure ends the run.
    failure: RefCell<Option<anyhow::Error>>,
    failed: CancelToken,
}

async fn drive(handle: &LocalHandle, arguments: &Load) -> Result<Report> {
    let streams = connect(handle, arguments.server, arguments.connections).await?;
    let size = arguments.size as usize;
    let mut noise = vec![0; size + WINDOWS];
    fastrand::fill(&mut noise);
    let started = Instant::now();
    let run = Rc::new(Run {
        noise: noise.into(),
        size,
        ends: started + arguments.seconds,
        latencies: RefCell::new(Histogram::new(3)?),
        failure: RefCell::new(None),
        failed: CancelToken::new(),
    });
    let progress =
        handle.spawn_local(show_progress(Handle::clone(handle), run.clone(), arguments.seconds));
    let start_client =
        |(number, stream)| handle.spawn_local(client(handle.clone(), run.clone(), number, stream));
    for client in streams.into_iter().enumerate().map(start_client).collect::<Vec<_>>() {
        client.await?;
    }
    let elapsed = started.elapsed();
    progress.cancel();
    _ = progress.await;
    if let Some(failure) = run.failure.take() {
        return Err(failure);
    }
    let latencies = run.latencies.borrow().clone();
    Ok(Report {
        backend: handle.backend(),
        connections: arguments.connections,
        size,
        elapsed,
        latencies,
    })
}

async fn connect(handle: &Handle, server: SocketAddr, count: u32) -> Result<Vec<TcpStream>> {
    let mut streams = Vec::new();
    for number in 1..=count {
        let stream = TcpStream::connect(handle, server).cancel_after(PATIENCE).await;
        let stream = stream.with_context(|| {
            format!("cannot connect to {server} (connection {number} of {count})")
        })?;
        stream.set_nodelay(true)?;
        streams.push(stream);
    }
    Ok(streams)
}

async fn client(handle: LocalHandle, run: Rc<Run>, number: usize, stream: TcpStream) {
    let limit = run.ends.saturating_duration_since(Instant::now()) + PATIENCE;
    let Err(error) =
        exchange(&handle, &run, number, &stream).with_cancel(&run.failed).cancel_after(limit).await
    else {
        return;
    };
    let error = match error.downcast_ref::<io::Error>() {
        Some(cause) if is_cancelled(cause) => return,
        Some(cause) if cause.kind() == ErrorKind::TimedOut => {
            error.context("the server stopped answering")
        }
        _ => error,
    };
    run.failure.borrow_mut().get_or_insert(error.context(format!("connection {}", number + 1)));
    run.failed.cancel();
}

async fn exchange(
    handle: &LocalHandle,
    run: &Run,
    number: usize,
    stream: &TcpStream,
) -> Result<()> {
    let mut sent_at = Instant::now();
    for window in (number * 17..).map(|serial| serial % WINDOWS) {
        let message = run.noise.slice(window..window + run.size);
        if run.size <= FITS_THE_SOCKET {
            stream.write_all(message.clone()).await.map_err(io::Error::from)?;
            expect(stream, &message).await?;
        } else {
            let write = handle.spawn_local(stream.write_all(message.clone()));
            expect(stream, &message).await?;
            write.await?.map_err(io::Error::from)?;
        }
        let now = Instant::now();
        run.latencies.borrow_mut().record((now - sent_at).as_nanos() as u64)?;
        sent_at = now;
        if now >= run.ends {
            break;
        }
    }
    Ok(())
}

async fn expect(stream: &TcpStream, message: &[u8]) -> Result<()> {
    let mut rest = message;
    while !rest.is_empty() {
        let Some(chunk) = stream.recv().await? else { bail!("the server closed the connection") };
        ensure!(
            rest.starts_with(&chunk),
            "wrong bytes came back: the reply does not match the message"
        );
        rest = &rest[chunk.len()..];
    }
    Ok(())
}

/// Draws nothing unless standard error is a terminal. The bar is cleared when it is dropped.
async fn show_progress(handle: Handle, run: Rc<Run>, length: Duration) -> Result<()> {
    let bar = ProgressBar::new(length.as_millis() as u64)
        .with_style(ProgressStyle::with_template("{bar:40} {msg}")?);
    let ticks = Interval::every(&handle, Duration::from_millis(100));
    loop {
        ticks.tick().await?;
        bar.set_position(bar.elapsed().as_millis() as u64);
        bar.set_message(format!("{} messages", run.latencies.borrow().len()));
    }
}
