//! Otus's own socket, for where quinn cannot make its calls.

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};

use crate::base::error::is_cancelled;
use crate::base::mutex::Mutex;
use crate::net::UdpSocket;
use crate::net::datagram::RecvFromTo;

#[derive(Debug)]
pub(super) struct Plain {
    socket: UdpSocket,
    receive: Mutex<RecvFromTo>,
}

impl Plain {
    pub(super) fn new(socket: UdpSocket) -> Self {
        Self { receive: Mutex::new(socket.recv_from_to()), socket }
    }
}

impl AsyncUdpSocket for Plain {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        let from = transmit.src_ip.filter(|address| !address.is_unspecified());
        match self.socket.send_now(transmit.contents, from, transmit.destination) {
            Err(error) if is_cancelled(&error) => Err(error),
            // To QUIC, a datagram that finds no room or no route is one that was lost on the way.
            _ => Ok(()),
        }
    }

    fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        details: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let mut receive = self.receive.lock();
        loop {
            let received = ready!(Pin::new(&mut *receive).poll(cx));
            *receive = self.socket.recv_from_to();
            match received {
                Ok((bytes, addr, called)) if bytes.len() <= buffers[0].len() => {
                    let len = bytes.len();
                    buffers[0][..len].copy_from_slice(&bytes);
                    details[0] =
                        RecvMeta { addr, len, stride: len, ecn: None, dst_ip: Some(called) };
                    return Poll::Ready(Ok(1));
                }
                Err(error) if is_cancelled(&error) => return Poll::Ready(Err(error)),
                // It is about one datagram or one peer, and quinn would end the endpoint for it.
                _ => {}
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

#[derive(Debug)]
struct AlwaysWritable;

impl UdpPoller for AlwaysWritable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
