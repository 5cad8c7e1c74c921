use std::io::{ErrorKind, Read, Write};
use std::mem;
use std::time::Duration;

use otus::net::TcpListener;
use otus::{Executor, FutureExt, time};

use crate::support::*;
use crate::tools::*;

fn trickle(mut peer: BlockingPeer, bytes: Vec<u8>) -> thread::JoinHandle<()> {
    thread::spawn(move || {
        let (mut random, mut rest) = (fastrand::Rng::with_seed(7), &bytes[..]);
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(random.usize(1..400).min(rest.len()));
            peer.write_all(piece).unwrap();
            rest = later;
            // The pauses are the input: they make data race with the timeouts.
            thread::sleep(Duration::from_micros(random.u64(0..150)));
        }
    })
}

#[test]
fn reads_that_race_with_timeouts_lose_no_byte() {
    on_every_context_with(Settings { pool_blocks: Some(4), ..DEFAULTS }, |ctx| {
        let (stream, peer) = with_peer(&ctx);
        let sent = pattern(100_000);
        let writer = trickle(peer, sent.clone());
        let (mut random, mut received) = (fastrand::Rng::with_seed(3), Vec::new());
        ctx.block_on(async {
            while received.len() < sent.len() {
                let limit = Duration::from_micros(random.u64(1..100));
                let count = random.usize(1..700).min(sent.len() - received.len());
                let bytes = match random.u8(0..4) {
                    0 => time::timeout(&ctx, limit, stream.recv())
                        .await
                        .map(|chunk| chunk.unwrap().unwrap().to_vec()),
                    1 => time::timeout(&ctx, limit, stream.read_some(Vec::new()))
                        .await
                        .map(|read| read.unwrap().1),
                    2 => time::timeout(&ctx, limit, stream.read_exact(Vec::new(), count))
                        .await
                        .map(|read| read.unwrap().1),
                    _ => Ok(match stream.read_exact(Vec::new(), count).cancel_after(limit).await {
                        Ok((_, bytes)) => bytes,
                        Err(error) => error.into_buffer(),
                    }),
                };
                received.extend(bytes.unwrap_or_default());
            }
        });
        assert!(received == sent);
        writer.join().unwrap();
    });
}

#[test]
fn a_dropped_read_exact_leaves_its_bytes_but_not_its_buffers_to_the_next() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        let sent = pattern(1 << 20);
        let read = ctx.spawn(far.read_exact(b"old".to_vec(), sent.len() + 1));
        ctx.block_on(near.write_all(sent.clone())).unwrap();
        ctx.poll();
        read.cancel();
        ctx.block_on(read).unwrap_err();
        assert!(ctx.block_on(far.read_exact(Vec::new(), sent.len())).unwrap().1 == sent);
    });
}

#[test]
fn dropped_accepts_lose_no_connection() {
    on_every_context(|ctx| {
        let numbers = || (0..rounds(200, 1000)).map(|number| number as u8);
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let address = listener.local_addr().unwrap();
        let clients = thread::spawn(move || {
            for number in numbers() {
                let mut client = BlockingPeer::connect(address).unwrap();
                client.write_all(&[number]).unwrap();
                client.read_exact(&mut [0]).unwrap();
            }
        });
        ctx.block_on(async {
            for number in numbers() {
                let stream = loop {
                    let mut accept = listener.accept();
                    if let std::task::Poll::Ready(accepted) = poll_once(&mut accept) {
                        break accepted.unwrap().0;
                    }
                    time::sleep(&ctx, Duration::ZERO).await.unwrap();
                };
                let (_, byte) = stream.read_exact(Vec::new(), 1).await.unwrap();
                assert_eq!(stream.write_all(byte).await.unwrap().1, [number]);
            }
        });
        clients.join().unwrap();
    });
}

/// Starts a write that cannot finish until the peer reads, and drops it once it has begun.
fn orphan(ctx: &Ctx, stream: &otus::net::TcpStream, peer: &BlockingPeer, bytes: bytes::Bytes) {
    let write = started(stream.write_all(bytes));
    ctx.block_on(until(|| has_input(peer)));
    drop(write);
}

#[test]
fn a_dropped_write_is_finished_if_it_has_begun_and_withdrawn_if_not() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        let (freed, mut expected) = (Counter::default(), pattern(TOO_MUCH));
        orphan(&ctx, &stream, &peer, freed.buffer(expected.clone()));
        drop(started(stream.write_all("withdrawn")));
        stream.cancel();
        assert_eq!(freed.get(), 0);
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        ctx.block_on(stream.write_all("next")).unwrap();
        assert_eq!(freed.get(), 1);
        drop(stream);
        expected.extend(b"next");
        assert!(reader.join().unwrap() == expected);
    });
}

#[test]
fn a_dropped_write_is_work_and_outlives_its_stream() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        orphan(&ctx, &stream, &peer, pattern(TOO_MUCH).into());
        drop(stream);
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        ctx.run();
        assert!(reader.join().unwrap() == pattern(TOO_MUCH));
    });
}

#[test]
fn the_error_of_a_dropped_write_goes_to_the_next() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        orphan(&ctx, &stream, &peer, pattern(TOO_MUCH).into());
        reset(peer);
        ctx.run();
        assert_eq!(ctx.block_on(stream.shutdown()).unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_dropped_write_that_is_cut_short_resets_the_connection() {
    if is_wine() {
        return skip("Wine 8 shows a reset behind unread bytes as a clean end, on any socket");
    }
    on_every_context_with(Settings { linger: Some(FOREVER), ..MANUAL_CLOCK }, |ctx| {
        for by_linger in [true, false] {
            let (stream, peer) = narrow(&ctx);
            orphan(&ctx, &stream, &peer, pattern(TOO_MUCH).into());
            let closed = ctx.spawn(stream.closed());
            while !closed.is_finished() {
                if by_linger {
                    time::advance(&ctx, FOREVER).unwrap()
                } else {
                    stream.close()
                }
                ctx.poll();
            }
            assert_eq!(read_to_end(peer).map(drop).unwrap_err().kind(), ErrorKind::ConnectionReset);
        }
    });
}

#[test]
fn a_forgotten_write_keeps_its_buffer_and_sends_it_intact() {
    on_every_context(|ctx| {
        let (stream, mut peer) = narrow(&ctx);
        let freed = Counter::default();
        mem::forget(started(stream.write_all(freed.buffer(pattern(TOO_MUCH)))));
        mem::forget(started(stream.read_some(Vec::new())));
        let reader = thread::spawn(move || {
            let mut received = vec![0; TOO_MUCH];
            peer.read_exact(&mut received).unwrap();
            received
        });
        ctx.run();
        assert!(reader.join().unwrap() == pattern(TOO_MUCH));
        assert_eq!(freed.get(), 0);
    });
}
