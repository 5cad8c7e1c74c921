//! Sending a file to a socket.

use std::io::{ErrorKind, Read};

use otus::fs::FileMessage;
use otus::net::TcpStream;

use crate::scratch::*;
use crate::support::*;

/// A connection that holds far less than `LARGE`.
fn narrow(ctx: &Ctx) -> (TcpStream, BlockingPeer) {
    let (near, far) = with_peer(ctx);
    near.set_send_buffer_size(64 * 1024).unwrap();
    (near, far)
}

/// Runs the context until it has sent everything, and gives what the peer got.
fn delivered(ctx: &Ctx, stream: &TcpStream, peer: BlockingPeer) -> Vec<u8> {
    let reader = thread::spawn(|| read_to_end(peer).unwrap());
    ctx.block_on(stream.shutdown()).unwrap();
    reader.join().unwrap()
}

#[test]
fn header_file_and_trailer_go_out_whole_between_other_writes() {
    on_every_context(|ctx| {
        let bytes = pattern(LARGE);
        let scratch = Scratch::new(&bytes);
        let file = scratch.open(&ctx);
        for (edge, offset, len) in [(0, 0, 0), (3, 9, 0), (0, 1234, 1), (300_000, 5, LARGE - 9)] {
            let ((stream, peer), edge) = (narrow(&ctx), pattern(edge));
            let message = FileMessage::new(&file, offset as u64, len);
            let _before = submitted(&*ctx, stream.write_all("<"));
            let sent = submitted(
                &*ctx,
                stream.send_file(message.header(edge.clone()).trailer(edge.clone())),
            );
            let _after = submitted(&*ctx, stream.write_all(">"));
            let expected = [b"<", &edge[..], &bytes[offset..][..len], &edge, b">"].concat();
            assert!(delivered(&ctx, &stream, peer) == expected);
            ctx.run();
            assert_eq!(sent.try_recv().unwrap().unwrap().0, expected.len() - 2);
        }
    });
}

#[test]
fn a_send_follows_the_records_that_were_queued_to_its_file() {
    on_every_context(|ctx| {
        // The first is overwritten in the cache, and the second has to grow.
        for before in [&b"stale!"[..], b""] {
            let scratch = Scratch::new(before);
            let (file, (stream, peer)) = (scratch.open(&ctx), narrow(&ctx));
            ctx.block_on(async {
                file.queue("queued").await.unwrap();
                stream.send_file(FileMessage::new(&file, 0, 6)).await.unwrap();
            });
            assert_eq!(delivered(&ctx, &stream, peer), b"queued");
        }
    });
}

#[test]
fn a_part_that_the_file_lacks_is_refused_before_the_header() {
    on_every_context(|ctx| {
        let (scratch, (stream, peer)) = (Scratch::new(b"short"), with_peer(&ctx));
        let file = scratch.open(&ctx);
        for (offset, len, kind) in [
            (1, 5, ErrorKind::UnexpectedEof),
            (u64::MAX, 1, ErrorKind::InvalidInput),
            (0, usize::MAX, ErrorKind::InvalidInput),
        ] {
            let message = FileMessage::new(&file, offset, len).header("head");
            let error = ctx.block_on(stream.send_file(message)).unwrap_err();
            assert_eq!((error.kind(), error.transferred()), (kind, 0));
        }
        assert_eq!(delivered(&ctx, &stream, peer), b"");
    });
}

#[test]
fn a_dropped_send_that_has_begun_is_finished() {
    on_every_context(|ctx| {
        let (scratch, (stream, mut peer)) = (Scratch::new(&pattern(LARGE)), narrow(&ctx));
        let message = FileMessage::new(&scratch.open(&ctx), 0, LARGE).header("<").trailer(">");
        let send = started(stream.send_file(message));
        let begun = ctx.spawn_blocking(move || peer.read_exact(&mut [0]).map(|()| peer));
        let peer = ctx.block_on(begun).unwrap().unwrap();
        drop(send);
        assert!(delivered(&ctx, &stream, peer) == [&pattern(LARGE)[..], b">"].concat());
    });
}

#[cfg(unix)]
mod unix {
    use otus::fs::File;
    use otus::is_cancelled;
    use otus::net::UnixStream;

    use super::*;

    #[test]
    fn a_cancelled_send_counts_what_the_peer_gets() {
        on_every_context(|ctx| {
            let (scratch, (stream, peer)) = (Scratch::new(&pattern(LARGE)), narrow(&ctx));
            let send = started(stream.send_file(FileMessage::new(&scratch.open(&ctx), 0, LARGE)));
            stream.cancel();
            let error = ctx.block_on(send).unwrap_err();
            assert!(is_cancelled(&error) && error.transferred() > 0);
            assert!(delivered(&ctx, &stream, peer) == pattern(LARGE)[..error.transferred()]);
        });
    }

    #[test]
    fn nothing_can_follow_a_file_that_shrank_midway() {
        on_every_context(|ctx| {
            let (scratch, (stream, peer)) = (Scratch::new(&pattern(LARGE)), narrow(&ctx));
            let file = scratch.open(&ctx);
            let send = started(stream.send_file(FileMessage::new(&file, 0, LARGE).trailer(">")));
            // Before its first bytes, the message would be refused whole.
            let begun = ctx.spawn_blocking(move || peer.peek(&mut [0]).map(|_| peer));
            let peer = ctx.block_on(begun).unwrap().unwrap();
            ctx.block_on(file.set_len(LARGE as u64 - 1)).unwrap();
            let reader = thread::spawn(|| read_to_end(peer).unwrap());
            let error = ctx.block_on(send).unwrap_err();
            assert_eq!((error.kind(), error.transferred()), (ErrorKind::UnexpectedEof, LARGE - 1));
            assert!(ctx.block_on(stream.write_all("next")).is_err());
            assert_eq!(reader.join().unwrap().len(), LARGE - 1);
        });
    }

    #[test]
    fn a_device_can_be_sent_to_a_local_socket() {
        on_every_context(|ctx| {
            let (near, far) = UnixStream::pair(&ctx).unwrap();
            let zeros = ctx.block_on(File::open(&ctx, "/dev/zero")).unwrap();
            let _sent = submitted(&*ctx, near.send_file(FileMessage::new(&zeros, 0, 100_000)));
            let (_, bytes) = ctx.block_on(far.read_exact(Vec::new(), 100_000)).unwrap();
            assert!(bytes.iter().all(|&byte| byte == 0));
        });
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_file_that_the_system_cannot_splice_is_copied() {
        on_every_context(|ctx| {
            let (stream, peer) = with_peer(&ctx);
            // Its size reads as zero, and it has no pages to lend.
            let file = ctx.block_on(File::open(&ctx, "/proc/self/cmdline")).unwrap();
            ctx.block_on(stream.send_file(FileMessage::new(&file, 1, 4))).unwrap();
            let expected = std::fs::read("/proc/self/cmdline").unwrap();
            assert_eq!(delivered(&ctx, &stream, peer), expected[1..5]);
        });
    }

    #[test]
    #[allow(unsafe_code)]
    fn a_peer_that_has_gone_raises_no_signal() {
        in_child_process(|| {
            // SAFETY: it installs no handler.
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
            on_every_context(|ctx| {
                let (scratch, (near, far)) =
                    (Scratch::new(b"body"), UnixStream::pair(&ctx).unwrap());
                far.close();
                ctx.block_on(far.closed()).unwrap();
                let message = FileMessage::new(&scratch.open(&ctx), 0, 4);
                for message in [message.clone(), message.header("head")] {
                    let error = ctx.block_on(near.send_file(message)).unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::BrokenPipe);
                }
            });
        });
    }
}
