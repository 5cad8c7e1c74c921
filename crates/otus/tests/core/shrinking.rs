//! After a burst, memory and descriptors return to what the present load needs.

use std::io::Write;

use otus::{Executor, time};

use crate::support::*;
use crate::tools::*;

const BLOCK: u64 = 64 * 1024;

/// Leaves the loop idle between looks, since giving back must not depend on traffic.
async fn eventually(ctx: &otus::Handle, mut condition: impl FnMut() -> bool) {
    while !condition() {
        time::sleep(ctx, 50 * MS).await.unwrap();
    }
}

/// Runs `test` on every context at once, since each spends its time waiting for trims.
fn on_all_contexts_at_once(test: fn(Ctx)) {
    watched("every context at once".to_owned(), move || {
        thread::scope(|threads| {
            for (&backend, local) in backends().iter().flat_map(|it| [(it, false), (it, true)]) {
                threads.spawn(move || test(Ctx::new(backend, local, DEFAULTS)));
            }
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn threads_that_have_left_keep_no_descriptors_and_their_reads_go_on() {
    const THREADS: usize = 40;
    in_child_process(|| {
        on_every_backend(|backend| {
            let (ctx, all_inside) = (shared(backend), std::sync::Barrier::new(THREADS));
            let (streams, mut peers): (Vec<_>, Vec<_>) =
                (0..THREADS).map(|_| with_peer(&ctx)).unzip();
            let before = open_descriptors();
            let reads: Vec<_> = thread::scope(|threads| {
                let start = |stream: &otus::net::TcpStream| {
                    let read = async { (started(stream.recv()), all_inside.wait()) };
                    ctx.wait_for(read).unwrap().0
                };
                let threads: Vec<_> =
                    streams.iter().map(|it| threads.spawn(move || start(it))).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).collect()
            });
            ctx.block_on(eventually(&ctx, || open_descriptors() == before)).unwrap();
            for (read, peer) in reads.into_iter().zip(&mut peers) {
                peer.write_all(b"x").unwrap();
                assert_eq!(&*ctx.block_on(read).unwrap().unwrap().unwrap(), b"x");
            }
        });
    });
}

#[test]
fn a_few_unread_bytes_do_not_pin_a_block_each() {
    on_every_context(|ctx| {
        let ((bulk, mut bulk_peer), filler) = (with_peer(&ctx), pattern(32 * 1024));
        let pairs: Vec<_> = (0..150).map(|_| with_peer(&ctx)).collect();
        let mut most = 0;
        for (stream, peer) in &pairs {
            (&*peer).write_all(b"read, and not").unwrap();
            ctx.block_on(stream.read_exact(Vec::new(), 4)).unwrap();
            for _ in 0..2 {
                bulk_peer.write_all(&filler).unwrap();
                ctx.block_on(bulk.read_exact(Vec::new(), filler.len())).unwrap();
            }
            ctx.block_on(time::sleep(&ctx, MS / 100)).unwrap();
            most = most.max(ctx.counters().pool_bytes);
        }
        assert!(most < 64 * BLOCK, "{} blocks", most / BLOCK);
        for (stream, _) in &pairs {
            assert_eq!(ctx.block_on(stream.read_exact(Vec::new(), 9)).unwrap().1, b", and not");
        }
    });
}

#[test]
fn blocks_are_counted_while_their_chunks_are_kept_and_then_given_back() {
    on_all_contexts_at_once(|ctx| {
        // More than the pool lends to the system, and than it keeps free.
        const TOTAL: u64 = 600 * BLOCK;
        let (stream, mut peer) = with_peer(&ctx);
        let (mut kept, mut received) = (Vec::new(), 0);
        thread::scope(|threads| {
            threads.spawn(|| peer.write_all(&vec![7; TOTAL as usize]).unwrap());
            while received < TOTAL {
                let chunk = ctx.block_on(stream.recv()).unwrap().unwrap();
                received += chunk.len() as u64;
                kept.push(chunk);
            }
        });
        // Small chunks that wait in an inbox are copied out of the pool.
        assert!(ctx.counters().pool_bytes > TOTAL / 2);
        drop(kept);
        let echo = ctx.spawn(echo(stream));
        ctx.block_on(eventually(&ctx, || ctx.counters().pool_bytes <= 12 * BLOCK));
        thread::scope(|threads| {
            threads.spawn(move || (0..100).for_each(|_| round_trip(&mut peer)));
            ctx.block_on(echo).unwrap().unwrap();
        });
    });
}

#[test]
fn receives_go_on_once_the_blocks_of_a_burst_have_been_given_back() {
    on_all_contexts_at_once(|ctx| {
        let pairs: Vec<_> = (0..100).map(|_| with_peer(&ctx)).collect();
        let burst = |byte: u8| {
            let reads = Vec::from_iter(pairs.iter().map(|(stream, _)| started(stream.recv())));
            ctx.poll();
            pairs.iter().for_each(|(_, peer)| (&*peer).write_all(&[byte]).unwrap());
            for read in reads {
                assert_eq!(&*ctx.block_on(read).unwrap().unwrap(), [byte]);
            }
        };
        (0..3).for_each(burst);
        ctx.block_on(eventually(&ctx, || ctx.counters().pool_bytes <= 12 * BLOCK));
        (3..6).for_each(burst);
    });
}

#[test]
fn a_receive_follows_the_thread_that_serves_it() {
    on_every_backend(|backend| {
        let ctx = shared(backend);
        let (stream, mut peer) = with_peer(&ctx);
        let (has_left, may_end) = (std::sync::Barrier::new(2), std::sync::Barrier::new(2));
        thread::scope(|threads| {
            threads.spawn(|| {
                ctx.wait_for(async { drop(started(stream.recv())) }).unwrap();
                has_left.wait();
                may_end.wait();
            });
            has_left.wait();
            let before = ctx.counters().submissions;
            for _ in 0..20 {
                peer.write_all(b"x").unwrap();
                ctx.block_on(stream.recv()).unwrap().unwrap();
            }
            let submissions = ctx.counters().submissions - before;
            may_end.wait();
            let is_multishot =
                ctx.backend_features().any(|it| it.0 == "multishot-receive" && it.1.is_none());
            assert!(!is_multishot || submissions == 1, "it was started {submissions} times here");
        });
    });
}
