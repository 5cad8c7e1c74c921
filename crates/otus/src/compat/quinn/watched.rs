//! A socket on which quinn makes its own calls, while Otus waits for its readiness.

use std::io::{self, IoSliceMut};
use std::net::{SocketAddr, UdpSocket};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use quinn::udp::{RecvMeta, Transmit, UdpSocketState};
use quinn::{AsyncUdpSocket, UdpPoller};

use crate::base::mutex::Mutex;
use crate::executor::Handle;
use crate::pipe::{Ready, Watcher, Writable};

#[derive(Debug)]
pub(super) struct Watched {
    socket: UdpSocket,
    calls: UdpSocketState,
    watcher: Watcher,
    /// The wait for input, once a receive has taken all that there was.
    readable: Mutex<Option<Ready>>,
    /// A send has found no room, and no wait for room has ended since.
    is_full: AtomicBool,
}

impl Watched {
    pub(super) fn new(handle: &Handle, socket: UdpSocket) -> io::Result<Self> {
        let (calls, watcher) =
            (UdpSocketState::new((&socket).into())?, Watcher::new(handle, &socket)?);
        Ok(Self { socket, calls, watcher, readable: Mutex::new(None), is_full: false.into() })
    }
}

impl AsyncUdpSocket for Watched {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(Room { socket: self, writable: None })
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        // Its only error is `WouldBlock`.
        let sent = self.calls.send((&self.socket).into(), transmit);
        sent.inspect_err(|_| self.is_full.store(true, Relaxed))
    }

    fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        details: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let mut readable = self.readable.lock();
        loop {
            if let Some(wait) = &mut *readable {
                ready!(Pin::new(wait).poll(cx))?;
            }
            // An error is about one datagram or one peer, and quinn would end the endpoint for it.
            let count = self.calls.recv((&self.socket).into(), buffers, details).unwrap_or(0);
            *readable = (count < buffers.len()).then(|| self.watcher.readable());
            if count > 0 {
                return Poll::Ready(Ok(count));
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.calls.max_gso_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.calls.gro_segments()
    }

    fn may_fragment(&self) -> bool {
        self.calls.may_fragment()
    }
}

/// One connection's wait for room to send.
#[derive(Debug)]
struct Room {
    socket: Arc<Watched>,
    writable: Option<Writable>,
}

impl UdpPoller for Room {
    fn poll_writable(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, writable } = self.get_mut();
        if writable.is_some() || socket.is_full.load(Relaxed) {
            let wait = writable.get_or_insert_with(|| socket.watcher.writable());
            let result = ready!(Pin::new(wait).poll(cx));
            *writable = None;
            socket.is_full.store(false, Relaxed);
            result?;
        }
        Poll::Ready(Ok(()))
    }
}
