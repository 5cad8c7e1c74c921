//! A server's session as tokio-rustls's stream, which is the only thing from which tonic will take
//! a client's certificates.

use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use rustls::server::ResolvesServerCertUsingSni;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;

use super::pem::provider;
use super::stream::TlsStream;
use crate::io::Stream;

impl<S: Stream> TlsStream<S> {
    /// Shows `inspect` this session as a stream over `io`, which is only flushed. Gives `None` on
    /// a client, and while the session has records to send.
    pub(crate) fn lend_session<Io: AsyncRead + AsyncWrite + Unpin, R>(
        &self,
        io: Io,
        inspect: impl FnOnce(&tokio_rustls::server::TlsStream<Io>) -> R,
    ) -> Option<R> {
        // It makes a blank session, which takes the place of ours for the length of this call.
        let config = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .ok()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
        let mut session = self.session.lock();
        let rustls::Connection::Server(ours) = &mut session.protocol else { return None };
        if ours.wants_write() {
            return None;
        }
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let accept = pin!(acceptor.accept_with(io, |blank| mem::swap(blank, ours)));
        // The handshake is over, so this fails only if there was no blank session to swap with.
        let Poll::Ready(Ok(stream)) = accept.poll(&mut Context::from_waker(Waker::noop())) else {
            return None;
        };
        let output = inspect(&stream);
        *ours = stream.into_inner().1;
        Some(output)
    }
}
