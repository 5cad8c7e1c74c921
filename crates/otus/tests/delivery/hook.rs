//! An error goes to one taker: a call, or else the context's hook.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use otus::io::{Adapter, WriteStream};
use otus::pipe::{self, PipeWriter};
use otus::{Backend, Builder, Handle, ThreadPool, time};

use crate::streams::{OwnStream, connect};
use crate::support::{
    MS, assert_passed, child_command, is_child, is_wine, needs_real, on_every_backend, pattern,
    read_to_end, skip, started,
};

/// The kinds of the errors that the hook got, and of the one that `run` gave.
type Outcome = (Vec<ErrorKind>, Option<ErrorKind>);

fn outcome(backend: Backend, main: impl AsyncFnOnce(Handle) -> io::Result<()>) -> Outcome {
    outcome_on(ThreadPool::builder().threads(1).backend(backend).linger(50 * MS), main)
}

fn outcome_on(
    builder: Builder<ThreadPool>,
    main: impl AsyncFnOnce(Handle) -> io::Result<()>,
) -> Outcome {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let run = builder.on_error(move |error| log.lock().unwrap().push(error.kind())).run(main);
    (heard.lock().unwrap().clone(), run.err().map(|error| error.kind()))
}

/// A pipe whose reader has left, with bytes in its queue.
async fn broken_pipe(io: &Handle) -> io::Result<PipeWriter> {
    let (reader, writer) = pipe::pair(io)?;
    writer.queue(pattern(1 << 20)).await?;
    drop(reader);
    Ok(writer)
}

#[test]
fn a_loss_that_nobody_takes_goes_to_the_hook_once_and_fails_run() {
    on_every_backend(|backend| {
        needs_real("a pipe");
        let told = outcome(backend, async |io| broken_pipe(&io).await.map(drop));
        assert_eq!(told, (vec![ErrorKind::BrokenPipe], Some(ErrorKind::BrokenPipe)));
    });
}

#[test]
fn a_loss_that_a_call_takes_goes_nowhere_else() {
    on_every_backend(|backend| {
        needs_real("a pipe");
        let told = outcome(backend, async |io| {
            let flushed = broken_pipe(&io).await?.flush().await;
            assert_eq!(flushed.unwrap_err().kind(), ErrorKind::BrokenPipe);
            let closed = broken_pipe(&io).await?.closed();
            assert_eq!(closed.await.unwrap_err().kind(), ErrorKind::BrokenPipe);
            Ok(())
        });
        assert_eq!(told, (vec![], None));
    });
}

#[test]
fn a_wait_for_the_close_that_is_dropped_leaves_the_loss_to_the_hook() {
    on_every_backend(|backend| {
        needs_real("a pipe");
        let told = outcome(backend, async |io| {
            let _unpolled = broken_pipe(&io).await?.closed();
            time::sleep(&io, 10 * MS).await
        });
        assert_eq!(told, (vec![ErrorKind::BrokenPipe], Some(ErrorKind::BrokenPipe)));
    });
}

#[test]
fn the_error_of_main_comes_before_a_loss() {
    on_every_backend(|backend| {
        needs_real("a pipe");
        let told = outcome(backend, async |io| {
            broken_pipe(&io).await?;
            Err(ErrorKind::InvalidData.into())
        });
        assert_eq!(told, (vec![ErrorKind::BrokenPipe], Some(ErrorKind::InvalidData)));
    });
}

#[test]
fn a_server_outlives_a_stalled_client_of_which_the_hook_hears() {
    on_every_backend(|backend| {
        let mut stalled = None;
        let told = outcome(backend, async |io| {
            let (stream, peer) = connect(&io).await?;
            stalled = Some(peer);
            stream.queue(pattern(8 << 20)).await?;
            let closed = stream.closed();
            drop(stream);
            closed.await
        });
        assert_eq!(told, (vec![ErrorKind::TimedOut], None));
    });
}

#[test]
fn a_stream_of_the_users_that_is_ended_under_its_adapter_reports_the_loss() {
    on_every_backend(|backend| {
        for (closes_adapter, len) in [(true, 10), (true, 1 << 20), (false, 1 << 20)] {
            let patient = ThreadPool::builder().threads(1).backend(backend);
            let (heard, _) = outcome_on(patient, async |io| {
                let (stream, peer) = connect(&io).await?;
                let adapter = Adapter::new(&io, OwnStream(stream.clone()));
                // Nobody reads yet, so this holds up whatever the adapter writes.
                stream.queue(pattern(1 << 20)).await?;
                adapter.queue(pattern(len)).await?;
                let mut shutdown = None;
                if closes_adapter {
                    adapter.close();
                } else {
                    shutdown = Some(started(stream.shutdown()));
                }
                let reading = io.spawn_blocking(move || read_to_end(peer));
                if let Some(shutdown) = shutdown {
                    shutdown.await?;
                }
                drop((stream, adapter));
                _ = reading.await?;
                Ok(())
            });
            assert!(!heard.is_empty(), "nobody was told of {len} bytes (closed: {closes_adapter})");
        }
    });
}

#[test]
fn the_reset_of_an_adapter_reaches_the_stream_of_the_users() {
    if is_wine() {
        return skip("Wine 8 shows a reset that comes before any read waits as a clean end");
    }
    on_every_backend(|backend| {
        outcome(backend, async |io| {
            let (stream, peer) = connect(&io).await?;
            let adapter = Adapter::new(&io, OwnStream(stream));
            adapter.reset();
            let end = io.spawn_blocking(move || read_to_end(peer)).await?;
            assert_eq!(end.unwrap_err().kind(), ErrorKind::ConnectionReset);
            Ok(())
        });
    });
}

#[test]
fn a_hook_that_panics_loses_neither_the_error_nor_the_context() {
    on_every_backend(|backend| {
        needs_real("a pipe");
        let builder = ThreadPool::builder().threads(1).backend(backend);
        let builder = builder.on_error(|_| std::panic::resume_unwind(Box::new("planned")));
        let run = builder.run(async |io| {
            broken_pipe(&io).await?;
            time::sleep(&io, 10 * MS).await
        });
        assert_eq!(run.unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn without_a_hook_errors_go_to_standard_error_at_a_limited_rate() {
    if is_child() {
        let run = otus::run(async |io| {
            for _ in 0..30 {
                broken_pipe(&io).await?;
            }
            io::Result::Ok(())
        });
        return assert_eq!(run.unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
    let output = child_command().output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_passed(output);
    assert_eq!(errors.lines().filter(|line| line.starts_with("otus: ")).count(), 10, "{errors}");
    assert!(errors.contains("further errors are left out"), "{errors}");
}
