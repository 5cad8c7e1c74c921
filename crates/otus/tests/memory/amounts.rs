//! Memory that must not be allocated, or must come back.

use std::cell::RefCell;
use std::io::Write;

use otus::net::{TcpListener, TcpStream};
use otus::time::{self, Timer};
use otus::{Executor, FutureExt};

use crate::allocator::{ALLOCATIONS, LIVE_BYTES};
use crate::support::*;
use crate::tools::{TOO_MUCH, echo, narrow, reset, until};

fn echo_clients(ctx: &Ctx, count: usize) -> Vec<TcpStream> {
    (0..count)
        .map(|_| tcp_pair(ctx))
        .map(|(client, server)| (ctx.spawn(echo(server)), client).1)
        .collect()
}

async fn exchange(clients: &[TcpStream], rounds: usize) {
    const MESSAGE: &[u8] = &[7; 1000];
    for _ in 0..rounds {
        for client in clients {
            client.write_all(MESSAGE).await.unwrap();
        }
        for client in clients {
            let mut left = MESSAGE.len();
            while left > 0 {
                left -= client.recv().await.unwrap().unwrap().len();
            }
        }
    }
}

#[test]
fn a_steady_echo_allocates_nothing() {
    on_every_context(|ctx| {
        let clients = echo_clients(&ctx, 8);
        ctx.block_on(async {
            exchange(&clients, 500).await;
            let before = ALLOCATIONS.get();
            exchange(&clients, 500).await;
            assert_eq!(ALLOCATIONS.get() - before, 0);
        });
    });
}

#[test]
fn a_connection_waiting_in_recv_holds_no_buffer() {
    on_every_context(|ctx| {
        let warm = echo_clients(&ctx, 1);
        ctx.block_on(exchange(&warm, 200));
        let before = LIVE_BYTES.get();
        let clients = echo_clients(&ctx, 200);
        clients.chunks(1).for_each(|client| ctx.block_on(exchange(client, 1)));
        ctx.poll();
        let per_socket = (LIVE_BYTES.get() - before) / 400;
        assert!(per_socket < 1000, "{per_socket} bytes, which is enough to hold a message");
    });
}

#[test]
fn a_dropped_context_frees_all_that_it_allocated() {
    on_every_context(|first| {
        let before = LIVE_BYTES.get();
        {
            let ctx = first.sibling();
            let clients = echo_clients(&ctx, 4);
            (0..100).for_each(|_| ctx.submit(time::sleep(&ctx, FOREVER), drop));
            for client in clients.iter().cycle().take(1000) {
                let read = started(client.recv());
                ctx.block_on(client.write_all("x")).unwrap();
                client.cancel();
                drop(read);
                ctx.block_on(client.recv()).unwrap();
            }
        }
        assert_eq!(LIVE_BYTES.get(), before);
    });
}

/// What a second call of `load` leaves allocated, once the first has warmed everything up.
fn growth(load: impl Fn()) -> isize {
    load();
    let before = LIVE_BYTES.get();
    load();
    LIVE_BYTES.get() - before
}

#[test]
fn receives_that_race_with_cancels_give_their_blocks_back() {
    const BLOCK: isize = 64 * 1024;
    on_every_context_with(Settings { pool_blocks: Some(4), ..DEFAULTS }, |ctx| {
        let ((stream, peer), message) = (with_peer(&ctx), pattern(8000));
        let grown = growth(|| {
            for round in 0..500 {
                let read = started(stream.recv());
                ctx.poll();
                (&peer).write_all(&message).unwrap();
                (0..round % 2).for_each(|_| _ = ctx.poll());
                stream.cancel();
                let taken = if round % 4 < 2 {
                    ctx.block_on(read).map_or(0, |chunk| chunk.unwrap().len())
                } else {
                    (drop(read), 0).1
                };
                let rest = stream.read_exact(Vec::new(), message.len() - taken);
                assert!(ctx.block_on(rest).unwrap().1 == message[taken..]);
            }
        });
        // Lost blocks would be replaced, some sixty of them.
        assert!(grown < 4 * BLOCK, "{grown} bytes");
    });
}

#[test]
fn a_storm_of_resets_leaves_no_memory_behind() {
    const CLIENTS: isize = 200;
    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let grown = growth(|| {
            for round in 0..CLIENTS {
                let mut client = BlockingPeer::connect(listener.local_addr().unwrap()).unwrap();
                let served = ctx.spawn(echo(ctx.block_on(listener.accept()).unwrap().0));
                client.write_all(b"unread").unwrap();
                (0..round % 3).for_each(|_| _ = ctx.poll());
                reset(client);
                ctx.block_on(served).unwrap().unwrap_err();
            }
            ctx.block_on(time::sleep(&ctx, MS)).unwrap();
        });
        // A queue may still grow, but nothing is as small as this for each connection.
        assert!(grown < 8 * CLIENTS, "{grown} bytes");
    });
}

#[test]
fn timers_that_fired_or_were_cancelled_leave_no_memory_behind() {
    on_every_context(|ctx| {
        let grown = growth(|| {
            let never = Timer::after(&ctx, std::time::Duration::MAX);
            for _ in 0..50 {
                ctx.submit(never.wait(), |waited| drop(waited.unwrap_err()));
                ctx.submit(time::sleep(&ctx, MS).cancel_after(FOREVER), Result::unwrap);
            }
            assert_eq!((never.cancel(), ctx.run()), (50, 100));
            ctx.restart();
        });
        // Room for the queue of jobs to double, but not for the smallest part of each timer.
        assert!(grown < 100 * 48, "{grown} bytes");
    });
}

#[test]
fn reads_that_have_ended_leave_no_memory_behind() {
    const END: &str = "a delimiter that is too long to be kept in the read itself";
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        let load = || {
            ctx.block_on(async {
                for _ in 0..200 {
                    near.write_all(format!("line{END}rest")).await.unwrap();
                    far.read_until(Vec::new(), END, 100).await.unwrap();
                    far.read_until(Vec::with_capacity(99), b'?', 2).await.unwrap_err();
                    far.read_exact(Vec::with_capacity(99), 4).await.unwrap();
                }
            });
        };
        let grown = growth(load);
        assert!(grown < 200 * 16, "{grown} bytes");
    });
}

#[test]
fn an_empty_queue_holds_no_memory() {
    on_every_context(|ctx| {
        let pairs: Vec<_> = (0..40).map(|_| with_peer(&ctx)).collect();
        let load = |pairs: &[(TcpStream, BlockingPeer)]| {
            for (index, (stream, _)) in pairs.iter().enumerate() {
                ctx.block_on(async {
                    for len in [10, 9000, 10, 10, 9000] {
                        stream.queue(vec![0; len]).await.unwrap();
                    }
                    match index % 3 {
                        0 => stream.flush().await.unwrap(),
                        1 => stream.shutdown().await.unwrap(),
                        _ => until(|| stream.queued() == 0).await,
                    }
                });
            }
        };
        load(&pairs[..10]);
        let before = LIVE_BYTES.get();
        load(&pairs[10..]);
        assert_eq!(LIVE_BYTES.get() - before, 0);
    });
}

#[test]
fn waits_that_come_and_go_behind_a_long_one_leave_no_memory_behind() {
    fn growth_behind_the_first<F: Future + Unpin>(wait: impl Fn() -> F) -> isize {
        let (_first, last) = (started(wait()), RefCell::new(started(wait())));
        growth(|| (0..3000).for_each(|_| drop(last.replace(started(wait())))))
    }
    on_every_context(|ctx| {
        let (stream, _silent_peer) = narrow(&ctx);
        stream.try_queue(pattern(TOO_MUCH)).unwrap();
        ctx.poll();
        let grown = [
            growth_behind_the_first(|| stream.closed()),
            growth_behind_the_first(|| stream.recv()),
            growth_behind_the_first(|| stream.queue("more")),
        ];
        assert_eq!(grown, [0; 3]);
    });
}

#[test]
fn a_burst_of_overlapping_writes_leaves_no_memory_behind() {
    on_every_context(|ctx| {
        let pairs = RefCell::new(Vec::new());
        let grown = growth(|| {
            let (stream, peer) = with_peer(&ctx);
            ctx.block_on(async { (0..1000).for_each(|_| ctx.submit(stream.write_all("x"), drop)) });
            ctx.run();
            pairs.borrow_mut().push((stream, peer));
        });
        assert!(grown < 1000, "{grown} bytes");
    });
}

#[test]
fn a_line_past_its_limit_takes_no_more_memory_than_the_limit() {
    const LIMIT: usize = 3_000_000;
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        ctx.spawn(async move { while far.write_all(&[b'x'; 50_000]).await.is_ok() {} });
        let mut input = near.reader();
        let error = ctx.block_on(input.until(b'\n', LIMIT)).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
        // Once the stream is closed, all that the reader's drop frees is its own.
        near.close();
        drop(near);
        ctx.run();
        let before = LIVE_BYTES.get();
        drop(input);
        let held = before - LIVE_BYTES.get();
        assert!((2_000_000..3_100_000).contains(&held), "{held}");
    });
}

#[test]
fn neither_a_waiting_reader_nor_a_small_chunk_that_is_kept_holds_a_block() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        let mut kept = Vec::new();
        ctx.block_on(async {
            for _ in 0..100 {
                let (waiting, peer) = tcp_pair(&ctx);
                peer.write_all("a line, and\nhalf of one").await.unwrap();
                ctx.spawn(async move {
                    let mut input = waiting.reader();
                    while let Ok(Some(_)) = input.until(b'\n', 100).await {}
                });
                far.write_all("small").await.unwrap();
                kept.push((near.recv().await.unwrap().unwrap().into_bytes(), peer));
                // Other traffic fills the rest of the block.
                let read = near.read_exact(Vec::new(), 70_000);
                let (read, _) = futures_util::future::join(read, far.write_all(&[0; 70_000])).await;
                read.unwrap();
            }
        });
        assert!(ctx.counters().pool_bytes < 40 << 16, "{}", ctx.counters().pool_bytes);
    });
}
