use std::io::Write;

use otus::net::TcpListener;
use otus::{Executor, is_cancelled};

use crate::support::*;
use crate::tools::*;

#[test]
fn close_aborts_what_is_pending_and_the_peer_sees_the_end_at_once() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let (polled, unpolled) = (started(stream.recv()), stream.write_all("never"));
        ctx.poll();
        stream.close();
        assert_eq!(read_to_end(peer).unwrap(), b"");
        assert!(is_cancelled(&ctx.block_on(polled).unwrap_err()));
        assert!(is_cancelled(&ctx.block_on(unpolled).unwrap_err()));
        assert!(ctx.block_on(stream.recv()).is_err() && stream.local_addr().is_err());
        ctx.block_on(stream.closed()).unwrap();
    });
}

#[test]
fn dropping_the_last_handle_closes_without_another_run() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let read = started(stream.recv());
        let closed = stream.closed();
        drop(stream);
        ctx.poll();
        peer.write_all(b"still open").unwrap();
        assert!(ctx.block_on(read).unwrap().is_some());
        assert_eq!(read_to_end(peer).unwrap(), b"");
        ctx.block_on(closed).unwrap();
    });
}

#[test]
fn a_closed_listeners_port_binds_again() {
    on_every_context(|ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let address = listener.local_addr().unwrap();
        let accept = submitted(&*ctx, listener.accept());
        ctx.poll();
        listener.close();
        ctx.block_on(listener.closed()).unwrap();
        TcpListener::bind(&ctx, address).unwrap();
        ctx.run();
        assert!(is_cancelled(&accept.recv().unwrap().unwrap_err()));
    });
}

#[test]
fn a_new_socket_with_a_closed_ones_number_keeps_its_bytes() {
    on_every_context(|ctx| {
        ctx.block_on(async {
            for _ in 0..50 {
                let (old, _old_peer) = with_peer(&ctx);
                let stale = started(old.recv());
                old.close();
                let (new, mut peer) = with_peer(&ctx);
                peer.write_all(b"new").unwrap();
                assert_eq!(new.read_exact(Vec::new(), 3).await.unwrap().1, b"new");
                assert!(is_cancelled(&stale.await.unwrap_err()));
            }
        });
    });
}

#[test]
fn another_thread_can_close_a_stream_with_a_write_and_a_read_in_flight() {
    on_every_context(|ctx| {
        let (stream, peer) = narrow(&ctx);
        let read = submitted(&*ctx, stream.recv());
        let write = submitted(&*ctx, stream.write_all(pattern(TOO_MUCH)));
        ctx.spawn(stream.closed());
        ctx.poll();
        let closing = thread::spawn(move || stream.close());
        ctx.run();
        closing.join().unwrap();
        assert!(is_cancelled(&read.recv().unwrap().unwrap_err()));
        let error = write.recv().unwrap().unwrap_err();
        assert!(is_cancelled(&error));
        assert_eq!(read_to_end(peer).unwrap().len(), error.transferred());
    });
}

#[cfg(unix)]
#[test]
fn what_was_queued_on_a_closed_socket_never_reaches_the_heir_of_its_number() {
    use std::os::fd::AsRawFd;
    // Alone, so that no other test takes the number.
    in_child_process(|| {
        on_every_context(|ctx| {
            let ((old, _old_peer), (source, mut peer)) = (std_pair(), std_pair());
            let number = old.as_raw_fd();
            let old = otus::net::TcpStream::from_std(&ctx, old).unwrap();
            let closed = old.closed();
            let heir = ctx.block_on(async {
                let read = started(old.recv());
                let mut writes = ["one", "two"].map(|text| old.write_all(text));
                writes.iter_mut().for_each(|write| _ = poll_once(write));
                old.close();
                // The number is released at once, or once the system has let go of it.
                let heir = loop {
                    let heir = rustix::io::fcntl_dupfd_cloexec(&source, number).unwrap();
                    if heir.as_raw_fd() == number {
                        break otus::net::TcpStream::from_std(&ctx, heir.into()).unwrap();
                    }
                    yield_now().await;
                };
                peer.write_all(b"new").unwrap();
                assert_eq!(heir.read_exact(Vec::new(), 3).await.unwrap().1, b"new");
                assert!(is_cancelled(&read.await.unwrap_err()));
                closed.await.unwrap();
                heir
            });
            drop((heir, source));
            assert_eq!(read_to_end(peer).unwrap(), b"");
        });
    });
}
