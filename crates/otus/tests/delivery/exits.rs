//! Delivering at the end of `run` does not keep a program from ending.

use std::future::pending;
use std::io::{self, ErrorKind};

use otus::io::{Adapter, WriteStream};
use otus::net::TcpStream;
use otus::{Executor, Handle, ThreadPool};

use crate::streams::{OwnStream, connect};
use crate::support::{FOREVER, MS, on_every_backend, pattern, read_to_end, thread};

#[test]
fn a_program_with_nothing_unsent_ends_at_once_whatever_its_peers_do() {
    on_every_backend(|backend| {
        let builder = ThreadPool::builder().threads(1).backend(backend).linger(FOREVER);
        let run = builder.run(async |io| {
            let ((idle, silent), (used, deaf)) = (connect(&io).await?, connect(&io).await?);
            used.queue("hoot").await?;
            io.spawn(async move { idle.recv().await });
            io.spawn(async move {
                let _held = used;
                pending::<()>().await;
            });
            io::Result::Ok((silent, deaf))
        });
        let (silent, deaf) = run.unwrap();
        assert_eq!(read_to_end(silent).unwrap(), b"");
        assert_eq!(read_to_end(deaf).unwrap(), b"hoot");
    });
}

#[test]
fn a_peer_that_ends_its_output_and_then_leaves_holds_no_program() {
    on_every_backend(|backend| {
        let builder = ThreadPool::builder().threads(1).backend(backend).linger(FOREVER);
        let run = builder.run(async |io| {
            let (stream, peer) = connect(&io).await?;
            drop(peer);
            assert!(stream.recv().await?.is_none());
            // This draws a reset, which no read reports after the end.
            stream.write_all("hoot").await?;
            stream.reset();
            io::Result::Ok(())
        });
        run.unwrap();
    });
}

#[test]
fn stalled_readers_hold_a_program_for_one_linger_between_them() {
    on_every_backend(|backend| {
        let mut peers = Vec::new();
        // One after another, they would outlast the test's patience.
        let builder = ThreadPool::builder().threads(1).backend(backend).linger(1000 * MS);
        let bytes = bytes::Bytes::from(pattern(1 << 20));
        let run = builder.on_error(|_| {}).run(async |io| {
            for _ in 0..64 {
                let (stream, peer) = connect(&io).await?;
                // Windows takes one write of any size.
                stream.set_queue_limit(usize::MAX);
                for _ in 0..4 {
                    stream.queue(bytes.clone()).await?;
                }
                peers.push(peer);
            }
            io::Result::Ok(())
        });
        assert_eq!(run.unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

/// Ends a program while a task holds the layers that `stack` puts on a connection, with a full queue.
fn assert_layers_deliver<S: WriteStream>(stack: fn(&Handle, TcpStream) -> S) {
    on_every_backend(move |backend| {
        let run = ThreadPool::builder().threads(1).backend(backend).run(async |io| {
            let (stream, peer) = connect(&io).await?;
            let top = stack(&io, stream);
            top.queue(pattern(1 << 20)).await?;
            io.spawn(async move {
                let _held = top;
                pending::<()>().await;
            });
            io::Result::Ok(thread::spawn(move || read_to_end(peer)))
        });
        assert!(run.unwrap().join().unwrap().unwrap() == pattern(1 << 20));
    });
}

#[test]
fn layers_deliver_from_the_top_down() {
    assert_layers_deliver(|io, stream| {
        Adapter::new(io, Adapter::new(io, Adapter::new(io, stream)))
    });
}

#[test]
fn layers_deliver_though_a_users_streams_hide_their_order() {
    assert_layers_deliver(|io, stream| {
        let middle = Adapter::new(io, Adapter::new(io, OwnStream(stream)));
        Adapter::new(io, OwnStream(Adapter::new(io, OwnStream(middle))))
    });
}

#[cfg(unix)]
#[test]
fn a_second_signal_ends_a_program_that_is_still_delivering() {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::ExitStatusExt;
    use std::process::Stdio;

    use otus::signal::SignalSet;
    use rustix::process::{Pid, Signal, kill_process};

    use crate::support::{child_command, is_child, watched};

    /// The end of `run` drops its tasks just before it delivers.
    struct Announcement;

    impl Drop for Announcement {
        fn drop(&mut self) {
            println!("\ndelivering");
        }
    }

    if is_child() {
        let mut stalled = None;
        // The linger ends a child whose parent has failed.
        let run = ThreadPool::builder().linger(2 * crate::support::PATIENCE).run(async |io| {
            let signals = SignalSet::termination(&io)?;
            let (stream, peer) = connect(&io).await?;
            stalled = Some(peer);
            stream.queue(pattern(8 << 20)).await?;
            let (held, first) = ((stream, signals.clone(), Announcement), signals.wait());
            io.spawn(async move {
                let _held = held;
                pending::<()>().await;
            });
            println!("\nserving");
            first.await
        });
        panic!("the program outlived the second signal: {run:?}");
    }
    let mut child = child_command().stdout(Stdio::piped()).spawn().unwrap();
    watched("the default back end".to_owned(), move || {
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        for stage in ["serving", "delivering"] {
            assert!(lines.any(|line| line.unwrap() == stage), "it ended before {stage}");
            kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        }
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    });
}
