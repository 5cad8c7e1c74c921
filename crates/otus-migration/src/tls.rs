//! Mutual TLS, for the gRPC server and for the service's own calls of it.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::fs;
use tokio_rustls::TlsAcceptor;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server};

use crate::Outcome;

const CONCURRENT_HANDSHAKES: usize = 64;

pub(crate) struct Pem {
    authority: Vec<u8>,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Pem {
    pub(crate) async fn load(folder: &Path) -> Outcome<Self> {
        Ok(Self {
            authority: fs::read(folder.join("ca.pem")).await?,
            certificate: fs::read(folder.join("server.pem")).await?,
            key: fs::read(folder.join("server.key")).await?,
        })
    }

    pub(crate) fn server_config(&self) -> Outcome<ServerConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&self.authority)?)?;
        let chain = vec![CertificateDer::from_pem_slice(&self.certificate)?];
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.build()?)
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(&self.key)?)?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }

    pub(crate) fn endpoint(&self, address: SocketAddr) -> Outcome<Endpoint> {
        let tls = ClientTlsConfig::new()
            .domain_name("localhost")
            .ca_certificate(Certificate::from_pem(&self.authority))
            .identity(Identity::from_pem(&self.certificate, &self.key));
        Ok(Endpoint::from_shared(format!("https://{address}"))?.tls_config(tls)?)
    }
}

/// Serves `routes` with tonic's own server and tokio-rustls, until `stop` ends.
pub async fn serve_with_tonic(
    listener: tokio::net::TcpListener,
    routes: Routes,
    config: ServerConfig,
    stop: impl Future<Output = ()>,
) -> Result<(), tonic::transport::Error> {
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let streams = TcpIncoming::from(listener)
        .with_nodelay(Some(true))
        .map_ok(move |stream| acceptor.accept(stream))
        .try_buffer_unordered(CONCURRENT_HANDSHAKES)
        .filter(|handshake| std::future::ready(handshake.is_ok()));
    Server::builder().add_routes(routes).serve_with_incoming_shutdown(streams, stop).await
}
