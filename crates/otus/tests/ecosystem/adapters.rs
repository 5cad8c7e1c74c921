use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

use futures_util::future::join;
use futures_util::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use otus::compat::{Compat, CompatReader, CompatWriter};
use otus::{FutureExt, time};

use crate::support::*;

#[test]
fn a_write_goes_out_without_a_flush() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let echo = thread::spawn(move || {
            let mut request = [0; 4];
            peer.read_exact(&mut request).and_then(|()| peer.write_all(&request)).unwrap();
        });
        let (mut io, mut reply) = (Compat::new(&ctx, stream), String::new());
        ctx.block_on(io.write_all(b"ping")).unwrap();
        ctx.block_on(io.read_to_string(&mut reply)).unwrap();
        assert_eq!(reply, "ping");
        echo.join().unwrap();
    });
}

#[test]
fn bytes_accepted_before_a_cancel_and_a_drop_all_arrive() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let (mut io, piece, mut accepted) = (Compat::new(&ctx, stream), pattern(50_000), 0);
        let error = loop {
            match ctx.block_on(io.write(&piece).cancel_after(20 * MS)) {
                Ok(count) => accepted += count,
                Err(error) => break error,
            }
        };
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        drop(io);
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        ctx.run();
        assert!(reader.join().unwrap() == piece.repeat(accepted / piece.len()));
    });
}

#[test]
fn a_dropped_reader_gives_back_what_it_had_not_handed_out() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let (mut reader, mut line) = (CompatReader::new(stream.clone()), String::new());
        ctx.block_on(time::timeout(&ctx, MS, reader.fill_buf())).unwrap_err();
        peer.write_all(b"head\nbody").unwrap();
        ctx.block_on(reader.read_line(&mut line)).unwrap();
        drop(reader);
        assert_eq!(line, "head\n");
        assert_eq!(ctx.block_on(stream.read_exact(Vec::new(), 4)).unwrap().1, b"body");
    });
}

#[test]
fn the_halves_carry_a_large_message_and_its_end() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        let (mut writer, mut got) = (Compat::new(&ctx, near).into_split().1, Vec::new());
        let send = async {
            writer.write_all(&pattern(1_000_000)).await.unwrap();
            writer.close().await.unwrap();
            writer.close().await.unwrap();
            let late = async { writer.write_all(b"late").await.and(writer.flush().await) };
            late.await.unwrap_err();
        };
        ctx.block_on(join(send, CompatReader::new(far).read_to_end(&mut got))).1.unwrap();
        assert!(got == pattern(1_000_000));
    });
}

#[test]
fn small_writes_share_their_system_calls_and_a_flush_waits_for_them() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let (mut io, before) = (Compat::new(&ctx, stream.clone()), ctx.counters().system_calls);
        ctx.block_on(async {
            for piece in pattern(1000).chunks(10) {
                io.write_all(piece).await.unwrap();
            }
            io.flush().await.unwrap();
            assert_eq!(stream.queued(), 0);
        });
        assert!(ctx.counters().system_calls - before < 20);
        let mut got = [0; 1000];
        peer.read_exact(&mut got).unwrap();
        assert!(got[..] == pattern(1000));
    });
}

#[test]
fn small_writes_stop_at_a_peer_that_never_reads_and_a_flush_reports_their_failure() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        near.set_send_buffer_size(10_000).unwrap();
        let mut io = Compat::new(&ctx, near.clone());
        let fill = async {
            while io.write(&[0; 1000]).cancel_after(20 * MS).await.is_ok() {
                assert!(near.queued() <= 64 * 1024);
            }
        };
        ctx.block_on(fill);
        far.set_linger(Some(Duration::ZERO)).unwrap();
        far.close();
        ctx.block_on(io.flush()).unwrap_err();
    });
}

#[test]
fn small_writes_to_a_file_are_all_there_after_a_flush() {
    on_every_context(|ctx| {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        ctx.block_on(async {
            let file = otus::fs::File::create(&ctx, &path).await.unwrap();
            let mut writer = CompatWriter::new(&ctx, file);
            for piece in pattern(200_000).chunks(100) {
                writer.write_all(piece).await.unwrap();
            }
            writer.flush().await.unwrap();
            assert!(std::fs::read(&path).unwrap() == pattern(200_000));
        });
    });
}
