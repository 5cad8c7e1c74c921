//! Connecting and logging in. The calls themselves are declared in `protocol`.

use crate::{BlockingClient, Client};
use otus::net::TcpStream;
use otus::tls::{ClientConfig, TlsStream};
use otus::{FutureExt, Handle};
use otus_rpc::{BlockingChannel, Channel};
use std::time::Duration;
use std::{fmt, io};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A server, and who to log in to it as.
#[derive(Clone)]
pub struct Endpoint {
    address: String,
    user: String,
    password: String,
    tls: Option<ClientConfig>,
    timeout: Option<Duration>,
}

impl Endpoint {
    /// The server at `address`, which is `host:port`, reached without TLS.
    pub fn new(
        address: impl Into<String>,
        user: impl Into<String>,
        password: impl Into<String>,
    ) -> Self {
        Self {
            address: address.into(),
            user: user.into(),
            password: password.into(),
            tls: None,
            timeout: None,
        }
    }

    /// Uses TLS. The server's certificate must be for the host of the address.
    #[must_use]
    pub fn tls(self, config: &ClientConfig) -> Self {
        Self { tls: Some(config.clone()), ..self }
    }

    /// Limits each of connecting, logging in, every call, and every wait for a stream's next item.
    /// By default connecting has 10 s, a call has 30 s, and a stream may be silent for ever.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// The server's address.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The user's name.
    pub fn user(&self) -> &str {
        &self.user
    }

    async fn log_in(&self, handle: &Handle) -> io::Result<Channel> {
        let connecting = self.connect(handle).cancel_after(self.timeout.unwrap_or(CONNECT_TIMEOUT));
        let mut channel = connecting.await?;
        if let Some(timeout) = self.timeout {
            channel = channel.with_timeout(timeout);
        }
        Client::new(channel.clone()).log_in(&self.user, &self.password).await?;
        Ok(channel)
    }

    async fn connect(&self, handle: &Handle) -> io::Result<Channel> {
        let stream = TcpStream::connect_host(handle, &self.address).await?;
        stream.set_nodelay(true)?;
        let Some(config) = &self.tls else { return Ok(Channel::open(handle, stream)) };
        let host = self.address.rsplit_once(':').map_or("", |(host, _port)| host);
        let host = host.trim().trim_matches(['[', ']']);
        Ok(Channel::open(handle, TlsStream::connect(handle, config, host, stream).await?))
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("address", &self.address)
            .field("user", &self.user)
            .field("tls", &self.tls.is_some())
            .finish_non_exhaustive()
    }
}

impl Client {
    /// Connects and logs in. A cancel or a drop abandons the attempt.
    ///
    /// If the login fails, the error [holds](io::Error::downcast) a
    /// [`CallError<Error>`](crate::CallError).
    pub async fn open(handle: &Handle, endpoint: &Endpoint) -> io::Result<Self> {
        endpoint.log_in(handle).await.map(Self::new)
    }
}

impl BlockingClient {
    /// Connects and logs in, as [`Client::open`] does.
    pub fn open(endpoint: &Endpoint) -> io::Result<Self> {
        BlockingChannel::open(async |handle| endpoint.log_in(handle).await).map(Self::new)
    }
}
