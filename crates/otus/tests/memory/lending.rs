//! No buffer is freed or used again while the system may still read or write it.

use std::io::{Read, Write};
use std::mem;

use otus::fs::File;

use crate::allocator::assert_no_write_after_free;
use crate::support::*;
use crate::tools::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Drop,
    Cancel,
    Close,
    Forget,
}

const ENDINGS: [Ending; 4] = [Ending::Drop, Ending::Cancel, Ending::Close, Ending::Forget];

#[cfg(unix)] // Windows lends no buffer to a receive.
#[test]
fn bytes_that_come_after_teardown_land_in_no_freed_block() {
    on_every_context(|first| {
        for ending in ENDINGS {
            assert_no_write_after_free(|| {
                let ctx = first.sibling();
                let (stream, mut peer) = with_peer(&ctx);
                let mut duplicate = stream.try_clone_to_std().unwrap();
                peer.write_all(b"early").unwrap();
                ctx.block_on(stream.read_exact(Vec::new(), 5)).unwrap();
                let read = started(stream.read_some(Vec::with_capacity(64 * 1024)));
                ctx.poll();
                match ending {
                    Ending::Drop => drop(read),
                    Ending::Cancel => (stream.cancel(), drop(read)).1,
                    Ending::Close => (stream.close(), drop(read)).1,
                    Ending::Forget => mem::forget(read),
                }
                // A forgotten read keeps its context's blocks, but this one is freed.
                drop((stream, ctx, vec![0_u8; 64 * 1024]));
                peer.write_all(b"late").unwrap();
                drop(peer);
                duplicate.set_nonblocking(false).unwrap();
                let mut late = Vec::new();
                duplicate.read_to_end(&mut late).unwrap();
                assert_eq!(late, b"late", "{ending:?}");
            });
        }
    });
}

#[test]
fn a_file_is_read_into_no_freed_buffer() {
    const LEN: usize = 4 << 20;
    on_every_context(|first| {
        let mut scratch = tempfile::NamedTempFile::new().unwrap();
        scratch.write_all(&vec![7; LEN]).unwrap();
        scratch.as_file().sync_data().unwrap();
        for ending in [Ending::Drop, Ending::Cancel, Ending::Close] {
            assert_no_write_after_free(|| {
                let ctx = first.sibling();
                let file = ctx.block_on(File::open(&ctx, scratch.path())).unwrap();
                #[cfg(target_os = "linux")]
                rustix::fs::fadvise(&scratch, 0, None, rustix::fs::Advice::DontNeed).unwrap();
                ctx.block_on(async {
                    let mut read = file.read_exact_at(Vec::with_capacity(LEN), LEN, 0);
                    _ = poll_once(&mut read);
                    yield_now().await;
                    match ending {
                        Ending::Cancel => file.cancel(),
                        Ending::Close => file.close(),
                        _ => {}
                    }
                });
                drop((file, ctx));
                // Waits for any read of the disk that is still under way.
                scratch.reopen().unwrap().read_exact(&mut vec![0; LEN]).unwrap();
            });
        }
    });
}

#[test]
fn the_peer_gets_no_byte_of_a_freed_buffer() {
    on_every_context(|first| {
        let message = pattern(2 << 20);
        for (ending, has_begun) in ENDINGS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let (ctx, freed) = (first.sibling(), Counter::default());
            let (near, peer) = std_pair();
            socket2::SockRef::from(&near).set_send_buffer_size(64 * 1024).unwrap();
            [&near, &peer].iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
            let fill = || (&near).write(&[0; 1 << 16]).ok();
            let filled: usize = if has_begun { 0 } else { std::iter::from_fn(fill).sum() };
            let stream = otus::net::TcpStream::from_std(&ctx, near).unwrap();
            let mut write = stream.write_all(freed.buffer(message.clone()));
            _ = poll_once(&mut write);
            ctx.poll();

            let mut received = Vec::new();
            ctx.block_on(async {
                match ending {
                    Ending::Drop => drop(write),
                    Ending::Cancel => (stream.cancel(), drop(write)).1,
                    Ending::Close => (stream.close(), drop(write)).1,
                    Ending::Forget => mem::forget(write),
                }
                // Makes room for the send, before the loop has turned to take it back.
                _ = (&peer).read_to_end(&mut received);
            });
            drop((stream, ctx));
            peer.set_nonblocking(false).unwrap();
            _ = (&peer).read_to_end(&mut received);
            let received = received.get(filled..).unwrap_or_default();
            assert!(message.starts_with(received), "{ending:?}, begun: {has_begun}");
            assert!(freed.get() == 1 || ending == Ending::Forget, "{ending:?} leaked its buffer");
        }
    });
}
