use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use otus::net::TcpListener;
use otus::time::{self, Timer};
use otus::{CancelToken, Executor, FutureExt, is_cancelled};

use crate::support::*;
use crate::tools::*;

#[test]
fn a_cancelled_read_hands_back_its_buffer_polled_yet_or_not() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let polled = started(stream.read_some(Vec::with_capacity(64)));
        let unpolled = stream.read_some(Vec::with_capacity(64));
        assert_eq!(ctx.poll(), 0);
        stream.cancel();
        peer.write_all(b"later").unwrap();
        for read in [polled, unpolled] {
            let error = ctx.block_on(read).unwrap_err();
            assert!(is_cancelled(&error) && error.transferred() == 0);
            assert_eq!(error.into_buffer().capacity(), 64);
        }
        assert_eq!(ctx.block_on(stream.read_exact(Vec::new(), 5)).unwrap().1, b"later");
    });
}

#[test]
fn an_operation_that_had_succeeded_reports_success() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let read = started(stream.recv());
        let mut write = stream.write_all("out");
        let written = poll_once(&mut write).is_ready();
        peer.write_all(b"in").unwrap();
        ctx.run();
        stream.cancel();
        assert_eq!(&ctx.block_on(read).unwrap().unwrap()[..], b"in");
        assert!(written || ctx.block_on(write).is_ok());
    });
}

#[test]
fn a_cancelled_read_exact_reports_the_bytes_that_came() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        peer.write_all(b"-abc").unwrap();
        ctx.block_on(stream.read_exact(Vec::new(), 1)).unwrap();
        let error =
            ctx.block_on(stream.read_exact(b">".to_vec(), 10).cancel_after(20 * MS)).unwrap_err();
        assert_eq!((error.kind(), error.transferred()), (ErrorKind::TimedOut, 3));
        assert_eq!(error.into_buffer(), b">abc");
    });
}

#[test]
fn a_cancelled_write_reports_exactly_what_the_peer_gets() {
    on_every_context(|ctx| {
        for by_scope in [false, true] {
            let (stream, peer) = narrow(&ctx);
            let token = CancelToken::new();
            let write = ctx.spawn(stream.write_all(pattern(TOO_MUCH)).with_cancel(&token));
            let queued = ctx.spawn(stream.write_all("queued").with_cancel(&token));
            ctx.block_on(until(|| has_input(&peer)));
            if by_scope {
                // The later one first, or it would go out as soon as the other gave way.
                queued.cancel();
                token.cancel();
            } else {
                stream.cancel();
                assert_eq!(ctx.block_on(queued).unwrap().unwrap_err().transferred(), 0);
            }
            let error = ctx.block_on(write).unwrap().unwrap_err();
            assert!(is_cancelled(&error));
            drop(stream);
            let sent = error.transferred();
            assert!(sent > 0);
            if cfg!(windows) {
                // The send that was cancelled adds up to 64 KiB, or aborts the connection.
                let mut received = Vec::new();
                let is_whole = io::Read::read_to_end(&mut &peer, &mut received).is_ok();
                assert!(!is_whole || (sent..=sent + 64 * 1024).contains(&received.len()));
                assert!(error.into_buffer().starts_with(&received));
            } else {
                assert!(read_to_end(peer).unwrap() == error.into_buffer()[..sent]);
            }
        }
    });
}

#[test]
fn a_token_cancels_only_its_own_wait_and_can_be_used_again() {
    on_every_context(|ctx| {
        let (timer, token) = (Timer::after(&ctx, FOREVER), CancelToken::new());
        let _others = [(); 2].map(|()| submitted(&*ctx, timer.wait()));
        for _ in 0..2 {
            let bound = submitted(&*ctx, timer.wait().with_cancel(&token));
            assert_eq!(ctx.poll(), 0);
            token.cancel();
            assert_eq!(ctx.poll(), 1);
            assert!(is_cancelled(&bound.recv().unwrap().unwrap_err()));
            token.reset();
        }
        assert_eq!(timer.cancel(), 2);
    });
}

#[test]
fn a_deadline_ends_only_what_overruns_it_and_the_shorter_of_two_wins() {
    on_every_context(|ctx| {
        ctx.block_on(time::sleep(&ctx, MS).cancel_after(FOREVER)).unwrap();
        for (inner, outer) in [(MS, FOREVER), (FOREVER, MS), (MS, Duration::MAX)] {
            let nap = time::sleep(&ctx, 2 * FOREVER).cancel_after(inner).cancel_after(outer);
            assert_eq!(ctx.block_on(nap).unwrap_err().kind(), ErrorKind::TimedOut);
        }
        assert_eq!(ctx.run(), 0);
    });
}

#[test]
fn a_deadline_follows_a_manual_clock() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let accept = submitted(&*ctx, listener.accept().cancel_after(FOREVER));
        assert_eq!(ctx.poll(), 0);
        time::advance(&ctx, FOREVER).unwrap();
        ctx.run();
        assert_eq!(accept.recv().unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_scope_ends_the_wait_for_operations_that_are_polled_only_when_woken() {
    on_every_context(|ctx| {
        let pairs: Vec<_> = (0..8).map(|_| with_peer(&ctx)).collect();
        let reads = || {
            pairs
                .iter()
                .map(|(stream, _)| stream.recv())
                .collect::<FuturesUnordered<_>>()
                .try_collect::<Vec<_>>()
        };
        assert_eq!(ctx.block_on(reads().cancel_after(MS)).unwrap_err().kind(), ErrorKind::TimedOut);
        let token = CancelToken::new();
        let task = ctx.spawn(reads().with_cancel(&token));
        ctx.poll();
        thread::spawn(move || token.cancel());
        assert!(is_cancelled(&ctx.block_on(task).unwrap().unwrap_err()));
    });
}

#[test]
fn a_fired_scope_fails_new_operations_unless_they_are_shielded() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        peer.write_all(b"-x").unwrap();
        ctx.block_on(stream.read_exact(Vec::new(), 1)).unwrap();
        let token = CancelToken::new();
        token.cancel();
        let body = async {
            assert!(stream.recv().await.is_err());
            assert_eq!(stream.write_all("lost").await.unwrap_err().transferred(), 0);
            stream.write_all("goodbye").shield().await?;
            stream.recv().shield().await
        };
        assert_eq!(&ctx.block_on(body.with_cancel(&token)).unwrap().unwrap()[..], b"x");
        drop(stream);
        assert_eq!(read_to_end(peer).unwrap(), b"goodbye");
    });
}

#[test]
fn a_scope_does_not_leak_into_other_jobs() {
    on_every_context(|ctx| {
        let token = CancelToken::new();
        token.cancel();
        let body = async {
            let handle = ctx.handle();
            ctx.dispatch(move || drop(started(time::sleep(&handle, FOREVER))));
            let handler = submitted(&*ctx, time::sleep(&ctx, MS));
            ctx.block_on(time::sleep(&ctx, MS))?;
            ctx.spawn(time::sleep(&ctx, MS)).shield().await??;
            handler.recv().unwrap()?;
            io::Result::Ok(time::sleep(&ctx, MS).await.is_err())
        };
        assert!(ctx.block_on(body.with_cancel(&token)).unwrap());
    });
}

#[test]
fn a_late_cancel_leaves_the_next_operation_alone() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        ctx.block_on(async {
            let mut expected = Vec::<u8>::new();
            for _ in 0..200 {
                let mut first = near.write_all("a");
                let early = poll_once(&mut first);
                near.cancel();
                let (second, first) = futures_util::future::join(near.write_all("b"), async {
                    if let std::task::Poll::Ready(result) = early { result } else { first.await }
                })
                .await;
                second.unwrap();
                expected.extend(if first.is_ok() { &b"ab"[..] } else { b"b" });
            }
            assert_eq!(far.read_exact(Vec::new(), expected.len()).await.unwrap().1, expected);
        });
    });
}

#[test]
fn a_token_fired_after_a_read_or_a_wait_has_ended_spares_their_successors() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let ((stream, mut peer), timer) = (with_peer(&ctx), Timer::after(&ctx, MS));
        let token = CancelToken::new();
        let mut read = started(Box::pin(stream.recv().with_cancel(&token)));
        let mut wait = started(Box::pin(timer.wait().with_cancel(&token)));
        peer.write_all(b"1").unwrap();
        time::advance(&ctx, MS).unwrap();
        ctx.block_on(&mut read).unwrap();
        ctx.block_on(&mut wait).unwrap();

        timer.expire_after(MS);
        let (next_read, next_wait) = (started(stream.recv()), started(timer.wait()));
        token.cancel();
        drop((read, wait));
        ctx.poll();
        peer.write_all(b"2").unwrap();
        time::advance(&ctx, MS).unwrap();
        assert_eq!(&*ctx.block_on(next_read).unwrap().unwrap(), b"2");
        ctx.block_on(next_wait).unwrap();
    });
}
