//! The composed reads that live in a descriptor's queue.

use std::io::{ErrorKind, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;
use std::time::Duration;

use otus::io::{ReadStreamExt, futures::ReadUntil};
use otus::net::TcpStream;
use otus::{CancelToken, FutureExt, is_cancelled, time};

use crate::support::*;

/// A read of a line that has taken all of `"ab\r"`, and waits for more.
fn half_way(ctx: &Ctx, stream: &TcpStream, mut peer: impl Write) -> ReadUntil<Vec<u8>> {
    peer.write_all(b"ab\r").unwrap();
    let (_, arrived) = ctx.block_on(stream.read_exact(Vec::new(), 3)).unwrap();
    otus::io::ReadStream::unread(stream, arrived.into());
    started(stream.read_until(b">".to_vec(), "\r\n", 100))
}

#[test]
fn reads_of_different_kinds_complete_in_order_and_never_interleave() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let results = [
            submitted(&*ctx, stream.read_until(Vec::new(), '\n', 100)),
            submitted(&*ctx, stream.read_at_least(Vec::with_capacity(4), 4)),
            submitted(&*ctx, ReadStreamExt::read_up_to(&stream, Vec::new(), 0)),
            submitted(&*ctx, stream.read_until(Vec::new(), "--", 100)),
            submitted(&*ctx, stream.read_up_to(Vec::new(), 2)),
            submitted(&*ctx, stream.read_to_end(Vec::new(), 4)),
        ];
        for byte in b"one\nfourx-y--abrest" {
            peer.write_all(&[*byte]).unwrap();
            ctx.poll();
        }
        drop(peer);
        ctx.run();
        let texts = results.map(|result| String::from_utf8(result.try_recv().unwrap().unwrap().1));
        assert_eq!(texts.map(Result::unwrap), ["one\n", "four", "", "x-y--", "ab", "rest"]);
    });
}

#[test]
fn a_dropped_read_until_hands_its_bytes_to_the_read_behind_it() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let first = half_way(&ctx, &stream, &peer);
        let second = started(stream.read_until(Vec::new(), "\r\n", 100));
        peer.write_all(b"\n").unwrap();
        drop(first);
        assert_eq!(ctx.block_on(second).unwrap().1, b"ab\r\n");
    });
}

#[test]
fn a_cancelled_read_until_returns_its_buffer_and_the_next_finds_the_split_delimiter() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        for by_scope in [false, true] {
            let (read, token) = (half_way(&ctx, &stream, &peer), CancelToken::new());
            if by_scope {
                token.cancel()
            } else {
                stream.cancel()
            }
            let error = ctx.block_on(read.with_cancel(&token)).unwrap_err();
            assert!(is_cancelled(&error) && error.transferred() == 0);
            peer.write_all(b"\n").unwrap();
            let read = stream.read_until(error.into_buffer(), "\r\n", 100);
            assert_eq!(ctx.block_on(read).unwrap(), (4, b">ab\r\n".to_vec()));
        }
    });
}

#[test]
fn a_cancel_reaches_a_composed_read_that_was_not_polled_yet() {
    on_every_context(|ctx| {
        let (stream, _peer) = with_peer(&ctx);
        let read = ReadStreamExt::read_until(&stream, Vec::new(), '\n', 9);
        stream.cancel();
        assert!(is_cancelled(&ctx.block_on(read).unwrap_err()));
    });
}

#[test]
fn a_matcher_may_use_the_stream_and_its_panic_loses_nothing() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        peer.write_all(b"kept").unwrap();
        let (inside, (report, reported)) = (stream.clone(), mpsc::channel());
        let matcher = move |_: &[u8]| {
            report.send(inside.local_addr().unwrap()).unwrap();
            panic::resume_unwind(Box::new(()))
        };
        let read = stream.read_until(Vec::new(), matcher, 9);
        panic::catch_unwind(AssertUnwindSafe(|| ctx.block_on(read))).unwrap_err();
        assert_eq!(reported.try_recv().unwrap(), peer.peer_addr().unwrap());
        assert_eq!(ctx.block_on(stream.read_exact(Vec::new(), 4)).unwrap().1, b"kept");
    });
}

#[test]
fn a_message_far_larger_than_the_read_ahead_is_read_or_refused_whole() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        // The worst case for a search that looks back.
        let delimiter = [vec![b'a'; 10_000], vec![b'b']].concat();
        let message = [&vec![b'a'; 300_000][..], &delimiter].concat();
        let sent = message.clone();
        let sender = thread::spawn(move || peer.write_all(&sent).unwrap());
        let refused = ctx.wait_for(stream.read_until(Vec::new(), &delimiter[..], 150_000));
        assert_eq!(refused.unwrap().unwrap_err().kind(), ErrorKind::NotFound);
        let read = ctx.wait_for(stream.read_until(Vec::new(), &delimiter[..], message.len()));
        assert!(read.unwrap().unwrap().1 == message);
        sender.join().unwrap();
    });
}

#[test]
fn lines_survive_reads_that_are_dropped_whenever_they_would_wait() {
    on_every_context(|ctx| {
        let (stream, peer) = tcp_pair(&ctx);
        let mut random = fastrand::Rng::with_seed(5);
        let text: String = (0..60).map(|number| format!("line {number}\r\n")).collect();
        let (mut unsent, mut lines) = (text.as_bytes(), Vec::new());
        while lines.len() < 60 {
            let piece = unsent.split_off(..random.usize(1..12).min(unsent.len())).unwrap();
            ctx.block_on(peer.write_all(piece.to_vec())).unwrap();
            let read = stream.read_until(Vec::new(), "\r\n", 20);
            if let Ok(read) = ctx.block_on(time::timeout(&ctx, Duration::ZERO, read)) {
                lines.push(String::from_utf8(read.unwrap().1).unwrap());
            }
        }
        assert_eq!(lines, text.split_inclusive('\n').collect::<Vec<_>>());
    });
}

#[test]
fn a_cancel_reaches_a_read_of_the_trait_that_the_inbox_could_serve() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        ctx.block_on(far.write_all("abcd")).unwrap();
        ctx.block_on(near.read_exact(Vec::new(), 1)).unwrap();
        let read = otus::io::ReadStreamExt::read_exact(&near, Vec::new(), 1);
        near.cancel();
        assert!(otus::is_cancelled(&ctx.block_on(read).unwrap_err()));
        let read = otus::io::ReadStreamExt::read_exact(&near, Vec::new(), 3);
        assert_eq!(ctx.block_on(read).unwrap().1, b"bcd");
    });
}
