//! On TLS too, what arrived in time is not late, and a deadline still ends a wait.

use std::io::{self, ErrorKind, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use otus::buf::{Chunk, Contents, WriteBuf};
use otus::io::{ReadStream, Stream, WriteStream};
use otus::net::TcpStream;
use otus::tls::TlsStream;
use otus::{FutureExt, time};

use crate::authority::Authority;
use crate::support::*;
use crate::tls_handshake::{BlockingPeer, Tls, with_blocking_peer};

/// Returns once the system has `bytes` for the other end.
fn deliver(peer: &mut BlockingPeer, bytes: &[u8]) {
    peer.write_all(bytes).unwrap();
    // Loopback delivers within the call on Linux. Elsewhere there is nothing to wait on.
    if cfg!(not(target_os = "linux")) {
        thread::sleep(20 * MS);
    }
}

/// Reads a reply of many parts, of which only the first read starts before the deadline.
async fn count_frames(stream: &Tls) -> io::Result<usize> {
    let mut frames = 0;
    while stream.read_exact(Vec::new(), 50).await?.1 != [0; 50] {
        frames += 1;
    }
    Ok(frames)
}

#[test]
fn every_part_of_a_reply_that_came_in_time_is_read() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (stream, mut peer) = with_blocking_peer(&ctx);
        for (frames, turns_before) in [(0, 0), (0, 2), (700, 0), (700, 2)] {
            let mut hold_up = || {
                (0..turns_before).for_each(|_| _ = ctx.poll());
                deliver(&mut peer, &[vec![1; 50 * frames], vec![0; 50]].concat());
                time::advance(&ctx, FOREVER).unwrap();
            };
            let read = started(Box::pin(count_frames(&stream).cancel_after(MS)));
            hold_up();
            assert_eq!(ctx.block_on(read).unwrap(), frames);
            let read = started(Box::pin(time::timeout(&ctx, MS, count_frames(&stream))));
            hold_up();
            assert_eq!(ctx.block_on(read).unwrap().unwrap(), frames);
        }
    });
}

#[test]
fn a_closing_alert_that_came_in_time_is_not_late() {
    on_every_context_with(MANUAL_CLOCK, |ctx| {
        let (stream, mut peer) = with_blocking_peer(&ctx);
        let read = started(Box::pin(stream.recv().cancel_after(MS)));
        peer.conn.send_close_notify();
        peer.flush().unwrap();
        deliver(&mut peer, b"");
        time::advance(&ctx, FOREVER).unwrap();
        assert!(ctx.block_on(read).unwrap().is_none());
    });
}

#[test]
fn input_that_comes_after_a_timeout_is_left_for_a_read_outside_its_scope() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_blocking_peer(&ctx);
        let body = async {
            assert_eq!(stream.recv().await.unwrap_err().kind(), ErrorKind::TimedOut);
            deliver(&mut peer, b"late");
            assert_eq!(stream.recv().await.unwrap_err().kind(), ErrorKind::TimedOut);
            std::io::Result::Ok(())
        };
        ctx.block_on(body.cancel_after(MS)).unwrap();
        assert_eq!(&*ctx.block_on(stream.recv()).unwrap().unwrap(), b"late");
    });
}

/// Reads under both kinds of deadline, until each has ended it.
fn assert_deadlines_end_reading(ctx: &Ctx, stream: &TlsStream<impl Stream>) {
    for size in [512, 200_000] {
        let read_for_ever = async || -> io::Result<()> {
            loop {
                stream.read_exact(Vec::new(), size).await?;
            }
        };
        let error = ctx.block_on(read_for_ever().cancel_after(5 * MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        ctx.block_on(time::timeout(ctx, 5 * MS, read_for_ever())).unwrap_err();
    }
}

#[test]
fn a_peer_that_keeps_sending_does_not_keep_a_deadline_at_bay() {
    on_every_context(|ctx| {
        let ((stream, mut peer), is_over) = (with_blocking_peer(&ctx), AtomicBool::new(false));
        thread::scope(|threads| {
            threads
                .spawn(|| while peer.write(&[0; 65_536]).is_ok_and(|_| !is_over.load(SeqCst)) {});
            assert_deadlines_end_reading(&ctx, &stream);
            is_over.store(true, SeqCst);
            stream.get_ref().close();
            ctx.block_on(stream.get_ref().closed()).unwrap();
        });
    });
}

type Source = Box<dyn FnMut() -> Chunk + Send>;

/// A socket, until it is given a source of input that is always ready and knows of no deadline.
#[derive(Clone)]
struct Switched(TcpStream, Arc<Mutex<Option<Source>>>);

impl ReadStream for Switched {
    type Recv = BoxFuture<'static, io::Result<Option<Chunk>>>;

    fn recv(&self) -> Self::Recv {
        let Self(socket, source) = self.clone();
        Box::pin(async move {
            let chunk = source.lock().unwrap().as_mut().map(|source| source());
            if chunk.is_some() { Ok(chunk) } else { socket.recv().await }
        })
    }

    fn unread(&self, _: Chunk) {
        unreachable!("TLS takes all that it receives");
    }
}

impl WriteStream for Switched {
    type WriteAll<B: Contents> = otus::io::futures::Write<B>;
    type Shutdown = otus::io::futures::Shutdown;

    fn write_all<B: WriteBuf>(&self, buffer: B) -> Self::WriteAll<B> {
        self.0.write_all(buffer)
    }

    fn shutdown(&self) -> Self::Shutdown {
        self.0.shutdown()
    }
}

#[test]
fn a_transport_that_is_always_ready_does_not_keep_a_deadline_at_bay() {
    on_every_context(|ctx| {
        let (ca, (tcp, mut socket)) = (Authority::new("ca"), with_peer(&ctx));
        let config = Arc::new(ca.client().build().unwrap().as_ref().clone());
        let name = "db.test".try_into().unwrap();
        let mut client = otus::tls::rustls::ClientConnection::new(config, name).unwrap();
        let client =
            thread::spawn(move || client.complete_io(&mut socket).map(|_| (client, socket)));
        let (config, transport) =
            (ca.server("db.test").build().unwrap(), Switched(tcp, Arc::default()));
        let stream = ctx.block_on(TlsStream::accept(&ctx, &config, transport.clone())).unwrap();
        let (mut client, _socket) = client.join().unwrap().unwrap();
        *transport.1.lock().unwrap() = Some(Box::new(move || {
            let mut records = Vec::new();
            client.writer().write_all(&[0; 4000]).unwrap();
            client.write_tls(&mut records).unwrap();
            records.into()
        }));
        assert_deadlines_end_reading(&ctx, &stream);
    });
}

#[test]
fn a_loop_that_puts_its_input_back_does_not_keep_a_timeout_at_bay() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_blocking_peer(&ctx);
        deliver(&mut peer, b"half");
        let spin = async {
            while let Ok(Some(chunk)) = stream.recv().await {
                stream.unread(chunk);
            }
        };
        ctx.block_on(time::timeout(&ctx, MS, spin)).unwrap_err();
        assert_eq!(&*ctx.block_on(stream.recv()).unwrap().unwrap(), b"half");
    });
}
