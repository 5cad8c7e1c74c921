//! Queued writes, and ordinary ones that share a call.

use std::io::{ErrorKind, Read, Write};
use std::task::Poll;

use bytes::Bytes;
use otus::buf::Chain;
use otus::net::TcpStream;
use otus::{Executor, FutureExt, is_cancelled, time};

use crate::support::*;
use crate::tools::*;

/// Blocks a `narrow` stream, whose peer reads nothing, with one queued message.
fn block(ctx: &Ctx, stream: &TcpStream) {
    stream.try_queue(pattern(TOO_MUCH)).unwrap();
    ctx.poll();
    assert!(stream.queued() > stream.send_buffer_size().unwrap());
}

fn assert_was_reset(peer: BlockingPeer) {
    if is_wine() {
        return skip("Wine 8 shows a reset behind unread bytes as a clean end, on any socket");
    }
    read_to_end(peer).unwrap_err();
}

#[test]
fn queued_bytes_go_out_by_themselves_and_count_as_work() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        stream.try_queue("from outside, ").unwrap();
        assert_eq!(stream.queued(), 14);
        ctx.run();
        ctx.block_on(stream.queue_slice(b"and from a job")).unwrap();
        let mut received = [0; 28];
        peer.read_exact(&mut received).unwrap();
        assert_eq!(&received, b"from outside, and from a job");
        ctx.block_on(stream.flush()).unwrap();
        assert_eq!(stream.queued(), 0);
    });
}

#[test]
fn a_job_answers_a_deep_pipeline_in_one_go_and_still_gives_way() {
    on_every_context(|ctx| {
        for (len, expected) in [(1, 200..=512), (8192, 64..=128)] {
            let (stream, mut peer) = with_peer(&ctx);
            stream.set_queue_limit(usize::MAX);
            peer.write_all(&[0; 1000]).unwrap();
            ctx.block_on(stream.read_exact(Vec::new(), 1)).unwrap();
            let mut answered = 0;
            let serve = async {
                loop {
                    stream.read_exact(Vec::new(), 1).await.unwrap();
                    stream.queue_slice(&pattern(len)).await.unwrap();
                    answered += 1;
                }
            };
            ctx.block_on(async { assert!(poll_once(&mut Box::pin(serve)).is_pending()) });
            assert!(expected.contains(&answered), "{answered} of {len} bytes");
            stream.close();
        }
    });
}

#[test]
fn what_one_job_queues_shares_its_system_calls() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let before = ctx.counters().system_calls;
        ctx.block_on(async {
            for _ in 0..50 {
                stream.queue_slice(b"ab").await.unwrap();
            }
            stream.flush().await.unwrap();
            for _ in 0..50 {
                stream.try_queue("cde").unwrap();
            }
        });
        ctx.run();
        assert!(ctx.counters().system_calls - before < 20);
        drop(stream);
        assert_eq!(
            read_to_end(peer).unwrap(),
            ["ab".repeat(50), "cde".repeat(50)].concat().as_bytes()
        );
    });
}

#[test]
fn queued_and_ordinary_writes_of_any_size_keep_their_order() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        let (mut random, bytes) = (fastrand::Rng::with_seed(5), pattern(3 << 20));
        stream.set_queue_limit(100_000);
        ctx.block_on(async {
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let most = [0, 10, 1000, 20_000, 150_000][random.usize(..5)];
                let piece = rest.split_off(..random.usize(..=most).min(rest.len())).unwrap();
                let len = piece.len();
                match random.u8(..6) {
                    0 => ctx.submit(stream.write_all(piece.to_vec()), move |it| {
                        assert_eq!(it.unwrap().0, len)
                    }),
                    1 => ctx.submit(stream.queue(piece.to_vec()), Result::unwrap),
                    2 => stream
                        .queue(Chain::from_iter(piece.chunks(700).map(<[u8]>::to_vec)))
                        .await
                        .unwrap(),
                    3 if stream.try_queue(piece.to_vec()).is_ok() => {}
                    _ => stream.queue_slice(piece).await.unwrap(),
                }
                assert!(stream.queued() <= 150_000);
            }
            stream.shutdown().await.unwrap();
        });
        ctx.run();
        assert!(reader.join().unwrap() == bytes);
    });
}

#[test]
fn at_the_limit_a_message_waits_or_comes_back_and_one_that_gives_up_sends_nothing() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        block(&ctx, &stream);
        let refused = stream.try_queue("refused").unwrap_err();
        assert_eq!((refused.kind(), refused.into_buffer()), (ErrorKind::WouldBlock, "refused"));
        let late = ctx.block_on(stream.queue("late").cancel_after(MS)).unwrap_err();
        assert_eq!(
            (late.kind(), late.transferred(), late.into_buffer()),
            (ErrorKind::TimedOut, 0, "late")
        );
        let cancelled = started(stream.queue("cancelled"));
        stream.cancel();
        assert!(is_cancelled(&ctx.block_on(cancelled).unwrap_err()));

        let dropped = started(stream.queue_slice(b"dropped"));
        let (first, second) = (started(stream.queue("1")), started(stream.queue_slice(b"2")));
        drop(dropped);
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        ctx.block_on(second).unwrap();
        ctx.block_on(first).unwrap();
        ctx.block_on(stream.shutdown()).unwrap();
        assert!(reader.join().unwrap() == [&pattern(TOO_MUCH)[..], b"12"].concat());
    });
}

#[test]
fn a_higher_limit_lets_a_waiting_message_in() {
    on_every_context(|ctx| {
        let (stream, _silent_peer) = narrow(&ctx);
        block(&ctx, &stream);
        let waiting = ctx.spawn(started(stream.queue("more")));
        ctx.poll();
        stream.set_queue_limit(usize::MAX);
        ctx.block_on(waiting).unwrap().unwrap();
        stream.try_queue("and more").unwrap();
    });
}

#[test]
fn queued_bytes_outlive_the_last_handle() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        stream.set_queue_limit(usize::MAX);
        block(&ctx, &stream);
        stream.try_queue("end").unwrap();
        drop(stream);
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        ctx.run();
        assert!(reader.join().unwrap() == [&pattern(TOO_MUCH)[..], b"end"].concat());
    });
}

#[test]
fn a_peer_that_never_reads_is_reset_only_a_linger_after_the_last_handle() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (stream, peer) = narrow(&ctx);
        block(&ctx, &stream);
        time::advance(&ctx, FOREVER).unwrap();
        ctx.poll();
        assert!(stream.peer_addr().is_ok());
        let closed = stream.closed();
        drop(stream);
        ctx.poll();
        time::advance(&ctx, FOREVER).unwrap();
        ctx.block_on(closed).unwrap();
        assert_was_reset(peer);
    });
}

#[test]
fn a_close_sends_what_fits_and_resets_if_that_is_not_all() {
    on_every_context(|ctx| {
        let ((roomy, reader), (full, stalled)) = (with_peer(&ctx), narrow(&ctx));
        block(&ctx, &full);
        ctx.block_on(async {
            roomy.queue("goodbye").await.unwrap();
            roomy.close();
            full.close();
        });
        assert!(is_cancelled(&roomy.try_queue("more").unwrap_err()));
        ctx.run();
        assert_eq!(read_to_end(reader).unwrap(), b"goodbye");
        assert_was_reset(stalled);
    });
}

#[test]
fn a_failure_goes_to_whatever_comes_next_and_frees_the_queue() {
    on_every_context(|ctx| {
        for next in 0..5 {
            let ((stream, peer), freed) = (narrow(&ctx), Counter::default());
            stream.try_queue(freed.buffer(pattern(TOO_MUCH))).unwrap();
            ctx.poll();
            reset(peer);
            ctx.block_on(until(|| stream.queued() == 0));
            let error = match next {
                0 => stream.try_queue("next").unwrap_err().into(),
                1 => ctx.block_on(stream.queue_slice(b"next")).unwrap_err(),
                2 => ctx.block_on(stream.write_all("next")).unwrap_err().into(),
                3 => ctx.block_on(stream.flush()).unwrap_err(),
                _ => ctx.block_on(stream.shutdown()).unwrap_err(),
            };
            assert!(matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe));
            assert_eq!(freed.get(), 1);
        }
    });
}

#[test]
fn a_message_that_waits_for_room_learns_of_the_failure() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        block(&ctx, &stream);
        let waiting = started(stream.queue(pattern(1 << 20)));
        reset(peer);
        assert!(ctx.block_on(waiting).unwrap_err().into_buffer() == pattern(1 << 20));
    });
}

#[test]
fn a_job_that_blocks_holds_back_nothing_that_it_has_queued() {
    on_every_backend(|backend| {
        let ctx = shared(backend);
        let (stream, mut peer) = with_peer(&ctx);
        ctx.post(move || {
            stream.try_queue("ping").unwrap();
            peer.read_exact(&mut [0; 4]).unwrap();
        });
        thread::scope(|threads| [(); 2].map(|()| threads.spawn(|| ctx.run().unwrap())).map(drop));
        assert!(ctx.stopped());
    });
}

#[test]
fn a_cancel_or_a_close_lets_no_waiting_message_into_the_room_that_another_gave_up() {
    on_every_context(|ctx| {
        for abort in [TcpStream::cancel, TcpStream::close] {
            let (stream, _silent_peer) = narrow(&ctx);
            block(&ctx, &stream);
            stream.set_queue_limit(stream.queued() + 100);
            let waiting = [TOO_MUCH, 1].map(|len| started(stream.queue(vec![0; len])));
            abort(&stream);
            for mut queue in waiting {
                assert!(matches!(poll_once(&mut queue), Poll::Ready(Err(it)) if is_cancelled(&it)));
            }
        }
    });
}

/// A buffer too large to be copied, whose drop queues the next.
struct Part(TcpStream, usize);

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        &[0; 9000]
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        if let Some(left) = self.1.checked_sub(1) {
            self.0.try_queue(Bytes::from_owner(Self(self.0.clone(), left))).unwrap();
        }
    }
}

#[test]
fn what_is_queued_while_a_batch_is_being_flushed_goes_out_too() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        ctx.post(|| drop(Part(stream, 50)));
        ctx.run();
        assert_eq!(reader.join().unwrap().len(), 50 * 9000);
    });
}
