//! What holds on every kind of stream.

use std::io::ErrorKind;

use futures_util::future::{Either, join, select};
use otus::io::{Adapter, ReadStream, ReadStreamExt, WriteStream};
use otus::{Executor, FutureExt};

use crate::kinds::*;
use crate::support::*;

const LINES: &[u8] = b"one\r\n\r\nthe third is longer than ten\r\nlast";
const FRAMES: &[u8] = b"\x03abc\x00\x0eand a long one\x05cut";

#[test]
fn a_reader_gives_each_line_and_tells_a_cut_one_from_the_end() {
    async fn check(stream: impl ReadStream) {
        let mut input = stream.reader();
        assert_eq!(input.until(b'\n', 5).await.unwrap().unwrap(), b"one\r\n");
        assert_eq!(input.until("\r\n", 2).await.unwrap().unwrap(), b"\r\n");
        let space = |piece: &[u8]| Some(piece.iter().position(u8::is_ascii_whitespace)? + 1);
        assert_eq!(input.until(space, 100).await.unwrap().unwrap(), b"the ");
        assert_eq!(
            input.until("\r\n", 100).await.unwrap().unwrap(),
            b"third is longer than ten\r\n"
        );
        assert_eq!(input.until(b'\n', 100).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        assert_eq!(input.fill().await.unwrap(), b"last");
        input.consume(4);
        assert_eq!(input.until(b'\n', 100).await.unwrap(), None);
        assert_eq!(input.fill().await.unwrap(), b"");
    }
    on_every_stream_with!(LINES, check);
}

#[test]
fn a_line_past_its_limit_is_refused_and_left_unread() {
    async fn check(stream: impl ReadStream) {
        let mut input = stream.reader();
        for limit in [0, 4, 3] {
            let error = input.until("\r\n", limit).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NotFound);
            assert!(error.to_string().contains(&format!("limit of {limit} bytes")), "{error}");
        }
        assert_eq!(input.until("", 9).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(input.until("\r\n", 5).await.unwrap().unwrap(), b"one\r\n");
    }
    on_every_stream_with!(LINES, check);
}

#[test]
fn a_reader_takes_a_frame_whole_or_not_at_all() {
    async fn check(stream: impl ReadStream) {
        let mut input = stream.reader();
        for expected in [&b"\x03abc"[..], b"\x00", b"\x0eand a long one"] {
            let length = usize::from(input.peek(1).await.unwrap()[0]);
            assert_eq!(input.exact(1 + length).await.unwrap(), expected);
        }
        assert_eq!(input.exact(0).await.unwrap(), b"");
        assert_eq!(input.exact(usize::MAX).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        assert_eq!(input.peek(6).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        assert_eq!(input.exact(4).await.unwrap(), b"\x05cut");
    }
    on_every_stream_with!(FRAMES, check);
}

#[test]
fn a_dropped_reader_gives_back_what_it_has_not_taken() {
    async fn check(stream: impl ReadStream) {
        let mut input = stream.reader();
        input.exact(2).await.unwrap();
        input.peek(13).await.unwrap();
        drop(input);
        assert_eq!(stream.read_to_end(Vec::new(), 100).await.unwrap().1, LINES[2..]);
    }
    on_every_stream_with!(LINES, check);
}

#[test]
fn reads_that_are_dropped_whenever_they_would_wait_lose_nothing() {
    async fn check(stream: impl ReadStream) {
        let mut input = stream.reader();
        for expected in LINES.split_inclusive(|&byte| byte == b'\n').take(3) {
            let line = loop {
                match select(Box::pin(input.until("\r\n", 100)), Box::pin(yield_once())).await {
                    Either::Left((line, _)) => break line.unwrap().unwrap().to_vec(),
                    Either::Right(_) => {}
                }
            };
            assert_eq!(line, expected);
        }
    }
    async fn yield_once() {
        _ = std::future::pending::<std::io::Result<()>>().cancel_after(MS / 10).await;
    }
    on_every_stream_with!(LINES, check);
}

#[test]
fn the_reads_into_a_buffer_give_the_same_on_every_stream() {
    async fn check(stream: impl ReadStream) {
        assert_eq!(
            stream.read_until(Vec::new(), "\r\n", 4).await.unwrap_err().kind(),
            ErrorKind::NotFound
        );
        assert_eq!(stream.read_until(Vec::new(), "\r\n", 5).await.unwrap().1, b"one\r\n");
        assert_eq!(stream.read_exact(Vec::new(), 15).await.unwrap().1, b"\r\nthe third is ");
        assert_eq!(stream.read_some(Vec::with_capacity(1)).await.unwrap().1, b"l");
        assert_eq!(stream.read_up_to(Vec::new(), 16).await.unwrap().1, b"onger than ten\r\n");
        let cut = stream.read_until(Vec::new(), b'\n', 100).await.unwrap_err();
        assert_eq!((cut.kind(), &cut.into_buffer()[..]), (ErrorKind::UnexpectedEof, &b"last"[..]));
    }
    on_every_stream_with!(LINES, check);
}

#[test]
fn reads_at_once_take_turns_and_each_gets_a_whole_message() {
    fn check(ctx: &Ctx, reading: impl ReadStream, writing: impl WriteStream) {
        let first = started(reading.read_until(Vec::new(), b'\n', 100));
        let second = started(reading.read_exact(Vec::new(), 6));
        let reads = ctx.spawn(join(second, first));
        for piece in ["fi", "rs", "t\ns", "eco", "nd"] {
            ctx.block_on(writing.write_all(piece)).unwrap();
            ctx.poll();
        }
        let (second, first) = ctx.block_on(reads).unwrap();
        assert_eq!((first.unwrap().1, second.unwrap().1), ("first\n".into(), "second".into()));
    }
    on_every_live_stream!(check);
}

#[test]
fn a_read_that_is_no_longer_polled_is_passed_over_and_goes_on_when_it_is() {
    fn check(ctx: &Ctx, reading: impl ReadStream, writing: impl WriteStream) {
        let parked = [
            started(reading.read_exact(Vec::new(), 5)),
            started(reading.read_exact(Vec::new(), 1)),
        ];
        ctx.block_on(async {
            let (read, _) =
                join(reading.read_exact(Vec::new(), 4), writing.write_all("pong")).await;
            assert_eq!(read.unwrap().1, b"pong");
            writing.write_all("later!").await.unwrap();
            let [first, second] = parked;
            assert_eq!(first.await.unwrap().1, b"later");
            assert_eq!(second.await.unwrap().1, b"!");
        });
    }
    on_every_live_stream!(check);
}

#[test]
fn a_read_behind_a_forgotten_one_that_holds_half_a_message_fails_with_the_cause() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let wire = Wire::default();
        let (near, far) = tcp_pair(&ctx);
        check(&ctx, near, far);
        check(&ctx, Adapter::new(&ctx, wire.clone()), wire);
    });
    fn check(ctx: &Ctx, reading: impl ReadStream, writing: impl WriteStream) {
        reading.unread(b"ha".to_vec().into());
        let parked = started(reading.read_exact(Vec::new(), 4));
        let behind = ctx.spawn(reading.recv());
        ctx.block_on(writing.write_all("lf")).unwrap();
        while !behind.is_finished() {
            otus::time::advance(ctx, 30 * MS).unwrap();
            ctx.run_for(MS / 10);
        }
        let error = ctx.block_on(behind).unwrap().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Deadlock && error.to_string().contains("no longer polled")
        );
        assert_eq!(ctx.block_on(parked).unwrap().1, b"half");
    }
}

#[test]
fn queued_messages_keep_their_order_among_writes_and_go_out_after_a_drop() {
    fn check(ctx: &Ctx, reading: impl ReadStream, writing: impl WriteStream) {
        let write = async move {
            writing.set_queue_limit(10_000);
            for piece in pattern(300_000).chunks(3000) {
                writing.queue_slice(&piece[..10]).await.unwrap();
                writing.queue(piece[10..2000].to_vec()).await.unwrap();
                writing.write_all(piece[2000..].to_vec()).await.unwrap();
                assert_eq!(writing.queued(), 0);
            }
            writing.try_queue(vec![7; 200_000]).unwrap();
        };
        let (read, ()) = ctx.block_on(join(reading.read_exact(Vec::new(), 500_000), write));
        assert!(read.unwrap().1 == [pattern(300_000), vec![7; 200_000]].concat());
    }
    on_every_live_stream!(check);
}

#[test]
fn a_write_that_is_no_longer_polled_holds_no_later_one_up() {
    fn check(ctx: &Ctx, reading: impl ReadStream, writing: impl WriteStream) {
        // More than a socket's buffers hold.
        const LEN: usize = 16 << 20;
        let _parked = started(writing.write_all(vec![1; LEN]));
        let (read, _) =
            ctx.block_on(join(reading.read_exact(Vec::new(), LEN + 3), writing.write_all("end")));
        assert!(read.unwrap().1.ends_with(b"\x01end"));
    }
    on_every_live_stream!(check);
}

#[test]
fn after_a_shutdown_more_bytes_are_a_broken_pipe_and_a_flush_or_shutdown_succeeds() {
    fn check(ctx: &Ctx, _reading: impl ReadStream, writing: impl WriteStream) {
        ctx.block_on(async {
            writing.shutdown().await.unwrap();
            assert_eq!(writing.queue("late").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
            assert_eq!(writing.write_all("late").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
            writing.flush().await.unwrap();
            writing.shutdown().await.unwrap();
        });
    }
    on_every_live_stream!(check);
}

#[test]
fn a_users_stream_queues_by_writing_until_an_adapter_gives_it_a_queue() {
    on_every_context(|ctx| {
        let wire = Wire::default();
        let adapter = Adapter::new(&ctx, wire.clone());
        ctx.block_on(async {
            wire.queue("a").await.unwrap();
            wire.queue_slice(b"b").await.unwrap();
            wire.flush().await.unwrap();
            assert_eq!(wire.try_queue("c").unwrap_err().kind(), ErrorKind::Unsupported);
            assert_eq!(wire.writes(), 2);
            for _ in 0..100 {
                adapter.try_queue("c").unwrap();
            }
            adapter.flush().await.unwrap();
            assert_eq!(wire.writes(), 3);
        });
    });
}

#[test]
fn a_read_until_that_is_made_again_finds_a_delimiter_that_the_last_one_saw_begin() {
    fn check(ctx: &Ctx, reading: impl ReadStream, writing: impl WriteStream) {
        reading.unread(b"xxab".to_vec().into());
        drop(started(reading.read_until(Vec::new(), "abc", 100)));
        // What one search has ruled out says nothing of another delimiter.
        assert_eq!(ctx.block_on(reading.read_until(Vec::new(), b'x', 100)).unwrap().1, b"x");
        drop(started(reading.read_until(Vec::new(), "abc", 100)));
        let (line, _) =
            ctx.block_on(join(reading.read_until(Vec::new(), "abc", 100), writing.write_all("c")));
        assert_eq!(line.unwrap().1, b"xabc");
    }
    on_every_live_stream!(check);
}

#[test]
fn a_reader_that_is_always_served_lets_other_jobs_run() {
    on_every_context(|ctx| {
        let wire = Wire::default();
        wire.unread(vec![b'\n'; 100_000].into());
        let (mut input, mut lines) = (wire.reader(), 0);
        let read_all = async {
            while input.until(b'\n', 1).await.is_ok() {
                lines += 1;
            }
        };
        ctx.block_on(async { assert!(poll_once(&mut Box::pin(read_all)).is_pending()) });
        assert!((1000..10_000).contains(&lines), "{lines}");
    });
}
