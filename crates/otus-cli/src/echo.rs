//! `otus echo`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use otus::net::{TcpListener, TcpStream};
use otus::signal::SignalSet;
use otus::{Builder, Executor, Handle, IoContext, LocalContext, is_cancelled};

use crate::arguments::Echo;

/// A lasting accept error is reported this often.
const COMPLAINT_PERIOD: Duration = Duration::from_secs(5);

pub(crate) fn run(arguments: &Echo) -> Result<()> {
    if arguments.local { run_local(arguments) } else { run_shared(arguments) }
}

fn configure<C>(builder: Builder<C>, arguments: &Echo) -> Builder<C> {
    arguments.backend.apply(builder).busy_poll(Duration::from_micros(arguments.busy_poll))
}

fn run_shared(arguments: &Echo) -> Result<()> {
    let ctx = configure(IoContext::builder(), arguments).build()?;
    let listener = listen(&ctx, arguments.listen)?;
    let _work = ctx.work_guard();
    thread::scope(|threads| {
        let _stop = StopOnDrop(vec![ctx.handle()]);
        for _ in 1..arguments.threads {
            thread::Builder::new().spawn_scoped(threads, || complain_if_failed(ctx.run()))?;
        }
        close_on_interrupt(&listener)?;
        announce(&listener, arguments)?;
        Ok(ctx.block_on(serve(listener, &[ctx.handle()]))?)
    })
}

/// The first thread accepts, and deals the connections out to all of them in turn.
fn run_local(arguments: &Echo) -> Result<()> {
    let ctx = configure(LocalContext::builder(), arguments).build()?;
    let listener = listen(&ctx, arguments.listen)?;
    thread::scope(|threads| {
        let mut contexts = StopOnDrop(vec![ctx.handle()]);
        for _ in 1..arguments.threads {
            let (report, started) = std::sync::mpsc::channel();
            thread::Builder::new().spawn_scoped(threads, move || {
                match configure(LocalContext::builder(), arguments).build() {
                    Ok(ctx) => {
                        let _work = ctx.work_guard();
                        _ = report.send(Ok(ctx.handle()));
                        complain_if_failed(ctx.run());
                    }
                    Err(error) => _ = report.send(Err(error)),
                }
            })?;
            contexts.0.push(started.recv()??);
        }
        close_on_interrupt(&listener)?;
        announce(&listener, arguments)?;
        Ok(ctx.block_on(serve(listener, &contexts.0))?)
    })
}

/// Lets the other threads end, however the first one does.
struct StopOnDrop(Vec<Handle>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(Handle::stop);
    }
}

pub(crate) fn listen(handle: &Handle, address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(handle, address).with_context(|| format!("cannot listen on {address}"))
}

/// Closing the listener ends `serve`, and so the program.
fn close_on_interrupt(listener: &TcpListener) -> io::Result<()> {
    let (handle, listener) = (listener.handle(), listener.clone());
    handle.submit(SignalSet::termination(&handle)?.wait(), move |_| listener.close());
    Ok(())
}

fn announce(listener: &TcpListener, arguments: &Echo) -> io::Result<()> {
    let (address, handle, threads) = (listener.local_addr()?, listener.handle(), arguments.threads);
    let contexts = if arguments.local { "a LocalContext each" } else { "one IoContext" };
    let plural = if threads == 1 { "" } else { "s" };
    writeln!(
        io::stdout(),
        "listening on {address} with {} ({threads} thread{plural}, {contexts})",
        handle.backend()
    )?;
    handle.fallback_reason().inspect(|reason| complain(format_args!("{reason}")));
    Ok(())
}

/// Serves clients on each of `contexts` in turn, until the listener is closed.
pub(crate) async fn serve(listener: TcpListener, contexts: &[Handle]) {
    let mut complained: Option<Instant> = None;
    for context in contexts.iter().cycle() {
        match listener.accept_on(context).await {
            Ok((stream, _peer)) => drop(context.spawn(echo(stream))),
            Err(error) if is_cancelled(&error) => return,
            Err(_) if complained.is_some_and(|then| then.elapsed() < COMPLAINT_PERIOD) => {}
            Err(error) => {
                complain(format_args!("cannot accept, and will keep trying: {error}"));
                complained = Some(Instant::now());
            }
        }
    }
}

async fn echo(stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    while let Some(chunk) = stream.recv().await? {
        stream.write_all(chunk).await?;
    }
    Ok(())
}

fn complain_if_failed(run: io::Result<usize>) {
    if let Err(error) = run {
        complain(format_args!("a thread has stopped serving: {error}"));
    }
}

fn complain(message: std::fmt::Arguments<'_>) {
    // A closed log must not end the server.
    _ = writeln!(io::stderr(), "otus: {message}");
}
