use std::io::ErrorKind;

use otus::io::Buffered;
use otus::{FutureExt, time};

use crate::support::*;

#[test]
fn writes_are_held_until_a_flush_or_a_full_buffer_and_the_end_reads_as_zero() {
    on_every_context(|ctx| {
        let (near, far) = tcp_pair(&ctx);
        let mut out = Buffered::with_capacity(near, 4);
        ctx.block_on(async {
            out.write("ab").await.unwrap();
            out.write(b"cd").await.unwrap();
            out.get_ref().write_all("1").await.unwrap();
            out.write("e").await.unwrap();
            out.get_ref().write_all("2").await.unwrap();
            out.flush().await.unwrap();
            assert_eq!(far.read_exact(Vec::new(), 7).await.unwrap().1, b"1abcd2e");
            out.write("longer than it holds").await.unwrap();
            out.shutdown().await.unwrap();
            assert_eq!(far.read_to_end(Vec::new(), 99).await.unwrap().1, b"longer than it holds");
            far.close();
            assert_eq!(out.get_ref().read_some(Vec::new()).await.unwrap().0, 0);
        });
    });
}

#[test]
fn a_cancelled_or_dropped_flush_neither_loses_nor_repeats_a_byte() {
    if cfg!(windows) {
        return skip("Windows lets no write follow a cancelled one");
    }
    on_every_context(|ctx| {
        let (near, peer) = with_peer(&ctx);
        near.set_send_buffer_size(32 << 10).unwrap();
        let (mut out, bytes) = (Buffered::new(near), pattern(2 << 20));
        ctx.block_on(async {
            out.write(&bytes).await.unwrap();
            let error = out.flush().cancel_after(5 * MS).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
            time::timeout(&ctx, MS, out.write("not taken")).await.unwrap_err();
            out.get_ref().set_send_buffer_size(1 << 20).unwrap();
            let reader = thread::spawn(|| read_to_end(peer).unwrap());
            out.write("end").await.unwrap();
            out.shutdown().await.unwrap();
            assert!(reader.join().unwrap() == [&bytes[..], b"end"].concat());
        });
    });
}
