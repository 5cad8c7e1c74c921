//! The extension behind tonic's `Request::peer_certs`, which has no constructor.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::{Connected, TcpConnectInfo};

use crate::io::Stream;
use crate::tls::TlsStream;

/// tonic's `TlsConnectInfo`, whose name it exports only along with a TLS provider.
pub(super) type TlsInfo =
    <tokio_rustls::server::TlsStream<tokio::net::TcpStream> as Connected>::ConnectInfo;

pub(super) fn tls_info(stream: &TlsStream<impl Stream>, tcp: TcpConnectInfo) -> Option<TlsInfo> {
    stream.lend_session(Addresses(tcp), Connected::connect_info)
}

/// A stream that carries no bytes, and only knows its addresses.
struct Addresses(TcpConnectInfo);

impl Connected for Addresses {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.0.clone()
    }
}

impl AsyncRead for Addresses {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        _: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Addresses {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, _: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Ok(0))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
