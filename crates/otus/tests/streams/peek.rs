//! Looking at input without consuming it.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use otus::is_cancelled;

use crate::support::*;

#[test]
fn a_peek_waits_for_bytes_and_leaves_them_for_the_read_behind_it() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let peeks = [submitted(&*ctx, stream.peek()), submitted(&*ctx, stream.peek())];
        let read = submitted(&*ctx, stream.read_exact(Vec::new(), 5));
        peer.write_all(b"hello").unwrap();
        ctx.run();
        for peek in peeks {
            assert_eq!(&peek.try_recv().unwrap().unwrap().unwrap()[..], b"hello");
        }
        assert_eq!(read.try_recv().unwrap().unwrap().1, b"hello");
    });
}

#[test]
fn peeking_before_every_read_changes_nothing_in_a_long_stream() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let writer = thread::spawn(move || peer.write_all(&pattern(1 << 20)).unwrap());
        let mut all = Vec::new();
        while let Some(shown) = ctx.block_on(stream.peek()).unwrap() {
            assert_eq!(ctx.block_on(stream.recv()).unwrap().unwrap(), shown);
            all.extend_from_slice(&shown);
        }
        assert_eq!(ctx.block_on(stream.recv()).unwrap(), None);
        assert!(all == pattern(1 << 20));
        writer.join().unwrap();
    });
}

#[test]
fn a_peek_leaves_a_reset_for_the_next_read() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let peek = started(stream.peek());
        socket2::SockRef::from(&peer).set_linger(Some(Duration::ZERO)).unwrap();
        drop(peer);
        assert_eq!(ctx.block_on(peek).unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert_eq!(ctx.block_on(stream.recv()).unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_cancelled_or_dropped_peek_loses_nothing() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let cancelled = started(stream.peek());
        stream.cancel();
        assert!(is_cancelled(&ctx.block_on(cancelled).unwrap_err()));
        let (dropped, read) = (started(stream.peek()), started(stream.recv()));
        peer.write_all(b"kept").unwrap();
        ctx.poll();
        drop(dropped);
        assert_eq!(&ctx.block_on(read).unwrap().unwrap()[..], b"kept");
    });
}

#[test]
fn into_std_returns_the_bytes_that_were_peeked_at() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        peer.write_all(b"GET").unwrap();
        ctx.block_on(stream.peek()).unwrap();
        assert_eq!(ctx.block_on(stream.into_std()).unwrap().1, b"GET");
    });
}

#[cfg(unix)]
#[test]
fn a_unix_stream_peeks_at_bytes_and_at_the_end() {
    on_every_context(|ctx| {
        let (stream, peer) = otus::net::UnixStream::pair(&ctx).unwrap();
        let peek = started(stream.peek());
        ctx.block_on(peer.write_all("hi")).unwrap();
        drop(peer);
        assert_eq!(ctx.block_on(peek).unwrap(), ctx.block_on(stream.recv()).unwrap());
        assert_eq!(ctx.block_on(stream.peek()).unwrap(), None);
        assert_eq!(ctx.block_on(stream.recv()).unwrap(), None);
    });
}
