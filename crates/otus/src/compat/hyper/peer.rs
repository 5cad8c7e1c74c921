//! What a handler can learn of its client.

use std::any::Any;
use std::net::SocketAddr;
use std::sync::Arc;

use hyper::http::Extensions;
#[cfg(feature = "tonic")]
use tonic::transport::server::TcpConnectInfo;

use crate::server::socket_under;
#[cfg(feature = "_tls")]
use crate::{io::Stream, net::TcpStream, tls::TlsStream};

/// The client of a request: its address, and who it proved to be in the TLS handshake. The server
/// puts one among the extensions of each request.
///
/// ```
/// use axum::Extension;
/// use otus::compat::hyper::Peer;
///
/// async fn greet(Extension(peer): Extension<Peer>) -> String {
///     match peer.certificates().first() {
///         Some(der) => format!("a certificate of {} bytes", der.len()),
///         None => format!("a stranger at {:?}", peer.remote_addr()),
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Peer(Arc<Facts>);

#[derive(Clone, Debug, Default)]
struct Facts {
    remote_addr: Option<SocketAddr>,
    local_addr: Option<SocketAddr>,
    certificates: Vec<Vec<u8>>,
    server_name: Option<String>,
    alpn_protocol: Option<Vec<u8>>,
    #[cfg(all(feature = "tonic", feature = "_tls"))]
    tonic_tls: Option<super::grpc_tls::TlsInfo>,
}

impl Peer {
    /// The client's address, unless the connection is not over IP.
    pub fn remote_addr(&self) -> Option<SocketAddr> {
        self.0.remote_addr
    }

    /// The address that the client connected to, if the stream is a
    /// [`TcpStream`](crate::net::TcpStream).
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.0.local_addr
    }

    /// The client's certificates in DER form, its own first. There are none unless the server's
    /// TLS configuration asks for them.
    ///
    /// Only the first is verified. The client may append any others, so they prove nothing.
    pub fn certificates(&self) -> &[Vec<u8>] {
        &self.0.certificates
    }

    /// The name that the client asked for in its TLS handshake (SNI), if any.
    pub fn server_name(&self) -> Option<&str> {
        self.0.server_name.as_deref()
    }

    /// The application protocol that the TLS handshake agreed on (ALPN), if any.
    pub fn alpn_protocol(&self) -> Option<&[u8]> {
        self.0.alpn_protocol.as_deref()
    }

    /// Learns what it can from `stream`, and from what its listener gave as the client's `address`.
    pub(super) fn of(stream: &dyn Any, address: &dyn Any) -> Self {
        let socket = socket_under(stream);
        let peer = Self(Arc::new(Facts {
            remote_addr: address.downcast_ref().copied().or_else(|| socket?.peer_addr().ok()),
            local_addr: socket.and_then(|socket| socket.local_addr().ok()),
            ..Facts::default()
        }));
        #[cfg(feature = "_tls")]
        if let Some(stream) = stream.downcast_ref::<TlsStream<TcpStream>>() {
            return peer.after_handshake(stream);
        }
        peer
    }

    #[cfg(feature = "_tls")]
    pub(super) fn after_handshake(mut self, stream: &TlsStream<impl Stream>) -> Self {
        let facts = Arc::make_mut(&mut self.0);
        facts.certificates = stream.peer_certificates();
        facts.server_name = stream.server_name();
        facts.alpn_protocol = stream.alpn_protocol();
        #[cfg(feature = "tonic")]
        if !facts.certificates.is_empty() {
            facts.tonic_tls = super::grpc_tls::tls_info(stream, facts.tonic_tcp());
        }
        self
    }

    pub(super) fn add_to(&self, extensions: &mut Extensions) {
        extensions.insert(self.clone());
        #[cfg(feature = "axum")]
        if let Some(address) = self.remote_addr() {
            extensions.insert(axum::extract::ConnectInfo(address));
        }
    }

    /// Adds what `tonic::Request` reads.
    #[cfg(feature = "tonic")]
    pub(super) fn add_to_call(&self, extensions: &mut Extensions) {
        extensions.insert(self.0.tonic_tcp());
        #[cfg(feature = "_tls")]
        if let Some(info) = &self.0.tonic_tls {
            extensions.insert(info.clone());
        }
    }
}

#[cfg(feature = "tonic")]
impl Facts {
    fn tonic_tcp(&self) -> TcpConnectInfo {
        TcpConnectInfo { local_addr: self.local_addr, remote_addr: self.remote_addr }
    }
}
