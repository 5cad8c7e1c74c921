//! What several of this suite's files use.

use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;

use bytes::Bytes;
use otus::Handle;
use otus::net::TcpStream;

use crate::support::{BlockingPeer, with_peer};

pub(crate) fn reset(peer: BlockingPeer) {
    let linger = Some(std::time::Duration::ZERO);
    match peer.simulated() {
        Some(stream) => stream.set_linger(linger).unwrap(),
        None => socket2::SockRef::from(&peer).set_linger(linger).unwrap(),
    }
}

pub(crate) async fn echo(stream: TcpStream) -> io::Result<()> {
    while let Some(chunk) = stream.recv().await? {
        stream.write_all(chunk).await?;
    }
    Ok(())
}

pub(crate) fn round_trip(peer: &mut BlockingPeer) {
    let mut reply = [0; 4];
    peer.write_all(b"ping").unwrap();
    peer.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"ping");
}

/// More than the system buffers for a `narrow` connection.
pub(crate) const TOO_MUCH: usize = 8 << 20;

pub(crate) fn narrow(handle: &Handle) -> (TcpStream, BlockingPeer) {
    let (stream, peer) = with_peer(handle);
    stream.set_send_buffer_size(64 * 1024).unwrap();
    (stream, peer)
}

pub(crate) async fn yield_now() {
    let mut yielded = false;
    poll_fn(|cx| {
        cx.waker().wake_by_ref();
        if std::mem::replace(&mut yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Keeps the loop turning until `condition` holds.
pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        yield_now().await;
    }
}

/// Whether the peer has something to read, so that a write has begun.
pub(crate) fn has_input(peer: &BlockingPeer) -> bool {
    peer.set_nonblocking(true).unwrap();
    let peeked = peer.peek(&mut [0]);
    peer.set_nonblocking(false).unwrap();
    peeked.is_ok()
}

#[derive(Clone, Default)]
pub(crate) struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub(crate) fn bump(&self) -> usize {
        self.0.fetch_add(1, SeqCst) + 1
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    pub(crate) fn bumper(&self) -> impl FnOnce() + Send + use<> {
        let counter = self.clone();
        move || _ = counter.bump()
    }

    pub(crate) fn on_drop(&self) -> Dropper {
        Dropper(self.clone(), Vec::new())
    }

    /// A buffer that is counted when it is freed.
    pub(crate) fn buffer(&self, bytes: Vec<u8>) -> Bytes {
        Bytes::from_owner(Dropper(self.clone(), bytes))
    }
}

pub(crate) struct Dropper(Counter, Vec<u8>);

impl AsRef<[u8]> for Dropper {
    fn as_ref(&self) -> &[u8] {
        &self.1
    }
}

impl Drop for Dropper {
    fn drop(&mut self) {
        // A send that outlived its buffer would deliver this.
        self.1.fill(0xDD);
        std::hint::black_box(&self.1);
        self.0.bump();
    }
}
