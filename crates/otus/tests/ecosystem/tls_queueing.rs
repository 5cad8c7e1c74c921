//! Queued writes on TLS.

use std::io::{ErrorKind, Read};
use std::time::Duration;

use futures_util::future::join;
use otus::buf::Chain;
use otus::{Executor, FutureExt, is_cancelled};

use crate::support::*;
use crate::tls_handshake::{Tls, with_blocking_peer};
use crate::tls_stream::{LARGE, assert_ends_cleanly_with, drain, pair};

/// Fills the sockets and the queue, for as long as the peer does not read. Gives what it queued.
fn block(ctx: &Ctx, stream: &Tls) -> Vec<u8> {
    stream.try_queue(pattern(2 * LARGE)).unwrap();
    ctx.poll();
    pattern(2 * LARGE)
}

#[test]
fn what_one_job_queues_shares_a_record_and_is_sent_when_the_batch_ends() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_blocking_peer(&ctx);
        ctx.block_on(async {
            for _ in 0..10 {
                stream.queue("one").await.unwrap();
                stream.queue_slice(b"two").await.unwrap();
                stream.try_queue(b"six".to_vec()).unwrap();
            }
            assert_eq!(stream.queued(), 90);
        });
        // A header, the plaintext, its type and a tag.
        let mut record = [0; 5 + 90 + 1 + 16];
        peer.sock.read_exact(&mut record).unwrap();
        peer.conn.read_tls(&mut &record[..]).unwrap();
        assert_eq!(peer.conn.process_new_packets().unwrap().plaintext_bytes_to_read(), 90);
        ctx.run();
        assert_eq!(stream.queued(), 0);
    });
}

#[test]
fn queued_bytes_count_as_work_and_outlive_the_last_handle() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_blocking_peer(&ctx);
        stream.try_queue("from outside the loop").unwrap();
        stream.try_queue(pattern(200_000)).unwrap();
        drop(stream);
        let reader = thread::spawn(move || {
            let mut bytes = Vec::new();
            peer.read_to_end(&mut bytes).map(|_| bytes).unwrap()
        });
        ctx.run();
        let expected = [&b"from outside the loop"[..], &pattern(200_000)].concat();
        assert!(reader.join().unwrap() == expected);
    });
}

#[test]
fn queued_and_ordinary_writes_of_any_size_keep_their_order() {
    on_every_context(|ctx| {
        let ((client, server), mut random) = (pair(&ctx), fastrand::Rng::with_seed(7));
        client.set_queue_limit(40_000);
        let mut expected = Vec::new();
        let send = async {
            let mut waiting = Vec::new();
            for number in 0..400 {
                let most = [1, 100, 100, 9000, 90_000][random.usize(..5)];
                let message = vec![number as u8; random.usize(..most)];
                let copy = message.clone();
                match random.u8(..6) {
                    0 => client.queue(message).await.unwrap(),
                    1 => client.queue_slice(&message).await.unwrap(),
                    2 => client.queue(Chain::from_iter([message])).await.unwrap(),
                    3 => waiting.push(submitted(&*ctx, client.write_all(message))),
                    4 => ctx.submit(client.queue(message), |queued| queued.unwrap()),
                    _ if client.try_queue(message).is_ok() => {}
                    _ => continue,
                }
                expected.extend(copy);
            }
            client.shutdown().await.unwrap();
            waiting
        };
        let (received, waiting) = ctx.block_on(join(drain(server), send));
        assert_ends_cleanly_with(received, &expected);
        ctx.run();
        assert!(waiting.iter().all(|write| write.try_recv().unwrap().is_ok()));
    });
}

#[test]
fn at_the_limit_a_message_waits_or_comes_back_and_one_that_gives_up_sends_nothing() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        let mut expected = block(&ctx, &client);
        let refused = client.try_queue("refused").unwrap_err();
        assert_eq!((refused.kind(), refused.into_buffer()), (ErrorKind::WouldBlock, "refused"));
        let late = ctx.block_on(client.queue("late").cancel_after(MS)).unwrap_err();
        assert_eq!((late.kind(), late.into_buffer()), (ErrorKind::TimedOut, "late"));
        drop((started(client.queue_slice(b"dropped")), started(client.flush())));
        let cancelled = started(client.queue("cancelled"));
        client.cancel();
        assert!(is_cancelled(&ctx.block_on(cancelled).unwrap_err()));
        assert!((LARGE..=2 * LARGE).contains(&client.queued()));

        // Held unpolled, it neither stalls the queue nor loses its place.
        let held = started(client.queue("held"));
        expected.extend(b"held");
        let (received, shutdown) = ctx.block_on(join(drain(server), client.shutdown()));
        shutdown.and(ctx.block_on(held).map_err(Into::into)).unwrap();
        assert_ends_cleanly_with(received, &expected);
        assert_eq!(client.try_queue("after").unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_higher_limit_lets_a_waiting_message_in() {
    on_every_context(|ctx| {
        let (client, _stalled) = pair(&ctx);
        block(&ctx, &client);
        let (waiting, before) = (started(client.queue("more")), client.queued());
        client.set_queue_limit(usize::MAX);
        assert_eq!(client.queued(), before + 4);
        ctx.block_on(waiting).unwrap();
    });
}

#[test]
fn a_queue_that_waits_for_room_needs_no_task() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        let send = async {
            for piece in pattern(LARGE).chunks(5000) {
                client.queue_slice(piece).await.unwrap();
            }
            client.flush().await.unwrap();
            assert_eq!(client.queued(), 0);
        };
        let read = ctx.wait_for(join(server.read_exact(Vec::new(), LARGE), send)).unwrap().0;
        assert!(read.unwrap().1 == pattern(LARGE));
    });
}

#[test]
fn a_peer_that_never_reads_is_given_up_only_a_linger_after_the_last_handle() {
    on_every_context_with(Settings { linger: Some(MS), ..DEFAULTS }, |ctx| {
        let (client, server) = pair(&ctx);
        let queued = block(&ctx, &client);
        let error = ctx.block_on(client.flush().cancel_after(10 * MS)).unwrap_err();
        ctx.run_for(10 * MS);
        assert!(error.kind() == ErrorKind::TimedOut && client.queued() > LARGE);
        drop(client);
        ctx.run();
        let (bytes, end) = ctx.block_on(drain(server));
        assert!(end.is_err() && bytes.len() < LARGE && queued.starts_with(&bytes));
    });
}

#[test]
fn a_failure_goes_to_whatever_waits_or_comes_next_and_frees_the_queue() {
    on_every_context(|ctx| {
        let (client, server) = pair(&ctx);
        block(&ctx, &client);
        let waiting = started(client.queue("waiting"));
        server.get_ref().set_linger(Some(Duration::ZERO)).unwrap();
        server.get_ref().close();
        ctx.block_on(async {
            let error = waiting.await.unwrap_err();
            let kind = error.kind();
            assert_eq!((error.into_buffer(), client.queued()), ("waiting", 0));
            assert_eq!(client.try_queue("a").unwrap_err().kind(), kind);
            assert_eq!(client.queue_slice(b"b").await.unwrap_err().kind(), kind);
            assert_eq!(client.write_all("c").await.unwrap_err().kind(), kind);
            assert_eq!(client.flush().await.unwrap_err().kind(), kind);
            assert_eq!(client.shutdown().await.unwrap_err().kind(), kind);
        });
    });
}

#[test]
fn threads_that_queue_at_once_never_interleave_and_each_keeps_its_order() {
    on_every_backend(|backend| {
        let ctx = Ctx::Shared(shared(backend));
        let (client, server) = pair(&ctx);
        client.set_queue_limit(5000);
        for sender in 0..4 {
            let client = client.clone();
            ctx.spawn(async move {
                for number in 0..250 {
                    let message = [sender, number].repeat(200);
                    match number % 8 {
                        0 => drop(client.write_all(message).await.unwrap()),
                        _ => client.queue(message).await.unwrap(),
                    }
                }
            });
        }
        let read = submitted(&*ctx, server.read_exact(Vec::new(), 4 * 250 * 400));
        let Ctx::Shared(ctx) = &ctx else { unreachable!() };
        thread::scope(|threads| (0..3).for_each(|_| _ = threads.spawn(|| ctx.run().unwrap())));
        let mut next = [0; 4];
        for message in read.try_recv().unwrap().unwrap().1.chunks(400) {
            let number = &mut next[usize::from(message[0])];
            assert_eq!(message, [message[0], *number].repeat(200));
            *number += 1;
        }
    });
}
