//! From a transport to a TLS stream.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use rustls::pki_types::ServerName;
use rustls::{ClientConnection, ServerConnection};

use super::config::{ClientConfig, ServerConfig};
use super::error::{failed, invalid};
use super::session::Session;
use super::stream::TlsStream;
use crate::base::error::while_doing;
use crate::base::named::operation;
use crate::driver::layer::Pieces;
use crate::executor::Handle;
use crate::io::Stream;
use crate::time;

/// A total, since a peer could otherwise hold its place by sending a byte at a time.
const LEAST_PATIENCE: Duration = Duration::from_secs(30);

impl<S: Stream> TlsStream<S> {
    /// Shakes hands as a client, and verifies that the server is `host`: a name or an IP address,
    /// with no port.
    ///
    /// It fails with [`TimedOut`](io::ErrorKind::TimedOut) if it takes longer than the context's
    /// [`linger`](crate::Builder::linger), or than 30 seconds if that is more.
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
    /// Run it in the connection's own task, where a slow client holds nobody else up. It has the
    /// same time as [`connect`](Self::connect), and a cancel or a drop leaves the transport unusable.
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

operation!(Handshake<S: Stream> => io::Result<TlsStream<S>>, |this, cx| this.0.as_mut().poll(cx));

async fn shake_hands<S: Stream>(
    handle: Handle,
    protocol: io::Result<rustls::Connection>,
    transport: S,
) -> io::Result<TlsStream<S>> {
    let mut session = Session::new(&handle.core, protocol?);
    let patience = handle.core.poller.linger().max(LEAST_PATIENCE);
    let exchange = time::timeout(&handle, patience, exchange_flights(&mut session, &transport));
    let plaintext =
        exchange.await.map_err(|error| while_doing("TLS: shaking hands", error.into()))??;
    Ok(TlsStream::new(&handle, transport, session, plaintext))
}

/// Gives the plaintext that came with the last flight.
async fn exchange_flights(session: &mut Session, transport: &impl Stream) -> io::Result<Pieces> {
    let mut plaintext = Pieces::new();
    loop {
        // After a failure, this is the alert that tells the peer why.
        let records = session.take_records().concat();
        let sent =
            if records.is_empty() { Ok(()) } else { transport.write_all(records).await.map(drop) };
        session.check()?;
        sent?;
        if !session.protocol.is_handshaking() {
            return Ok(plaintext);
        } else if session.end().is_some() {
            let message = "TLS: the peer closed the connection during the handshake";
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, message));
        }
        match transport.recv().await? {
            Some(records) => plaintext.extend(session.open(&[records])),
            None => session.cut(),
        }
    }
}
