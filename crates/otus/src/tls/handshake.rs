//! From a transport to a TLS stream.

use std::io;
use std::pin::Pin;

use rustls::pki_types::ServerName;
use rustls::{ClientConnection, ServerConnection};

use super::config::{ClientConfig, ServerConfig};
use super::connection::Connection;
use super::error::{failed, invalid};
use super::named::tls_operation;
use super::session::Session;
use super::stream::TlsStream;
use crate::executor::Handle;
use crate::io::Stream;

impl<S: Stream> TlsStream<S> {
    /// Shakes hands as a client, and verifies that the server is `host`: a name or an IP address,
    /// with no port.
    ///
    /// In TLS 1.3, a server refuses a client certificate after this has succeeded, so that error
    /// comes from the first read. A cancel or a drop leaves the transport unusable.
    pub fn connect(
        handle: &Handle,
        config: &ClientConfig,
        host: &str,
        transport: S,
    ) -> Handshake<S> {
        let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let name = ServerName::try_from(bare.to_owned())
            .map_err(|_| invalid(format!("TLS: {host:?} is not a host name or an IP address")));
        let protocol =
            name.and_then(|name| ClientConnection::new(config.0.clone(), name).map_err(failed));
        Handshake(Box::pin(shake_hands(handle.clone(), protocol.map(Into::into), transport)))
    }

    /// Shakes hands as a server.
    ///
    /// A silent client makes this wait for ever, so run it in the connection's own task, under
    /// [`cancel_after`](crate::FutureExt::cancel_after). A cancel or a drop leaves the transport
    /// unusable.
    pub fn accept(handle: &Handle, config: &ServerConfig, transport: S) -> Handshake<S> {
        let mut protocol = ServerConnection::new(config.0.clone()).map_err(failed);
        if let Ok(protocol) = &mut protocol {
            // Early data can be replayed, so it must not pass for the stream's own bytes. A client
            // that is refused sends it again after the handshake.
            protocol.reject_early_data();
        }
        Handshake(Box::pin(shake_hands(handle.clone(), protocol.map(Into::into), transport)))
    }
}

/// The operation of [`TlsStream::connect`] and [`TlsStream::accept`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Handshake<S: Stream>(Pin<Box<dyn Future<Output = io::Result<TlsStream<S>>> + Send>>);

tls_operation!(Handshake<S> => io::Result<TlsStream<S>>, |this, cx| this.0.as_mut().poll(cx));

async fn shake_hands<S: Stream>(
    handle: Handle,
    protocol: io::Result<rustls::Connection>,
    transport: S,
) -> io::Result<TlsStream<S>> {
    let mut session = Session::new(protocol?);
    loop {
        // After a failure, this is the alert that tells the peer why.
        let records = session.take_records(&handle.core).concat();
        let sent =
            if records.is_empty() { Ok(()) } else { transport.write_all(records).await.map(drop) };
        session.check()?;
        sent?;
        if !session.protocol.is_handshaking() {
            return Ok(TlsStream(Connection::new(handle, transport, session)));
        } else if session.end().is_some() {
            let message = "TLS: the peer closed the connection during the handshake";
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
        }
        match transport.recv().await? {
            Some(records) => session.absorb(&handle.core, &[records]),
            None => session.cut(),
        }
    }
}
