//! What arrived in time is not late, and a deadline still ends a wait.
//!
//! The clock is manual, so "the thread was held up" is a peer's write and then a jump of the clock,
//! with no turn of the loop in between.

use std::io::{ErrorKind, Write};
use std::net;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use otus::net::{TcpListener, TcpStream, UdpSocket};
use otus::{Executor, FutureExt, time};

use crate::support::*;
use crate::tools::yield_now;

/// Returns once the system has `bytes` for the other end.
fn deliver(mut peer: &BlockingPeer, bytes: &[u8]) {
    peer.write_all(bytes).unwrap();
    // Loopback delivers within the call on Linux. Elsewhere there is nothing to wait on.
    if cfg!(not(target_os = "linux")) {
        thread::sleep(20 * MS);
    }
}

#[test]
fn a_reply_that_came_in_time_is_read_though_the_loop_has_not_turned() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (stream, peer) = with_peer(&ctx);
        for turns_before in 0..3 {
            let read = started(Box::pin(stream.recv().cancel_after(MS)));
            (0..turns_before).for_each(|_| _ = ctx.poll());
            deliver(&peer, b"reply");
            time::advance(&ctx, FOREVER).unwrap();
            assert_eq!(&*ctx.block_on(read).unwrap().unwrap(), b"reply");
        }
    });
}

#[test]
fn no_reply_is_late_however_many_are_ready() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        // More than one wait collects, within the usual limit on descriptors.
        let (streams, peers): (Vec<_>, Vec<_>) = (0..300).map(|_| with_peer(&ctx)).unzip();
        let read = |stream: &TcpStream| {
            // The deadline is another task's, as an RPC client's is.
            let reader = ctx.spawn(stream.recv());
            ctx.spawn(time::timeout(&ctx, MS, reader))
        };
        let reads: Vec<_> = streams.iter().map(read).collect();
        ctx.poll();
        peers.iter().for_each(|mut peer| peer.write_all(b"reply").unwrap());
        deliver(&peers[0], b"");
        time::advance(&ctx, FOREVER).unwrap();
        for read in reads {
            assert_eq!(&*ctx.block_on(read).unwrap().unwrap().unwrap().unwrap().unwrap(), b"reply");
        }
    });
}

/// Reads a reply of many parts, of which only the first read starts before the deadline.
async fn count_frames(stream: &TcpStream) -> std::io::Result<usize> {
    let mut frames = 0;
    while stream.read_exact(Vec::new(), 50).await?.1 != [0; 50] {
        frames += 1;
    }
    Ok(frames)
}

#[test]
fn every_part_of_a_reply_that_came_in_time_is_read() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (stream, peer) = with_peer(&ctx);
        let reply = [vec![1; 1000 * 50], vec![0; 50]].concat();

        let scoped = started(Box::pin(count_frames(&stream).cancel_after(MS)));
        ctx.poll();
        deliver(&peer, &reply);
        time::advance(&ctx, FOREVER).unwrap();
        assert_eq!(ctx.block_on(scoped).unwrap(), 1000);

        let timed = started(Box::pin(time::timeout(&ctx, MS, count_frames(&stream))));
        ctx.poll();
        deliver(&peer, &reply);
        time::advance(&ctx, FOREVER).unwrap();
        assert_eq!(ctx.block_on(timed).unwrap().unwrap(), 1000);
    });
}

#[test]
fn a_connection_a_datagram_and_an_end_that_came_in_time_are_not_late() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let listener = TcpListener::bind(&ctx, loopback()).unwrap();
        let socket = UdpSocket::bind(&ctx, loopback()).unwrap();
        let ((stream, peer), (_, other)) = (with_peer(&ctx), std_pair());
        let accept = ctx.spawn(listener.accept().cancel_after(MS));
        let receive = ctx.spawn(socket.recv().cancel_after(MS));
        let read = ctx.spawn(stream.recv().cancel_after(MS));
        ctx.poll();
        let _client = BlockingPeer::connect(listener.local_addr().unwrap()).unwrap();
        let sender = net::UdpSocket::bind(loopback()).unwrap();
        sender.send_to(b"datagram", socket.local_addr().unwrap()).unwrap();
        drop(peer);
        deliver(&other.into(), b"");
        time::advance(&ctx, FOREVER).unwrap();
        ctx.block_on(accept).unwrap().unwrap();
        assert_eq!(&*ctx.block_on(receive).unwrap().unwrap(), b"datagram");
        assert_eq!(ctx.block_on(read).unwrap().unwrap(), None);
    });
}

#[test]
fn a_peer_that_keeps_sending_does_not_keep_a_deadline_at_bay() {
    on_every_context(|ctx| {
        let ((stream, mut peer), is_over) = (with_peer(&ctx), AtomicBool::new(false));
        let read_for_ever = async || -> std::io::Result<()> {
            loop {
                stream.read_exact(Vec::new(), 512).await?;
            }
        };
        thread::scope(|threads| {
            threads
                .spawn(|| while peer.write(&[0; 65_536]).is_ok_and(|_| !is_over.load(SeqCst)) {});
            let error = ctx.block_on(read_for_ever().cancel_after(10 * MS)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
            ctx.block_on(time::timeout(&ctx, 10 * MS, read_for_ever())).unwrap_err();
            is_over.store(true, SeqCst);
            stream.close();
            ctx.block_on(stream.closed()).unwrap();
        });
    });
}

#[test]
fn input_that_comes_after_a_timeout_is_left_for_a_read_outside_its_scope() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        let body = async {
            assert_eq!(stream.recv().await.unwrap_err().kind(), ErrorKind::TimedOut);
            deliver(&peer, b"late");
            assert_eq!(stream.recv().await.unwrap_err().kind(), ErrorKind::TimedOut);
            std::io::Result::Ok(())
        };
        ctx.block_on(body.cancel_after(MS)).unwrap();
        assert_eq!(&*ctx.block_on(stream.recv()).unwrap().unwrap(), b"late");
    });
}

#[test]
fn a_loop_that_puts_its_input_back_does_not_keep_a_timeout_at_bay() {
    on_every_context(|ctx| {
        let (stream, peer) = with_peer(&ctx);
        deliver(&peer, b"half");
        let spin = async {
            while let Ok(Some(chunk)) = stream.recv().await {
                otus::io::ReadStream::unread(&stream, chunk);
            }
        };
        ctx.block_on(time::timeout(&ctx, MS, spin)).unwrap_err();
        assert_eq!(&*ctx.block_on(stream.recv()).unwrap().unwrap(), b"half");
    });
}

#[test]
fn a_blocking_call_in_the_last_poll_of_a_timeout_is_not_under_its_deadline() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (near, far) = tcp_pair(&ctx);
        let body = async {
            // These use up the poll before the deadline, and the ordinary one after it.
            yield_now().await;
            yield_now().await;
            let reply = started(near.recv());
            ctx.wait_for(far.write_all("reply")).unwrap().unwrap();
            ctx.wait_for(reply).unwrap().unwrap().unwrap()
        };
        let timed = started(Box::pin(time::timeout(&ctx, MS, body)));
        time::advance(&ctx, FOREVER).unwrap();
        ctx.poll();
        assert_eq!(&*ctx.block_on(timed).unwrap(), b"reply");
    });
}
