//! From a URI to a connection.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Uri;
use hyper::body::Body;
use hyper_util::client::legacy::Client;

use super::{Runtime, Transport};
use crate::compat::Compat;
use crate::executor::Handle;
use crate::net::TcpStream;
use crate::scope::FutureExt;
#[cfg(feature = "_tls")]
use crate::tls::{ClientConfig, TlsStream};

/// Connects to `http` URIs and, with the `tls` feature, to `https` ones. It suits hyper-util's
/// `Client` and tonic's `connect_with_connector`.
///
/// Its connections have `TCP_NODELAY` and keep-alive. A cancel or a drop abandons an attempt.
#[derive(Clone, Debug)]
pub struct Connector {
    pub(super) handle: Handle,
    connect_timeout: Duration,
    #[cfg(feature = "_tls")]
    handshake_timeout: Duration,
    /// Unless it is set, the first `https` URI loads the system's authorities.
    #[cfg(feature = "_tls")]
    tls: std::sync::Arc<async_lock::OnceCell<ClientConfig>>,
}

impl Connector {
    /// Makes connections on the context of `handle`, and trusts the system's authorities.
    pub fn new(handle: &Handle) -> Self {
        Self {
            handle: handle.clone(),
            connect_timeout: Duration::from_secs(30),
            #[cfg(feature = "_tls")]
            handshake_timeout: Duration::from_secs(10),
            #[cfg(feature = "_tls")]
            tls: Default::default(),
        }
    }

    /// How long the look-up and the TCP connection may take together, before the attempt fails
    /// with [`TimedOut`](io::ErrorKind::TimedOut); 30 seconds by default.
    #[must_use]
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        Self { connect_timeout: timeout, ..self }
    }

    /// How long the TLS handshake may take after that; 10 seconds by default.
    #[cfg(feature = "_tls")]
    #[must_use]
    pub fn handshake_timeout(self, timeout: Duration) -> Self {
        Self { handshake_timeout: timeout, ..self }
    }

    /// Uses `config` for `https`. Unless it names protocols, HTTP/2 and HTTP/1.1 are offered.
    #[cfg(feature = "_tls")]
    #[must_use]
    pub fn tls(self, config: &ClientConfig) -> Self {
        Self { tls: std::sync::Arc::new(config.or_alpn(&super::ALPN).into()), ..self }
    }

    /// A client that pools its connections, and runs them on this connector's context.
    pub fn into_client<B: Body<Data: Send> + Send>(self) -> Client<Self, B> {
        let runtime = Runtime::new(&self.handle);
        Client::builder(runtime.clone()).timer(runtime.clone()).pool_timer(runtime).build(self)
    }

    async fn connect(self, uri: Uri) -> io::Result<Transport> {
        let refuse = |why| Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        match (uri.scheme_str(), uri.host()) {
            (Some("http"), Some(host)) => {
                let stream = self.dial(&uri, host, "80").await?;
                Ok(Transport::new(Compat::new(&self.handle, stream), false))
            }
            #[cfg(feature = "_tls")]
            (Some("https"), Some(host)) => {
                let config = self.tls.get_or_try_init(|| self.system_config()).await?;
                let stream = self.dial(&uri, host, "443").await?;
                let handshake = TlsStream::connect(&self.handle, config, host, stream);
                let stream = handshake.cancel_after(self.handshake_timeout).await?;
                let is_http2 = stream.alpn_protocol().is_some_and(|protocol| protocol == b"h2");
                Ok(Transport::new(Compat::new(&self.handle, stream), is_http2))
            }
            #[cfg(not(feature = "_tls"))]
            (Some("https"), _) => refuse("https needs the tls feature of otus"),
            _ => refuse("a URI must start with http:// or https:// and a host"),
        }
    }

    async fn dial(&self, uri: &Uri, host: &str, usual_port: &str) -> io::Result<TcpStream> {
        // `Uri::port` would pass off a port that is out of range as none.
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let address = authority.rsplit('@').next().unwrap_or_default();
        let port = address.strip_prefix(host).and_then(|rest| rest.strip_prefix(':'));
        let port = port.filter(|port| !port.is_empty()).unwrap_or(usual_port);
        let target = format!("{host}:{port}");
        let connect = TcpStream::connect_host(&self.handle, &target);
        let stream = connect.cancel_after(self.connect_timeout).await?;
        stream.set_service_defaults()?;
        Ok(stream)
    }

    #[cfg(feature = "_tls")]
    async fn system_config(&self) -> io::Result<ClientConfig> {
        let load = || ClientConfig::builder().alpn(super::ALPN).build();
        crate::driver::blocking::Call::abandonable(&self.handle.core, load).await
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = Transport;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Transport>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}
