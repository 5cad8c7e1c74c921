//! The handle of a TLS connection.

use std::fmt;
use std::sync::Arc;

use super::records::{Opener, SharedSession};
use super::session::Session;
use crate::base::mutex::Mutex;
use crate::driver::layer::{Layer, Pieces};
use crate::executor::Handle;
use crate::io::adapter::layer_on;
use crate::io::stream::{object_methods, read_methods, write_methods};
use crate::io::{Receiving, Stream};

/// A TLS connection over the transport `S`. Clones are the same connection, so one task can read
/// while another writes.
///
/// A shutdown, a close and the drop of the last clone each send the closing alert after the earlier
/// writes. Only that alert is a clean end: if the transport ends without one, reads fail with
/// [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof).
///
/// Writes are encrypted 64 KiB at a time, and what is encrypted must be sent. So a cancelled write
/// counts all that the peer will get, though the last piece may still be going out. After a write has
/// failed, every later one does.
#[derive(Clone)]
pub struct TlsStream<S: Stream> {
    object: Layer,
    pub(super) session: Arc<SharedSession>,
    transport: S,
}

read_methods!(TlsStream<S>, S: Stream);
write_methods!(TlsStream<S>, S: Stream);
object_methods!(TlsStream<S>, S: Stream);

impl<S: Stream> TlsStream<S> {
    /// `plaintext` is what came together with the end of the handshake.
    pub(super) fn new(handle: &Handle, transport: S, session: Session, plaintext: Pieces) -> Self {
        let session = Arc::new(SharedSession(Mutex::new(session)));
        let opener = Opener {
            transport: Receiving::new(transport.clone()),
            session: session.clone(),
            failure: None,
        };
        let object = layer_on(handle, transport.clone(), opener, session.clone());
        object.intake().supply(plaintext, None);
        Self { object, session, transport }
    }

    /// The stream underneath, for its addresses and options. Reading it, writing it or cancelling
    /// its writes breaks the TLS connection.
    pub fn get_ref(&self) -> &S {
        // The caller may be about to close it.
        self.object.uncork();
        &self.transport
    }

    /// The application protocol that both sides agreed on, if any.
    pub fn alpn_protocol(&self) -> Option<Vec<u8>> {
        self.session.lock().protocol.alpn_protocol().map(<[u8]>::to_vec)
    }

    /// On a server, the name that the client asked for (SNI), if any.
    pub fn server_name(&self) -> Option<String> {
        match &self.session.lock().protocol {
            rustls::Connection::Server(server) => server.server_name().map(str::to_owned),
            rustls::Connection::Client(_) => None,
        }
    }

    /// The certificates that the peer sent, in DER form. It is empty on a server that asked for none.
    ///
    /// Only the first, which is the peer's own, is verified. The peer may append any others, so
    /// never take them as proof of who it is, or of who signed its certificate.
    pub fn peer_certificates(&self) -> Vec<Vec<u8>> {
        let session = self.session.lock();
        let chain = session.protocol.peer_certificates().unwrap_or_default();
        chain.iter().map(|certificate| certificate.to_vec()).collect()
    }
}

impl<S: Stream + fmt::Debug> fmt::Debug for TlsStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsStream").field("transport", &self.transport).finish_non_exhaustive()
    }
}
