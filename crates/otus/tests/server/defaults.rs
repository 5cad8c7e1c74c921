//! What an acceptor and a connector do with no settings.

use std::io::{self, ErrorKind};
use std::time::Duration;

use otus::net::{TcpListener, TcpStream};
use otus::server::{Acceptor, Completion, Connector, Link, ServiceHandler};
use otus::{Executor, IoContext, sync, time};

use crate::rig::*;
use crate::support::*;

#[test]
fn accepted_and_outgoing_connections_have_keep_alive() {
    on_every_context(|ctx| {
        let ((acceptor, rig), (tell, told)) = (listen(&ctx), async_channel::unbounded());
        ctx.spawn(acceptor.serve(move |stream, _| {
            tell.try_send(stream.keepalive().unwrap()).unwrap();
            echo(stream)
        }));
        let (io, address) = (ctx.handle(), rig.address);
        let by_name = Connector::new(&ctx, move || TcpStream::connect(&io, address));
        for connector in [Connector::tcp(&ctx, address), by_name] {
            assert!(ctx.block_on(connector.connect()).unwrap().keepalive().unwrap());
            assert!(ctx.block_on(told.recv()).unwrap());
        }
    });
}

#[test]
fn a_shutdown_cuts_and_reports_a_client_that_is_left_after_thirty_seconds() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let ((acceptor, rig), (signal, signalled)) = (listen(&ctx), sync::oneshot::<()>());
        let server = ctx.spawn(acceptor.with_graceful_shutdown(signalled).serve(|it, _| echo(it)));
        ctx.block_on(async {
            let client = rig.served_client().await;
            drop(signal);
            settle(&ctx).await;
            time::advance(&ctx, Duration::from_secs(29)).unwrap();
            assert!(echoes(&client).await);
            time::advance(&ctx, Duration::from_secs(1)).unwrap();
            server.await.unwrap().unwrap();
            assert_eq!(rig.errors.recv().await.unwrap().1, ErrorKind::TimedOut);
        });
    });
}

#[test]
fn a_reader_ends_between_two_messages_when_the_server_drains() {
    on_every_context(|ctx| {
        let (acceptor, rig) = listen(&ctx);
        let server = ctx.spawn(acceptor.serve(async |stream, client| {
            let mut input = stream.reader().until_draining(&client);
            while let Some(line) = input.until(b'\n', 100).await? {
                stream.queue(line.to_ascii_uppercase()).await?;
            }
            Ok(())
        }));
        ctx.block_on(async {
            let (idle, busy) = (rig.connect().await, rig.connect().await);
            for (client, request) in [(&idle, "a\n"), (&busy, "a\nbegun")] {
                client.write_all(request).await.unwrap();
                assert_eq!(client.read_exact(Vec::new(), 2).await.unwrap().1, b"A\n");
            }
            settle(&ctx).await;
            rig.control.shutdown(FOREVER);
            assert!(idle.recv().await.unwrap().is_none());
            busy.write_all("\nnever\nends").await.unwrap();
            assert_eq!(busy.read_to_end(Vec::new(), 100).await.unwrap().1, b"BEGUN\n");
            drop(busy);
            server.await.unwrap().unwrap();
        });
        assert!(rig.errors.is_empty());
    });
}

#[test]
fn a_reader_gives_the_messages_that_had_arrived_when_the_server_began_to_drain() {
    on_every_context(|ctx| {
        let (acceptor, rig) = listen(&ctx);
        let server = ctx.spawn(acceptor.serve(async |stream, client| {
            let mut input = stream.reader().until_draining(&client);
            while let Some(line) = input.until(b'\n', 100).await? {
                stream.queue(line.to_ascii_uppercase()).await?;
                // It is busy with the first while the others come.
                client.draining().await;
            }
            Ok(())
        }));
        ctx.block_on(async {
            let client = rig.connect().await;
            client.write_all("a\n").await.unwrap();
            assert_eq!(client.read_exact(Vec::new(), 2).await.unwrap().1, b"A\n");
            client.write_all("b\n".repeat(2000) + "begun").await.unwrap();
            settle(&ctx).await;
            rig.control.shutdown(FOREVER);
            let replies = client.read_exact(Vec::new(), 4000).await.unwrap().1;
            assert!(replies == "B\n".repeat(2000).as_bytes());
            client.write_all("\n").await.unwrap();
            assert_eq!(client.read_to_end(Vec::new(), 100).await.unwrap().1, b"BEGUN\n");
            drop(client);
            server.await.unwrap().unwrap();
        });
    });
}

#[test]
fn errors_that_no_hook_of_their_own_takes_go_to_the_contexts_but_a_clients_leaving_does_not() {
    on_every_backend(|backend| {
        let (tell, told) = async_channel::unbounded();
        let hook = move |error: &io::Error| tell.try_send(error.to_string()).unwrap();
        let ctx = IoContext::builder().backend(backend).on_error(hook).build().unwrap();
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let address = listener.local_addr().unwrap();
        let server = ctx.spawn(Acceptor::new(listener.clone()).serve(async |stream, _| {
            stream.read_exact(Vec::new(), 1).await?;
            Err(io::Error::other("no such command"))
        }));
        let check = async {
            let leaving = TcpStream::connect(&ctx, address).await?;
            leaving.shutdown().await?;
            assert!(is_ended(&leaving).await);
            let wrong = TcpStream::connect(&ctx, address).await?;
            wrong.write_all("?").await?;
            assert!(told.recv().await.unwrap().ends_with("no such command"));
            listener.close();
            server.await?.unwrap_err();
            let connector = Connector::tcp(&ctx, address).backoff(MS, MS).max_attempts(2);
            connector.connect().await.unwrap_err();
            assert!(told.recv().await.unwrap().starts_with("connecting again after"));
            io::Result::Ok(())
        };
        ctx.block_on(check).unwrap().unwrap();
        assert!(told.is_empty());
    });
}

/// Answers each event and each read with 4 KiB, and never waits for a write.
struct Flood(sync::Receiver<()>);

impl ServiceHandler for Flood {
    type Token = ();

    fn on_open(&mut self, link: &mut Link<()>) -> io::Result<()> {
        link.stream::<TcpStream>().unwrap().set_send_buffer_size(100_000)?;
        link.subscribe(self.0.clone());
        link.read_some(Vec::new(), 1, ());
        Ok(())
    }

    fn on_event(&mut self, link: &mut Link<()>, (): ()) -> io::Result<()> {
        link.write_all(vec![0; 4096], ());
        Ok(())
    }

    fn on_read(&mut self, link: &mut Link<()>, _: Completion<()>) -> io::Result<()> {
        link.write_all(vec![0; 4096], ());
        link.read_some(Vec::new(), 1, ());
        Ok(())
    }
}

#[test]
fn a_handlers_events_wait_while_its_peer_reads_nothing_and_go_on_when_it_does() {
    const EVENTS: usize = 4000;
    on_every_context(|ctx| {
        let ((acceptor, rig), (sender, events)) = (listen(&ctx), sync::channel(EVENTS));
        (0..EVENTS).for_each(|_| sender.try_send(()).unwrap());
        let waiting = events.clone();
        ctx.spawn(acceptor.serve_handlers(move |_| Flood(events.clone())));
        ctx.block_on(async {
            let client = rig.connect().await;
            client.peek().await.unwrap();
            for _ in 0..10 {
                settle(&ctx).await;
            }
            assert!(waiting.len() > EVENTS / 2, "{} are left", waiting.len());
            client.read_exact(Vec::new(), EVENTS * 4096).await.unwrap();
        });
    });
}
