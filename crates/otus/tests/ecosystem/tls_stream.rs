use std::io::{self, ErrorKind};
use std::sync::mpsc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join, join_all};
use otus::buf::Chain;
use otus::io::ReadStream;
use otus::tls::TlsStream;
use otus::{CancelToken, Executor, FutureExt, is_cancelled, time};

use crate::authority::Authority;
use crate::support::*;
use crate::tls_handshake::{Tls, meet};

/// More than the sockets of `pair` hold.
pub(crate) const LARGE: usize = 1024 * 1024;

/// A client and a server, with small socket buffers.
pub(crate) fn pair(ctx: &Ctx) -> (Tls, Tls) {
    let ca = Authority::new("ca");
    let (client, server) = meet(ctx, ca.client(), "db.test", ca.server("db.test"));
    let (client, server) = (client.unwrap(), server.unwrap());
    for stream in [&client, &server] {
        stream.get_ref().set_send_buffer_size(100_000).unwrap();
    }
    (client, server)
}

pub(crate) async fn drain(stream: impl ReadStream) -> (Vec<u8>, io::Result<()>) {
    let mut bytes = Vec::new();
    loop {
        match stream.recv().await {
            Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
            end => return (bytes, end.map(drop)),
        }
    }
}

#[track_caller]
pub(crate) fn assert_ends_cleanly_with((bytes, end): (Vec<u8>, io::Result<()>), expected: &[u8]) {
    end.unwrap();
    assert!(bytes == expected, "got {} bytes for {}", bytes.len(), expected.len());
}

#[test]
fn a_finished_write_needs_no_flush() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        let message: Chain = pattern(LARGE).chunks(700).map(<[u8]>::to_vec).collect();
        let ask = async {
            assert_eq!(client.write_all(message).await.unwrap().0, LARGE);
            client.recv().await.unwrap().unwrap()
        };
        let answer = async {
            assert!(server.read_exact(Vec::new(), LARGE).await.unwrap().1 == pattern(LARGE));
            server.write_all("thanks").await.unwrap();
        };
        assert_eq!(&*ctx.block_on(join(ask, answer)).0, b"thanks");
    });
}

#[test]
fn a_cut_is_told_from_a_clean_end_and_comes_after_the_data() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        ctx.block_on(async {
            client.write_all("whole").await.unwrap();
            client.shutdown().await.unwrap();
            assert_ends_cleanly_with(drain(server.clone()).await, b"whole");
            assert!(server.get_ref().recv().await.unwrap().is_none());
            assert_eq!(client.write_all("late").await.unwrap_err().kind(), ErrorKind::BrokenPipe);

            server.write_all("part").await.unwrap();
            server.get_ref().shutdown().await.unwrap();
            let (bytes, end) = drain(client.clone()).await;
            assert_eq!(
                (&bytes[..], end.unwrap_err().kind()),
                (&b"part"[..], ErrorKind::UnexpectedEof)
            );
            assert_eq!(client.recv().await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        });
    });
}

#[test]
fn shutdown_completes_with_a_silent_peer_and_a_read_pending() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        let read = started(client.recv());
        ctx.block_on(client.shutdown()).unwrap();
        ctx.block_on(server.write_all("still heard")).unwrap();
        assert_eq!(&*ctx.block_on(read).unwrap().unwrap(), b"still heard");
    });
}

#[test]
fn dropped_reads_lose_nothing() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        ctx.block_on(async {
            let mut expected = Vec::new();
            for piece in pattern(5000).chunks(1000) {
                client.write_all(piece.to_vec()).await.unwrap();
                expected.extend_from_slice(piece);
                time::timeout(&ctx, MS, server.read_exact(Vec::new(), LARGE)).await.unwrap_err();
            }
            let (count, first) = server.read_some(Vec::with_capacity(10)).await.unwrap();
            assert_eq!((count, &first[..]), (10, &expected[..10]));
            server.unread(first.into());
            client.shutdown().await.unwrap();
            let short = server.read_exact(Vec::new(), LARGE).await.unwrap_err();
            assert_eq!((short.kind(), short.transferred()), (ErrorKind::UnexpectedEof, 5000));
            assert_eq!(short.into_buffer(), expected);
        });
    });
}

#[test]
fn a_dropped_write_is_finished_if_begun_and_withdrawn_if_not() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        let begun = started(client.write_all(pattern(LARGE)));
        drop((started(client.write_all("withdrawn")), begun));
        let rest = async {
            client.write_all("next").await.unwrap();
            client.shutdown().await.unwrap();
        };
        // `wait_for` runs no tasks, so the next write has to do the finishing.
        let received = ctx.wait_for(join(drain(server), rest)).unwrap().0;
        assert_ends_cleanly_with(received, &[&pattern(LARGE)[..], b"next"].concat());
        ctx.run();
    });
}

#[test]
fn a_dropped_write_is_finished_with_no_later_call() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        // Unread session tickets would turn the close into a reset.
        ctx.block_on(server.write_all("hello")).unwrap();
        ctx.block_on(client.recv()).unwrap();
        drop((started(client.write_all(pattern(LARGE))), client));
        let read = submitted(&*ctx, server.read_exact(Vec::new(), LARGE));
        ctx.run();
        assert!(read.recv().unwrap().unwrap().1 == pattern(LARGE));
    });
}

#[test]
fn a_cancelled_write_reports_exactly_what_the_peer_gets() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        let error =
            ctx.block_on(client.write_all(pattern(LARGE)).cancel_after(20 * MS)).unwrap_err();
        let count = error.transferred();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(count < LARGE && error.into_buffer() == pattern(LARGE));
        let (received, shutdown) = ctx.block_on(join(drain(server), client.shutdown()));
        shutdown.unwrap();
        assert_ends_cleanly_with(received, &pattern(LARGE)[..count]);
    });
}

#[test]
fn cancels_reach_operations_that_wait_for_their_turn_or_were_never_polled() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        let token = CancelToken::new();
        let first = submitted(&*ctx, server.recv());
        let second = submitted(&*ctx, server.read_some(vec![7]).with_cancel(&token));
        token.cancel();
        ctx.run_one();
        let error = second.try_recv().unwrap().unwrap_err();
        assert!(is_cancelled(&error) && error.into_buffer() == [7]);

        let unpolled = server.write_all("never");
        server.cancel();
        ctx.run();
        assert!(is_cancelled(&first.try_recv().unwrap().unwrap_err()));
        assert_eq!(ctx.block_on(unpolled).unwrap_err().transferred(), 0);
        ctx.block_on(server.write_all("usable")).unwrap();
        assert_eq!(&*ctx.block_on(client.recv()).unwrap().unwrap(), b"usable");
    });
}

#[test]
fn reads_and_writes_keep_their_order_and_never_interleave_across_threads() {
    const SIZE: usize = 100_000;
    on_every_backend(|backend| {
        let ctx = Ctx::Shared(shared(backend));
        let (client, server) = pair(&ctx);
        let reads: Vec<_> =
            (0..8).map(|_| submitted(&*ctx, server.read_exact(Vec::new(), SIZE))).collect();
        for byte in 0..8 {
            ctx.submit(client.write_all(vec![byte; SIZE]), |sent| {
                assert_eq!(sent.unwrap().0, SIZE)
            });
        }
        let Ctx::Shared(ctx) = &ctx else { unreachable!() };
        thread::scope(|threads| (0..3).for_each(|_| _ = threads.spawn(|| ctx.run().unwrap())));
        for (byte, read) in (0..).zip(reads) {
            assert!(read.try_recv().unwrap().unwrap().1 == vec![byte; SIZE]);
        }
    });
}

#[test]
fn a_forged_record_fails_both_directions_and_the_peer_is_told() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        ctx.block_on(async {
            client.write_all("good").await.unwrap();
            client.get_ref().write_all([&[23, 3, 3, 0, 32][..], &[0; 32]].concat()).await.unwrap();
            let (bytes, end) = drain(server.clone()).await;
            assert_eq!(
                (&bytes[..], end.unwrap_err().kind()),
                (&b"good"[..], ErrorKind::InvalidData)
            );
            assert!(client.recv().await.unwrap_err().to_string().contains("BadRecordMac"));
            assert_eq!(server.write_all("no").await.unwrap_err().kind(), ErrorKind::InvalidData);
        });
    });
}

#[test]
fn tls_runs_over_tls() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        let ca = Authority::new("inner");
        let ends = ctx.block_on(join_all([
            TlsStream::connect(&ctx, &ca.client().build().unwrap(), "inner.test", client),
            TlsStream::accept(&ctx, &ca.server("inner.test").build().unwrap(), server),
        ]));
        let [Ok(client), Ok(server)] = &ends[..] else { panic!("{ends:?}") };
        let send = async {
            client.write_all(pattern(200_000)).await.unwrap();
            client.shutdown().await.unwrap();
        };
        let received = ctx.block_on(join(drain(server.clone()), send)).0;
        assert_ends_cleanly_with(received, &pattern(200_000));
    });
}

#[test]
fn a_dropped_write_that_outlasts_the_linger_fails_later_writes() {
    on_every_context_with(Settings { linger: Some(MS), ..DEFAULTS }, |ctx| {
        let (client, _stalled) = pair(&ctx);
        drop(started(client.write_all(vec![0; 8 * LARGE])));
        ctx.run();
        assert_eq!(ctx.block_on(client.write_all("next")).unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_broken_connection_never_reads_as_a_clean_end() {
    on_every_context(|ctx| {
        for (resets, half_a_record) in [(true, false), (true, true), (false, true)] {
            let (client, server) = pair(&ctx);
            ctx.block_on(async {
                server.write_all("part").await.unwrap();
                assert_eq!(client.read_exact(Vec::new(), 2).await.unwrap().1, b"pa");
                if half_a_record {
                    server.get_ref().write_all(&[23, 3, 3, 0, 32, 1]).await.unwrap();
                }
                server.get_ref().set_linger(resets.then_some(Duration::ZERO)).unwrap();
                server.get_ref().close();
                server.get_ref().closed().await.unwrap();
                // The system may tell only this write of the reset.
                _ = client.write_all("anyone?").await;
                let (bytes, end) = drain(client.clone()).await;
                assert!(bytes == b"rt" && end.is_err());
                client.recv().await.unwrap_err();
                client.read_some(Vec::new()).await.unwrap_err();
                client.read_to_end(Vec::new(), 10).await.unwrap_err();
            });
        }
    });
}

#[test]
fn the_owner_of_bytes_that_were_put_back_or_written_may_use_the_stream_in_its_drop() {
    struct Owner(&'static [u8], Tls, mpsc::Sender<()>);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            self.0
        }
    }
    impl Drop for Owner {
        fn drop(&mut self) {
            assert_eq!((self.1.alpn_protocol(), self.1.queued() < LARGE), (None, true));
            self.2.send(()).unwrap();
        }
    }
    on_every_context(|ctx| {
        let ((client, _server), (dropped, drops)) = (pair(&ctx), mpsc::channel());
        let owned = |bytes| Bytes::from_owner(Owner(bytes, client.clone(), dropped.clone()));
        for bytes in [&b"three"[..], b"", b"two", b"one"] {
            client.unread(owned(bytes).into());
        }
        ctx.block_on(async {
            assert_eq!(client.read_exact(Vec::new(), 7).await.unwrap().1, b"onetwot");
            assert_eq!(client.read_some(Vec::new()).await.unwrap().1, b"hree");
            client.queue(owned(b"copied")).await.unwrap();
            client.try_queue(owned(&[0; 20_000])).unwrap();
            client.flush().await.unwrap();
        });
        assert_eq!(drops.try_iter().count(), 6);
    });
}
