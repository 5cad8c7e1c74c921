//! Queued writes on pipes, Unix streams and sockets of messages.

use futures_util::future::join;
use otus::pipe;

use crate::pipes::all_of;
use crate::support::*;

/// Queues pieces of every size, in every way, and more than the system holds.
macro_rules! assert_keeps_order {
    ($ctx:expr, $reader:expr, $writer:expr) => {
        let (bytes, mut random) = (pattern(1 << 20), fastrand::Rng::with_seed(3));
        $writer.set_queue_limit(30_000);
        let write = async {
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let most = [0, 10, 1000, 50_000][random.usize(..4)];
                let piece = rest.split_off(..random.usize(..=most).min(rest.len())).unwrap();
                match random.u8(..8) {
                    0 => _ = $writer.write_all(piece.to_vec()).await.unwrap(),
                    1 | 2 => $writer.queue(piece.to_vec()).await.unwrap(),
                    3 | 4 if $writer.try_queue(piece.to_vec()).is_ok() => {}
                    _ => $writer.queue_slice(piece).await.unwrap(),
                }
            }
            // What is still queued outlives it.
            drop($writer);
        };
        assert!($ctx.block_on(join(all_of(&$reader), write)).0 == bytes);
    };
}

#[test]
fn what_is_queued_on_a_pipe_arrives_in_order_and_before_the_end() {
    on_every_context(|ctx| {
        let (reader, writer) = pipe::pair(&ctx).unwrap();
        assert_keeps_order!(ctx, reader, writer);
    });
}

#[test]
fn the_failure_of_a_queued_write_to_a_pipe_goes_to_the_next_flush() {
    on_every_context(|ctx| {
        let (reader, writer) = pipe::pair(&ctx).unwrap();
        writer.try_queue(pattern(1 << 20)).unwrap();
        ctx.poll();
        drop(reader);
        let error = ctx.block_on(writer.flush()).unwrap_err();
        assert_eq!((error.kind(), writer.queued()), (std::io::ErrorKind::BrokenPipe, 0));
    });
}

#[test]
#[cfg(unix)]
fn what_is_queued_on_a_unix_stream_arrives_in_order_and_before_the_end() {
    on_every_context(|ctx| {
        let (reader, writer) = otus::net::UnixStream::pair(&ctx).unwrap();
        assert_keeps_order!(ctx, reader, writer);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn no_queued_message_is_joined_to_another() {
    use std::io::Read;

    use socket2::{Domain, Socket, Type};

    on_every_context(|ctx| {
        for kind in [Type::SEQPACKET, Type::DGRAM] {
            let (near, mut far) = Socket::pair(Domain::UNIX, kind, None).unwrap();
            let device = pipe::Device::adopt(&ctx, near).unwrap();
            let sizes = || [1, 16, 16, 0, 1000, 20_000].into_iter().cycle().take(900);
            let reader = std::thread::spawn(move || {
                let mut room = vec![0; 100_000];
                for size in sizes().filter(|&size| size > 0) {
                    let count = far.read(&mut room).unwrap();
                    assert!(room[..count] == pattern(size));
                }
            });
            ctx.block_on(async {
                for size in sizes() {
                    device.queue_slice(&pattern(size)).await.unwrap();
                }
                device.flush().await.unwrap();
            });
            reader.join().unwrap();
        }
    });
}

#[test]
#[cfg(unix)]
fn nothing_that_is_queued_follows_a_write_that_a_close_has_cut() {
    on_every_context(|ctx| {
        // It is always ready, so the write stops only to let others run.
        let file = tempfile::tempfile().unwrap();
        let device = pipe::Device::adopt(&ctx, file.try_clone().unwrap()).unwrap();
        let write = started(device.write_all(vec![0; 40 << 20]));
        device.try_queue("next").unwrap();
        device.close();
        let count = ctx.block_on(write).unwrap_err().transferred();
        // The queued message is lost, and a device has no reset with which to say so.
        ctx.block_on(device.closed()).unwrap_err();
        assert_eq!(file.metadata().unwrap().len(), count as u64);
    });
}
