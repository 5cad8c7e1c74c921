//! Every end or error reaches a waiting read, and an end is clean only if the peer's was.

use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

#[cfg(target_os = "linux")]
use otus::Executor;

use crate::support::*;
use crate::tools::*;

#[test]
#[cfg(unix)]
fn the_end_is_read_after_many_messages_with_descriptors() {
    use otus::net::UnixStream;

    on_every_context(|ctx| {
        // The kernel's retries of one multishot receive run out at 32.
        for count in 20..70 {
            let (stream, peer) = UnixStream::pair(&ctx).unwrap();
            for _ in 0..count {
                let descriptor = std::fs::File::open("/dev/null").unwrap().into();
                ctx.block_on(peer.write_with_descriptors("x", vec![descriptor])).unwrap();
            }
            drop(peer);
            assert_eq!(ctx.block_on(stream.read_to_end(Vec::new(), 100)).unwrap().0, count);
        }
    });
}

#[test]
fn a_reset_that_races_the_first_read_is_reported() {
    if is_wine() {
        return skip("Wine 8 shows a reset that comes before any read waits as a clean end");
    }
    on_every_context(|ctx| {
        thread::scope(|threads| {
            let (sender, peers) = std::sync::mpsc::channel::<(BlockingPeer, usize)>();
            threads.spawn(|| {
                for (mut peer, spins) in peers {
                    (0..spins).for_each(|_| std::hint::spin_loop());
                    peer.write_all(b"x").unwrap();
                    reset(peer);
                }
            });
            for round in 0..rounds(200, 20_000) {
                let (stream, peer) = with_peer(&ctx);
                sender.send((peer, round % 64)).unwrap();
                (0..round % 331).for_each(|_| std::hint::spin_loop());
                let error = ctx.block_on(stream.read_to_end(Vec::new(), 10)).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::ConnectionReset);
            }
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn reads_go_on_past_urgent_data() {
    on_every_context(|ctx| {
        let (streams, peers): (Vec<_>, Vec<_>) = (0..50).map(|_| with_peer(&ctx)).unzip();
        for _ in 0..rounds(20, 200) {
            let read = |stream: &otus::net::TcpStream| ctx.spawn(stream.read_exact(Vec::new(), 4));
            let reads: Vec<_> = streams.iter().map(read).collect();
            thread::scope(|threads| {
                threads.spawn(|| {
                    for mut peer in &peers {
                        peer.write_all(b"ab").unwrap();
                        socket2::SockRef::from(peer).send_out_of_band(b"!").unwrap();
                        peer.write_all(b"cd").unwrap();
                    }
                });
                for read in reads {
                    assert_eq!(ctx.block_on(read).unwrap().unwrap().1, b"abcd");
                }
            });
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_connection_that_timed_out_under_a_write_does_not_end_cleanly() {
    on_every_context(|ctx| {
        let pairs = [false, true].map(|is_reading| {
            let (stream, mut peer) = narrow(&ctx);
            let socket = socket2::Socket::from(stream.try_clone_to_std().unwrap());
            socket.set_tcp_user_timeout(Some(50 * MS)).unwrap();
            peer.write_all(b"half a rep").unwrap();
            let read = is_reading.then(|| ctx.spawn(stream.read_to_end(Vec::new(), 100)));
            (ctx.spawn(stream.write_all(vec![0; TOO_MUCH])), read, stream, peer)
        });
        for (write, read, stream, _peer) in pairs {
            ctx.block_on(write).unwrap().unwrap_err();
            let read = read.unwrap_or_else(|| ctx.spawn(stream.read_to_end(Vec::new(), 100)));
            assert_eq!(ctx.block_on(read).unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
        }
    });
}

#[test]
fn a_reset_reaches_a_read_though_another_thread_writes() {
    on_every_backend(|backend| {
        let ctx = shared(backend);
        for _ in 0..rounds(20, 500) {
            let (stream, peer) = narrow(&ctx);
            thread::scope(|threads| {
                let read = threads.spawn(|| ctx.wait_for(stream.recv()).unwrap());
                threads.spawn(|| ctx.wait_for(stream.write_all(vec![0; TOO_MUCH])).unwrap());
                while !has_input(&peer) || ctx.counters().operations_in_flight < 2 {
                    thread::yield_now();
                }
                reset(peer);
                assert_eq!(read.join().unwrap().unwrap_err().kind(), ErrorKind::ConnectionReset);
            });
        }
    });
}

#[test]
fn a_connection_that_was_reset_does_not_go_back_to_std_as_a_clean_one() {
    if is_wine() {
        return skip("Wine 8 shows a reset that comes before any read waits as a clean end");
    }
    on_every_context(|ctx| {
        for sent in [&b"a"[..], b"and more"] {
            let (stream, mut peer) = with_peer(&ctx);
            peer.write_all(sent).unwrap();
            ctx.block_on(stream.read_exact(Vec::new(), 1)).unwrap();
            reset(peer);
            ctx.block_on(until(|| stream.peer_addr().is_err() || cfg!(windows)));
            ctx.poll();
            match ctx.block_on(stream.into_std()) {
                Ok((mut socket, mut unread)) => {
                    socket.read_to_end(&mut unread).unwrap_err();
                    assert_eq!(unread, sent[1..]);
                }
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::ConnectionReset);
                    assert!(sent.len() == 1 || cfg!(not(target_os = "linux")), "bytes were lost");
                }
            }
        }
    });
}

#[test]
fn a_cancel_after_a_close_or_a_release_does_nothing() {
    on_every_context(|ctx| {
        for releases in [false, true] {
            let (stream, mut peer) = with_peer(&ctx);
            let (mut first, second) = (started(stream.recv()), started(stream.recv()));
            peer.write_all(&pattern(70_000)).unwrap();
            drop(peer);
            ctx.block_on(until(|| ctx.counters().operations_in_flight < 2));
            if releases {
                ctx.block_on(stream.clone().into_std()).unwrap();
            } else {
                stream.close();
                assert!(poll_once(&mut first).is_ready());
            }
            stream.cancel();
            stream.close();
            assert!(otus::is_cancelled(&ctx.block_on(second).unwrap_err()));
        }
    });
}

#[test]
fn closing_a_socket_that_lingers_holds_nobody_up_and_loses_nothing() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        // Longer than the watchdog waits.
        stream.set_linger(Some(Duration::from_secs(300))).unwrap();
        let mut sent = 0;
        while let Ok((count, _)) =
            ctx.block_on(otus::FutureExt::cancel_after(stream.write_some(vec![1; 65_536]), 20 * MS))
        {
            sent += count;
        }
        let closed = stream.closed();
        drop(stream);
        ctx.block_on(closed).unwrap();
        // On Windows the cancelled write has torn the stream.
        assert!(cfg!(windows) || read_to_end(peer).unwrap().len() == sent);
    });
}

#[test]
fn the_owner_of_bytes_that_were_put_back_may_use_the_stream_as_it_is_dropped() {
    use otus::io::ReadStream;

    struct Owner(otus::net::TcpStream, Counter);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            b"ab\n"
        }
    }
    impl Drop for Owner {
        fn drop(&mut self) {
            self.0.peer_addr().unwrap();
            self.1.bump();
        }
    }

    on_every_context(|ctx| {
        let ((stream, _peer), drops) = (with_peer(&ctx), Counter::default());
        let put_back = || {
            let owner = Owner(stream.clone(), drops.clone());
            stream.unread(bytes::Bytes::from_owner(owner).into());
        };
        put_back();
        assert_eq!(ctx.block_on(stream.read_some(Vec::new())).unwrap().1, b"ab\n");
        put_back();
        put_back();
        assert_eq!(ctx.block_on(stream.read_exact(Vec::new(), 4)).unwrap().1, b"ab\na");
        assert_eq!(ctx.block_on(stream.read_until(Vec::new(), '\n', 9)).unwrap().1, b"b\n");
        assert_eq!(drops.get(), 3);
    });
}
