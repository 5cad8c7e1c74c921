//! A proxy passes on how a connection ended, always ends itself, and loses nothing when it is stopped.

use std::io;

use otus::io::{WriteStream, copy, copy_both_ways};
use otus::net::TcpStream;
use otus::{Executor, Handle, time};

use crate::support::{DEFAULTS, MS, Settings, on_every_context, on_every_context_with};
use crate::support::{is_wine, pattern, skip, tcp_pair};

/// More than the system's buffers hold.
const FLOOD: usize = 32 << 20;

/// A client and a server, and the two streams of the proxy between them.
struct Route {
    client: TcpStream,
    near: TcpStream,
    far: TcpStream,
    server: TcpStream,
}

impl Route {
    fn new(io: &Handle) -> Self {
        let ((client, near), (far, server)) = (tcp_pair(io), tcp_pair(io));
        Self { client, near, far, server }
    }
}

/// Queues a flood, and waits until it has stopped moving.
async fn jam(stream: &TcpStream, bytes: &bytes::Bytes) -> io::Result<()> {
    stream.queue(bytes.clone()).await?;
    let mut before = usize::MAX;
    while stream.queued() < before {
        before = stream.queued();
        time::sleep(&stream.handle(), 20 * MS).await?;
    }
    Ok(())
}

fn flood() -> bytes::Bytes {
    static BYTES: std::sync::LazyLock<bytes::Bytes> =
        std::sync::LazyLock::new(|| pattern(1 << 20).repeat(FLOOD >> 20).into());
    BYTES.clone()
}

#[test]
fn a_reset_is_passed_on_after_the_bytes_that_came_before_it() {
    if is_wine() {
        return skip("Wine 8 shows a reset behind unread bytes as a clean end, on any socket");
    }
    on_every_context(|ctx| {
        // The longer one is spliced, where the system can.
        for len in [100, 1 << 20] {
            let Route { client, near, far, server } = Route::new(&ctx);
            let copying = ctx.spawn(copy_both_ways(&near, &far));
            drop((near, far));
            ctx.block_on(async {
                server.queue(pattern(len)).await.unwrap();
                server.reset();
                let cut = client.read_to_end(Vec::new(), usize::MAX).await.unwrap_err();
                let (error, received) = cut.into_parts();
                assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
                assert!(received == pattern(len), "{} of {len} bytes came", received.len());
                copying.await.unwrap().unwrap_err();
            });
        }
    });
}

#[test]
fn a_copy_ends_when_a_client_resets_while_the_server_takes_nothing() {
    if is_wine() {
        return skip("Wine 8 shows a reset behind unread bytes as a clean end, on any socket");
    }
    on_every_context_with(Settings { linger: Some(50 * MS), ..DEFAULTS }, |ctx| {
        let Route { client, near, far, server } = Route::new(&ctx);
        let copying = ctx.spawn(copy_both_ways(&near, &far));
        drop((near, far));
        ctx.block_on(async {
            jam(&client, &flood()).await.unwrap();
            client.close();
            copying.await.unwrap().unwrap_err();
            let received = server.read_to_end(Vec::new(), usize::MAX).await;
            assert!(received.is_err(), "a cut upload looks whole");
        });
    });
}

#[test]
fn a_copy_ends_when_a_client_that_had_finished_sending_is_gone() {
    on_every_context(|ctx| {
        let Route { client, near, far, server } = Route::new(&ctx);
        let copying = ctx.spawn(copy_both_ways(&near, &far));
        ctx.block_on(async {
            drop(client);
            assert!(server.recv().await.unwrap().is_none());
            // This draws the reset, and the server then says no more.
            server.write_all("hoot").await.unwrap();
            copying.await.unwrap().unwrap_err();
        });
    });
}

#[test]
fn a_cancel_or_a_close_of_either_stream_ends_a_copy() {
    on_every_context(|ctx| {
        let mut cases = Vec::new();
        for stop in [TcpStream::cancel, TcpStream::close] {
            for (stops_near, is_half_closed) in [(true, true), (true, false), (false, true)] {
                let route = Route::new(&ctx);
                let copying = ctx.spawn(copy_both_ways(&route.near, &route.far));
                cases.push(ctx.spawn(async move {
                    route.client.write_all("hoot").await.unwrap();
                    route.server.read_exact(Vec::new(), 4).await.unwrap();
                    if is_half_closed {
                        route.client.shutdown().await.unwrap();
                        assert!(route.server.recv().await.unwrap().is_none());
                    }
                    stop(if stops_near { &route.near } else { &route.far });
                    let error = io::Error::from(copying.await.unwrap().unwrap_err());
                    assert!(otus::is_cancelled(&error), "{error}");
                    drop(route);
                }));
            }
        }
        for case in cases {
            ctx.block_on(case).unwrap();
        }
    });
}

#[test]
fn a_dropped_copy_loses_nothing_and_another_can_take_over() {
    on_every_context(|ctx| {
        let Route { client, near, far, server } = Route::new(&ctx);
        ctx.block_on(async {
            let first = ctx.spawn(copy_both_ways(&near, &far));
            jam(&client, &flood()).await.unwrap();
            first.cancel();
            assert!(first.await.is_err());
            drop(client);
            ctx.spawn(async move { copy(&near, &far).await });
            let (_, received) = server.read_to_end(Vec::new(), usize::MAX).await.unwrap();
            assert!(received == flood(), "{} of {FLOOD} bytes came", received.len());
        });
    });
}

#[cfg(target_os = "linux")]
#[test]
fn stalled_copies_share_a_bounded_number_of_pipes() {
    const COPIES: usize = 64;
    crate::support::in_child_process(|| {
        on_every_context(|ctx| {
            let routes = Vec::from_iter((0..COPIES).map(|_| Route::new(&ctx)));
            let before = crate::support::open_descriptors();
            let bytes = flood().slice(..1 << 20);
            ctx.block_on(async {
                for Route { client, near, far, server } in &routes {
                    far.set_send_buffer_size(64 << 10).unwrap();
                    server.set_recv_buffer_size(64 << 10).unwrap();
                    client.queue(bytes.clone()).await.unwrap();
                    ctx.spawn(copy_both_ways(near, far));
                }
                time::sleep(&ctx, 100 * MS).await.unwrap();
                let added = crate::support::open_descriptors() - before;
                assert!(added <= COPIES, "{COPIES} copies have taken {added} descriptors");
                for Route { server, .. } in &routes {
                    assert!(server.read_exact(Vec::new(), bytes.len()).await.unwrap().1 == bytes);
                }
            });
        });
    });
}
