//! QUIC, by [quinn](https://docs.rs/quinn/0.11). [`server`] and [`client`] give its own `Endpoint`,
//! whose tasks, timers and socket belong to a context. They need no tokio runtime.
//!
//! ```no_run
//! use otus::{Handle, compat::quinn::server, tls::ServerConfig};
//!
//! async fn greet(io: &Handle, tls: &ServerConfig) -> Result<(), Box<dyn std::error::Error>> {
//!     let endpoint = server(io, ([0, 0, 0, 0], 4433).into(), tls.try_into()?)?;
//!     let connection = endpoint.accept().await.ok_or("closed")?.await?;
//!     connection.open_uni().await?.write_all(b"hello").await?;
//!     connection.closed().await;
//!     Ok(())
//! }
//! ```
//!
//! On Unix, an endpoint makes quinn's own system calls, and so has segmentation offload, ECN and the
//! discovery of the path's MTU wherever quinn has them. On Windows and in the simulator, it sends
//! and receives one plain datagram at a time. A reply always leaves from the address that was called.

mod plain;
#[cfg(unix)]
mod watched;

use std::io;
use std::net::{self, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{AsyncTimer, AsyncUdpSocket, Endpoint, EndpointConfig, Runtime as _};

use super::wait::Wait;
use crate::executor::{Executor, Handle};
use crate::net::UdpSocket;
use crate::{time, tls};
use plain::Plain;

/// An endpoint that listens on `address`, and can make connections too.
pub fn server(
    handle: &Handle,
    address: SocketAddr,
    config: quinn::ServerConfig,
) -> io::Result<Endpoint> {
    Runtime::new(handle).bind(address, Some(config))
}

/// An endpoint whose connections leave from `address`, such as `0.0.0.0:0`, and use `config` by default.
pub fn client(
    handle: &Handle,
    address: SocketAddr,
    config: quinn::ClientConfig,
) -> io::Result<Endpoint> {
    let mut endpoint = Runtime::new(handle).bind(address, None)?;
    endpoint.set_default_client_config(config);
    Ok(endpoint)
}

/// A context as quinn's [`Runtime`](quinn::Runtime). Give it to [`Endpoint::new`] to use a socket or
/// an [`EndpointConfig`] of your own.
#[derive(Clone, Debug)]
pub struct Runtime(Handle);

impl Runtime {
    /// Runs quinn's tasks, timers and sockets on the context of `handle`.
    pub fn new(handle: &Handle) -> Self {
        Self(handle.clone())
    }

    fn bind(
        self,
        address: SocketAddr,
        server: Option<quinn::ServerConfig>,
    ) -> io::Result<Endpoint> {
        let mut config = EndpointConfig::default();
        let socket = if self.0.core.clock.is_simulated() {
            // quinn skips packet numbers at random, and no run would replay.
            config.rng_seed(Some([0; 32]));
            Arc::new(Plain::new(UdpSocket::bind(&self.0, address)?))
        } else {
            self.wrap_udp_socket(net::UdpSocket::bind(address)?)?
        };
        Endpoint::new_with_abstract_socket(config, server, socket, Arc::new(self))
    }
}

impl quinn::Runtime for Runtime {
    fn new_timer(&self, deadline: Instant) -> Pin<Box<dyn AsyncTimer>> {
        Box::pin(Wait::new(&self.0, self.0.core.clock.at(deadline)))
    }

    fn spawn(&self, future: Pin<Box<dyn Future<Output = ()> + Send>>) {
        self.0.spawn(future);
    }

    fn wrap_udp_socket(&self, socket: net::UdpSocket) -> io::Result<Arc<dyn AsyncUdpSocket>> {
        cfg_select! {
            unix => Ok(Arc::new(watched::Watched::new(&self.0, socket)?)),
            _ => Ok(Arc::new(Plain::new(UdpSocket::from_std(&self.0, socket)?))),
        }
    }

    fn now(&self) -> Instant {
        time::now(&self.0)
    }
}

impl AsyncTimer for Wait {
    fn reset(self: Pin<&mut Self>, deadline: Instant) {
        self.get_mut().reset(deadline);
    }

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Future::poll(self, cx)
    }
}

/// It fails if the provider of `config` lacks the cipher that QUIC begins with.
impl TryFrom<&tls::ServerConfig> for quinn::ServerConfig {
    type Error = io::Error;

    fn try_from(config: &tls::ServerConfig) -> io::Result<Self> {
        let crypto = QuicServerConfig::try_from(config.0.clone()).map_err(io::Error::other)?;
        Ok(Self::with_crypto(Arc::new(crypto)))
    }
}

/// It fails if the provider of `config` lacks the cipher that QUIC begins with.
impl TryFrom<&tls::ClientConfig> for quinn::ClientConfig {
    type Error = io::Error;

    fn try_from(config: &tls::ClientConfig) -> io::Result<Self> {
        let crypto = QuicClientConfig::try_from(config.0.clone()).map_err(io::Error::other)?;
        Ok(Self::new(Arc::new(crypto)))
    }
}
