//! The same event gives the same error everywhere.

use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

use otus::net::{TcpListener, TcpStream};
use otus::{FutureExt, is_cancelled, time};
use socket2::SockRef;

use crate::support::*;

fn reset(peer: BlockingPeer) {
    match peer.simulated() {
        Some(stream) => stream.set_linger(Some(Duration::ZERO)).unwrap(),
        None => SockRef::from(&peer).set_linger(Some(Duration::ZERO)).unwrap(),
    }
}

/// Starts a write that the system cannot finish until the peer reads.
fn stalled_write(ctx: &Ctx, stream: &TcpStream) -> otus::io::futures::Write<Vec<u8>> {
    stream.set_send_buffer_size(64 * 1024).unwrap();
    let write = started(stream.write_all(vec![7; 8 << 20]));
    ctx.block_on(time::sleep(ctx, MS)).unwrap();
    write
}

#[test]
fn a_local_close_is_a_cancel_and_a_remote_one_is_a_reset() {
    on_every_context(|ctx| {
        let (stream, _peer) = with_peer(&ctx);
        let (read, write) = (started(stream.recv()), stalled_write(&ctx, &stream));
        stream.close();
        assert!(is_cancelled(&ctx.block_on(read).unwrap_err()));
        assert!(is_cancelled(&ctx.block_on(write).unwrap_err()));

        let (stream, peer) = with_peer(&ctx);
        let read = started(stream.recv());
        reset(peer);
        assert_eq!(ctx.block_on(read).unwrap_err().kind(), ErrorKind::ConnectionReset);

        let (stream, peer) = with_peer(&ctx);
        let write = stalled_write(&ctx, &stream);
        reset(peer);
        assert_eq!(ctx.block_on(write).unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_write_after_a_shutdown_is_a_broken_pipe() {
    on_every_context(|ctx| {
        let (stream, _peer) = with_peer(&ctx);
        ctx.block_on(stream.shutdown()).unwrap();
        assert_eq!(ctx.block_on(stream.write_all("x")).unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_cancelled_read_spares_a_write_that_is_under_way() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let write = stalled_write(&ctx, &stream);
        let error = ctx.block_on(stream.recv().cancel_after(MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        peer.write_all(b"x").unwrap();
        let reader = thread::spawn(|| read_to_end(peer).unwrap().len());
        let (count, _) = ctx.block_on(write).unwrap();
        assert_eq!(&ctx.block_on(stream.recv()).unwrap().unwrap()[..], b"x");
        drop(stream);
        assert_eq!(reader.join().unwrap(), count);
    });
}

#[test]
fn no_write_follows_a_cancelled_one_whose_count_is_in_doubt() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let write = stalled_write(&ctx, &stream);
        let error = ctx.block_on(write.cancel_after(50 * MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        let reader = thread::spawn(|| read_to_end(peer));
        let next = ctx.block_on(stream.write_all("next"));
        drop(stream);
        let received = reader.join().unwrap();
        match next {
            Ok(_) => assert!(received.unwrap()[error.transferred()..] == *b"next"),
            Err(refusal) => {
                assert_eq!((refusal.kind(), cfg!(windows)), (ErrorKind::BrokenPipe, true))
            }
        }
    });
}

#[cfg(windows)]
#[test]
fn a_cancelled_write_fails_every_kind_of_later_one() {
    use otus::fs::{File, FileMessage};

    on_every_context(|ctx| {
        let (stream, _peer) = with_peer(&ctx);
        let (write, queued) = (stalled_write(&ctx, &stream), started(stream.write_all("queued")));
        assert_eq!(
            ctx.block_on(write.cancel_after(50 * MS)).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        let file = ctx.block_on(File::open(&ctx, std::env::current_exe().unwrap())).unwrap();
        let chain = otus::buf::Chain::from_iter(["two", "pieces"].map(bytes::Bytes::from));
        let refusals = [
            ctx.block_on(queued).unwrap_err().kind(),
            ctx.block_on(stream.write_some("some")).unwrap_err().kind(),
            ctx.block_on(stream.write_all(chain)).unwrap_err().kind(),
            ctx.block_on(stream.send_file(FileMessage::new(&file, 0, 10))).unwrap_err().kind(),
            ctx.block_on(stream.shutdown()).unwrap_err().kind(),
        ];
        assert_eq!(refusals, [ErrorKind::BrokenPipe; 5]);
    });
}

#[test]
fn a_write_dropped_while_the_buffers_are_full_leaves_the_stream_usable() {
    on_every_context(|ctx| {
        let (near, peer) = std_pair();
        near.set_nonblocking(true).unwrap();
        let filled: usize = std::iter::from_fn(|| (&near).write(&[0; 1 << 16]).ok()).sum();
        let stream = TcpStream::from_std(&ctx, near).unwrap();
        _ = ctx.block_on(time::timeout(&ctx, 5 * MS, stream.write_all("whole")));
        let reader = thread::spawn(|| read_to_end(peer).unwrap());
        ctx.block_on(stream.write_all(", next")).unwrap();
        drop(stream);
        let received = reader.join().unwrap();
        assert!(matches!(&received[filled..], b", next" | b"whole, next"));
    });
}

#[test]
fn both_ends_of_an_awaited_connection_can_shut_down() {
    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let accept = started(listener.accept());
        let client =
            ctx.block_on(TcpStream::connect(&ctx, listener.local_addr().unwrap())).unwrap();
        let server = ctx.block_on(accept).unwrap().0;
        for (writer, reader) in [(&client, &server), (&server, &client)] {
            let read = started(reader.recv());
            ctx.block_on(writer.shutdown()).unwrap();
            assert!(ctx.block_on(read).unwrap().is_none());
        }
    });
}

#[test]
fn closing_with_a_read_pending_ends_the_stream_cleanly() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let _read = started(stream.recv());
        ctx.poll();
        stream.close();
        ctx.block_on(stream.closed()).unwrap();
        assert_eq!(peer.read(&mut [0]).unwrap(), 0);
    });
}
