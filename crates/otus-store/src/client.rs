//! Connecting and logging in. The calls themselves are declared in `protocol`.

use crate::{BlockingClient, CallError, Client, Error, KeyRange};
use otus::net::TcpStream;
use otus::tls::{ClientConfig, TlsStream};
use otus::{FutureExt, Handle};
use otus_rpc::{BlockingChannel, Channel};
use std::net::SocketAddr;
use std::time::Duration;
use std::{fmt, io};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Six times as long as a server lets a watch go without an event.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// A server, and who to log in to it as.
#[derive(Clone)]
pub struct Endpoint {
    address: String,
    user: String,
    password: String,
    tls: Option<ClientConfig>,
    allows_plain_text: bool,
    timeout: Option<Duration>,
}

impl Endpoint {
    /// The server at `address`, which is `host:port`, reached without TLS. That is allowed on
    /// loopback only, unless [`allow_plain_text`](Self::allow_plain_text) is set.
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
            allows_plain_text: false,
            timeout: None,
        }
    }

    /// Uses TLS. The server's certificate must be for the host of the address.
    #[must_use]
    pub fn tls(self, config: &ClientConfig) -> Self {
        Self { tls: Some(config.clone()), ..self }
    }

    /// Lets the password and the data go to another machine without TLS.
    #[must_use]
    pub fn allow_plain_text(self, allows_plain_text: bool) -> Self {
        Self { allows_plain_text, ..self }
    }

    /// Limits each of connecting, logging in, every call, and every wait for a stream's next item.
    /// By default connecting has 10 s, and the others have 30 s.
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

    pub(crate) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub(crate) async fn log_in(&self, client: &Client) -> io::Result<()> {
        client.log_in(&self.user, &self.password).await?;
        Ok(())
    }

    async fn open(&self, handle: &Handle) -> io::Result<Channel> {
        let client = self.connect(handle).await?;
        self.log_in(&client).await?;
        Ok(client.channel().clone())
    }

    /// Makes a connection over which a secret may be sent.
    pub(crate) async fn connect(&self, handle: &Handle) -> io::Result<Client> {
        let connecting = self.dial(handle).cancel_after(self.timeout.unwrap_or(CONNECT_TIMEOUT));
        let channel = connecting.await?.with_timeout(self.timeout.unwrap_or(ANSWER_TIMEOUT));
        if self.tls.is_none() {
            // A server that expects TLS, or is no store at all, fails this before it gets a secret.
            channel.ping([]).await.map_err(|error| match error {
                CallError::Disconnected(cause) => io::Error::new(
                    cause.kind(),
                    format!("no answer in plain text, so the server may take TLS only: {cause}"),
                ),
                other => other.into(),
            })?;
        }
        Ok(Client::new(channel))
    }

    async fn dial(&self, handle: &Handle) -> io::Result<Channel> {
        let stream = TcpStream::connect_host(handle, &self.address).await?;
        stream.set_nodelay(true)?;
        let Some(config) = &self.tls else {
            check_plain_text(stream.peer_addr()?, self.allows_plain_text)?;
            return Ok(Channel::open(handle, stream));
        };
        let host = self.address.rsplit_once(':').map_or("", |(host, _port)| host);
        let host = host.trim().trim_matches(['[', ']']);
        Ok(Channel::open(handle, TlsStream::connect(handle, config, host, stream).await?))
    }
}

/// Fails if a connection without TLS at `address` may cross a network, and that was not asked for.
pub(crate) fn check_plain_text(address: SocketAddr, is_allowed: bool) -> io::Result<()> {
    if is_allowed || address.ip().to_canonical().is_loopback() {
        return Ok(());
    }
    let cause = format!(
        "{address} is beyond loopback, where passwords would cross the network unprotected: use \
         TLS, or allow plain text (--allow-plain-text)"
    );
    Err(io::Error::new(io::ErrorKind::PermissionDenied, cause))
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
        endpoint.open(handle).await.map(Self::new)
    }

    /// Removes the records in a range, and returns how many there were.
    ///
    /// It goes from the first key to the last, with one write for each page, and other writes go
    /// on in between. After a failure or a drop, the first part of the range may be gone.
    pub async fn delete_range(&self, range: KeyRange) -> Result<u64, CallError<Error>> {
        let (mut rest, mut records) = (Some(range), 0);
        while let Some(range) = rest {
            let page = self.delete_page(range).await?;
            records += page.records;
            rest = page.rest;
        }
        Ok(records)
    }
}

impl BlockingClient {
    /// Connects and logs in, as [`Client::open`] does.
    pub fn open(endpoint: &Endpoint) -> io::Result<Self> {
        BlockingChannel::open(async |handle| endpoint.open(handle).await).map(Self::new)
    }

    /// Like [`Client::delete_range`].
    pub fn delete_range(&self, range: KeyRange) -> Result<u64, CallError<Error>> {
        let (mut rest, mut records) = (Some(range), 0);
        while let Some(range) = rest {
            let page = self.delete_page(range)?;
            records += page.records;
            rest = page.rest;
        }
        Ok(records)
    }
}
