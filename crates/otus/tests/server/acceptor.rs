//! The accept loop and its set of clients.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use otus::net::{TcpListener, TcpStream};
use otus::server::{Acceptor, Listener};
use otus::{CancelToken, Executor, FutureExt, Handle, is_cancelled, time};

use crate::rig::{echo, echoes, is_ended, listen, settle};
use crate::support::{
    FOREVER, MANUAL_CLOCK, MS, loopback, on_every_context, on_every_context_with,
};

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn live_clients_are_listed_and_can_be_disconnected() {
    on_every_context(|ctx| {
        let (acceptor, rig) = listen(&ctx);
        ctx.spawn(acceptor.serve(|stream, _| echo(stream)));
        ctx.block_on(async {
            let clients = [rig.served_client().await, rig.served_client().await];
            let live = rig.control.connections();
            let listed: Vec<_> = live.iter().map(|it| (it.id(), *it.peer())).collect();
            let address = |index: usize| clients[index].local_addr().unwrap();
            assert_eq!(listed, [(1, address(0)), (2, address(1))]);
            live[0].disconnect();
            assert!(is_ended(&clients[0]).await && echoes(&clients[1]).await);
            assert_eq!(rig.control.connection_count(), 1);
        });
    });
}

#[test]
fn refused_peer_is_closed_and_a_panic_in_the_hook_refuses() {
    on_every_context(|ctx| {
        let (acceptor, rig) = listen(&ctx);
        let asked = AtomicUsize::new(0);
        let acceptor = acceptor.admit(move |peer| match asked.fetch_add(1, SeqCst) {
            0 => false,
            1 => panic!("undecided"),
            _ => peer.ip().is_loopback(),
        });
        ctx.spawn(acceptor.serve(|stream, _| echo(stream)));
        ctx.block_on(async {
            assert!(is_ended(&rig.connect().await).await && is_ended(&rig.connect().await).await);
            let _admitted = rig.served_client().await;
            assert!(rig.errors.try_recv().unwrap().2.contains("undecided"));
            assert_eq!(rig.control.connection_count(), 1);
        });
    });
}

#[test]
fn client_past_the_limit_waits_for_a_place() {
    on_every_context(|ctx| {
        let (acceptor, rig) = listen(&ctx);
        ctx.spawn(acceptor.max_connections(2).serve(|stream, _| echo(stream)));
        ctx.block_on(async {
            let (first, _second) = (rig.served_client().await, rig.served_client().await);
            let third = rig.connect().await;
            let answered = ctx.spawn(async move { echoes(&third).await });
            settle(&ctx).await;
            assert!(!answered.is_finished());
            drop(first);
            assert!(answered.await.unwrap());
        });
    });
}

#[test]
fn panic_ends_only_its_own_connection() {
    on_every_context(|ctx| {
        let (acceptor, rig) = listen(&ctx);
        ctx.spawn(acceptor.serve(|stream, connection| {
            assert!(connection.id() != 3, "in the factory");
            echo(stream)
        }));
        ctx.block_on(async {
            let (bystander, victim) = (rig.served_client().await, rig.served_client().await);
            victim.write_all(b"!").await.unwrap();
            assert!(is_ended(&victim).await && is_ended(&rig.connect().await).await);
            for (id, text) in [(2, "asked to"), (3, "in the factory")] {
                let error = rig.errors.recv().await.unwrap();
                assert!(error.0 == Some(id) && error.2.contains(text), "{error:?}");
            }
            assert!(echoes(&bystander).await && echoes(&rig.connect().await).await);
        });
    });
}

#[test]
fn idle_timeout_counts_from_the_last_traffic_and_spares_the_busy() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (acceptor, rig) = listen(&ctx);
        ctx.spawn(acceptor.idle_timeout(MINUTE).serve(|stream, _| echo(stream)));
        let pass = async |duration| {
            settle(&ctx).await;
            time::advance(&ctx, duration).unwrap();
            settle(&ctx).await;
            rig.control.connection_count()
        };
        ctx.block_on(async {
            let client = rig.served_client().await;
            for _ in 0..3 {
                assert_eq!(pass(MINUTE - MS).await, 1);
                assert!(echoes(&client).await);
            }
            let busy = rig.control.connections()[0].busy();
            assert_eq!(pass(MINUTE * 5).await, 1);
            drop(busy);
            assert_eq!(pass(MINUTE - MS).await, 1);
            assert_eq!(pass(MS).await, 0);
            assert!(is_ended(&client).await);
            assert_eq!(rig.errors.recv().await.unwrap().1, ErrorKind::TimedOut);
        });
    });
}

#[test]
fn idle_timeout_counts_from_the_last_read_of_lines_that_came_together() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let ((acceptor, rig), io) = (listen(&ctx), ctx.handle());
        let (taken, lines) = otus::sync::channel(1);
        ctx.spawn(acceptor.idle_timeout(MINUTE).serve(move |stream, _| {
            let (io, taken) = (io.clone(), taken.clone());
            async move {
                for pause in [MINUTE - MS, MINUTE - MS, Duration::ZERO] {
                    stream.read_until(Vec::new(), b'\n', 100).await?;
                    let pause = time::sleep(&io, pause);
                    taken.send(()).await?;
                    pause.await?;
                }
                stream.read_until(Vec::new(), b'\n', 100).await?;
                unreachable!("the last line has no end")
            }
        }));
        ctx.block_on(async {
            let client = rig.connect().await;
            client.write_all("one\ntwo\nthree\nunfinished").await.unwrap();
            for _ in 0..3 {
                assert_eq!(lines.recv().await.unwrap(), Some(()));
                settle(&ctx).await;
                time::advance(&ctx, MINUTE - MS).unwrap();
            }
            settle(&ctx).await;
            assert_eq!(rig.control.connection_count(), 1);
            time::advance(&ctx, MS).unwrap();
            settle(&ctx).await;
            assert_eq!(rig.control.connection_count(), 0);
        });
    });
}

#[test]
fn shutdown_lets_clients_finish_until_its_deadline() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (acceptor, rig) = listen(&ctx);
        let served = ctx.spawn(acceptor.serve(|stream, connection| async move {
            if connection.id() == 2 {
                return echo(stream).await;
            }
            connection.draining().await;
            Ok(stream.write_all(b"bye".to_vec()).await.map(drop)?)
        }));
        ctx.block_on(async {
            let (polite, stubborn) = (rig.connect().await, rig.served_client().await);
            rig.control.shutdown(MINUTE);
            assert_eq!(&*polite.recv().await.unwrap().unwrap(), b"bye");
            assert!(is_ended(&polite).await && echoes(&stubborn).await);
            settle(&ctx).await;
            assert!(TcpStream::connect(&ctx, rig.address).await.is_err() && !served.is_finished());
            time::advance(&ctx, MINUTE).unwrap();
            served.await.unwrap().unwrap();
            assert!(is_ended(&stubborn).await);
            let error = rig.errors.try_recv().unwrap();
            assert_eq!((error.0, error.1), (Some(2), ErrorKind::TimedOut));
        });
    });
}

#[test]
fn shutdown_without_clients_leaves_no_work_even_if_it_came_first() {
    on_every_context(|ctx| {
        let (acceptor, rig) = listen(&ctx);
        rig.control.shutdown(FOREVER);
        let served = ctx.spawn(acceptor.serve(|stream, _| echo(stream)));
        ctx.run();
        assert!(served.is_finished());
    });
}

#[test]
fn cancel_or_drop_of_a_full_acceptor_disconnects_its_clients() {
    on_every_context(|ctx| {
        for is_dropped in [false, true] {
            let ((acceptor, rig), token) = (listen(&ctx), CancelToken::new());
            let serving = acceptor.max_connections(1).serve(|stream, _| echo(stream));
            let served = ctx.spawn(serving.with_cancel(&token));
            ctx.block_on(async {
                let client = rig.served_client().await;
                if is_dropped {
                    served.cancel()
                } else {
                    token.cancel()
                }
                let error = served.await.map_err(io::Error::from).flatten().unwrap_err();
                assert!(is_cancelled(&error) && is_ended(&client).await);
            });
        }
    });
}

/// Fails as many times as the count says.
struct Flaky(TcpListener, Arc<AtomicUsize>);

impl Listener for Flaky {
    type Stream = TcpStream;
    type Peer = SocketAddr;

    fn handle(&self) -> Handle {
        self.0.handle()
    }

    async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        match self.1.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            Ok(_) => Err(ErrorKind::OutOfMemory.into()),
            Err(_) => self.0.accept().await,
        }
    }

    fn close(&self) {
        self.0.close();
    }

    fn disconnect(stream: &TcpStream) {
        stream.close();
    }
}

#[test]
fn accept_errors_are_reported_and_outlasted_with_growing_pauses() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let (report, errors) = async_channel::unbounded();
        let acceptor = Acceptor::new(Flaky(listener.clone(), Arc::new(9.into())))
            .on_error(move |connection, _| report.try_send(connection.is_none()).unwrap());
        let served = ctx.spawn(acceptor.serve(|stream, _| echo(stream)));
        ctx.block_on(async {
            for pause in [10, 20, 40, 80, 160, 320, 640, 1000, 1000] {
                assert!(errors.recv().await.unwrap());
                time::advance(&ctx, MS * (pause - 1)).unwrap();
                settle(&ctx).await;
                assert!(errors.is_empty());
                time::advance(&ctx, MS).unwrap();
            }
            let client = TcpStream::connect(&ctx, listener.local_addr().unwrap()).await.unwrap();
            assert!(echoes(&client).await);
            listener.close();
            assert!(is_cancelled(&served.await.unwrap().unwrap_err()));
        });
    });
}

#[test]
fn a_shutdown_can_wake_an_acceptor_whose_executor_runs_it_inside_the_wake() {
    #[derive(Clone)]
    struct Inline;

    impl Executor for Inline {
        fn execute(&self, job: otus::Job) {
            job.run();
        }

        fn running_in_this_thread(&self) -> bool {
            true
        }
    }

    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let acceptor = Acceptor::new(listener);
        let control = acceptor.control();
        let serving = Inline.spawn(acceptor.serve(|_, _| async { Ok(()) }));
        control.shutdown(FOREVER);
        ctx.block_on(serving).unwrap().unwrap();
    });
}

#[test]
fn a_connection_that_races_its_requests_against_draining_serves_and_then_ends() {
    use otus::group::{Winner, race};
    on_every_context(|ctx| {
        let (acceptor, rig) = listen(&ctx);
        let server = ctx.spawn(acceptor.serve(|stream, connection| async move {
            while let Winner::Second(read) = race((connection.draining(), stream.recv())).await {
                stream.write_all(read?.unwrap()).await?;
            }
            Ok(())
        }));
        let client = ctx.block_on(rig.served_client());
        rig.control.shutdown(FOREVER);
        ctx.block_on(server).unwrap().unwrap();
        assert!(ctx.block_on(is_ended(&client)) && rig.errors.is_empty());
    });
}

#[test]
fn an_accepted_stream_reads_and_queues_through_the_traits_and_stays_alive_by_that() {
    use otus::io::{ReadStream, ReadStreamExt, WriteStream};

    async fn answer_slowly(
        io: otus::Handle,
        stream: impl ReadStream + WriteStream,
    ) -> std::io::Result<()> {
        for _ in 0..4 {
            let (_, line) = stream.read_until(Vec::new(), b'\n', 100).await?;
            // Each pause is shorter than the idle timeout, and any two are longer.
            otus::time::advance(&io, FOREVER * 2 / 3)?;
            settle(&io).await;
            stream.queue(line).await?;
            otus::time::advance(&io, FOREVER * 2 / 3)?;
            settle(&io).await;
        }
        stream.flush().await
    }

    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let ((acceptor, rig), io) = (listen(&ctx), ctx.handle());
        let acceptor = acceptor.idle_timeout(FOREVER).priority(otus::Priority::Low);
        ctx.spawn(acceptor.serve(move |stream, _| answer_slowly(io.clone(), stream)));
        ctx.block_on(async {
            let client = rig.connect().await;
            client.write_all("a\nb\nc\nd\n").await.unwrap();
            assert_eq!(client.read_to_end(Vec::new(), 100).await.unwrap().1, b"a\nb\nc\nd\n");
        });
        assert!(rig.errors.is_empty());
    });
}
