use std::io::{ErrorKind, Write};

use otus::{Executor, time};

use crate::support::*;
use crate::tools::*;

const TINY: Settings = Settings { ring_entries: Some(8), pool_blocks: Some(2), ..DEFAULTS };

#[test]
fn a_tiny_ring_carries_any_number_of_operations() {
    on_every_context_with(TINY, |ctx| {
        // More sockets than the completion queue has places.
        let pairs: Vec<_> = (0..140).map(|_| tcp_pair(&ctx)).collect();
        let operations = rounds(5000, 10_000);
        for cancel in [false, true] {
            let completed = Counter::default();
            ctx.block_on(async {
                for (near, far) in pairs.iter().cycle().take(operations) {
                    let bump = completed.bumper();
                    ctx.submit(near.read_exact(Vec::new(), 1), move |read| {
                        (assert_eq!(read.is_err(), cancel), bump()).1
                    });
                    if !cancel {
                        ctx.submit(far.write_all("x"), |written| _ = written.unwrap());
                    }
                }
                pairs.iter().filter(|_| cancel).for_each(|(near, _)| near.cancel());
            });
            ctx.run();
            assert_eq!(completed.get(), operations);
        }
    });
}

#[test]
fn keeping_more_chunks_than_the_pool_has_stalls_nothing() {
    on_every_context_with(TINY, |ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let writer = thread::spawn(move || peer.write_all(&pattern(4 << 20)).unwrap());
        let mut kept = Vec::new();
        while let Some(chunk) = ctx.block_on(stream.recv()).unwrap() {
            kept.push(chunk);
        }
        assert!(kept.concat() == pattern(4 << 20));
        writer.join().unwrap();
    });
}

#[test]
fn a_sender_is_pushed_back_when_nobody_reads_and_others_are_served() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        stream.set_recv_buffer_size(64 * 1024).unwrap();
        ctx.block_on(async { drop(started(stream.recv())) });
        peer.set_nonblocking(true).unwrap();
        let (bytes, mut sent, mut refusals) = (pattern(2 * TOO_MUCH), 0, 0);
        while refusals < 20 {
            match peer.write(&bytes[sent..sent + 65536]) {
                Ok(count) => (sent, refusals) = (sent + count, 0),
                Err(error) if error.kind() == ErrorKind::WouldBlock => refusals += 1,
                Err(error) => panic!("{error}"),
            }
            ctx.block_on(time::sleep(&ctx, std::time::Duration::ZERO)).unwrap();
            assert!(sent < TOO_MUCH, "the sender was not pushed back");
        }
        let (near, far) = tcp_pair(&ctx);
        ctx.spawn(near.write_all("served"));
        assert_eq!(ctx.block_on(far.read_exact(Vec::new(), 6)).unwrap().1, b"served");
        assert!(ctx.block_on(stream.read_exact(Vec::new(), sent)).unwrap().1 == bytes[..sent]);
    });
}

#[test]
fn a_receive_sleeps_while_the_whole_pool_is_kept_and_resumes_by_itself() {
    on_every_context_with(TINY, |ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let (bytes, mut kept) = (pattern(8 * 65536), Vec::new());
        for piece in bytes.chunks(16384) {
            peer.write_all(piece).unwrap();
            let mut left = piece.len();
            while left > 0 {
                kept.extend(ctx.block_on(stream.recv()).unwrap());
                left -= kept.last().unwrap().len();
            }
        }
        let read = submitted(&*ctx, stream.read_exact(Vec::new(), 4));
        let before = ctx.counters().system_calls;
        ctx.block_on(time::sleep(&ctx, 30 * MS)).unwrap();
        let calls = ctx.counters().system_calls - before;
        assert!(calls < 20, "{calls} system calls");
        peer.write_all(b"more").unwrap();
        ctx.run();
        assert_eq!(read.recv().unwrap().unwrap().1, b"more");
        assert!(kept.concat() == bytes);
    });
}

#[test]
fn streams_that_all_find_the_pool_empty_are_served_whether_or_not_it_can_grow() {
    const MESSAGE: usize = 20_000;
    for blocks in [1, 3, 8, 256] {
        on_every_context_with(Settings { pool_blocks: Some(blocks), ..DEFAULTS }, |ctx| {
            let mut pairs: Vec<_> = (0..24).map(|_| with_peer(&ctx)).collect();
            let keep_chunks = |stream: otus::net::TcpStream| async move {
                let mut kept = Vec::new();
                while let Some(chunk) = stream.recv().await.unwrap() {
                    kept.push(chunk);
                }
                kept
            };
            let tasks: Vec<_> =
                pairs.iter().map(|(stream, _)| ctx.spawn(keep_chunks(stream.clone()))).collect();
            ctx.poll();
            pairs.drain(..).for_each(|(_, mut peer)| peer.write_all(&pattern(MESSAGE)).unwrap());
            ctx.run();
            for task in tasks {
                assert!(ctx.block_on(task).unwrap().concat() == pattern(MESSAGE));
            }
        });
    }
}
