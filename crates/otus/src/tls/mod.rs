//! TLS 1.2 and 1.3 over any [`Stream`](crate::io::Stream), on rustls.
//!
//! ```no_run
//! use otus::net::TcpStream;
//! use otus::tls::{ClientConfig, Roots, TlsStream};
//!
//! # async fn call(io: &otus::Handle, address: std::net::SocketAddr) -> std::io::Result<()> {
//! let config = ClientConfig::builder().roots(Roots::from_pem_file("ca.pem")?).build()?;
//! let tcp = TcpStream::connect(io, address).await?;
//! let stream = TlsStream::connect(io, &config, "example.com", tcp).await?;
//! stream.write_all("ping").await?;
//! stream.shutdown().await?;
//! while let Some(chunk) = stream.recv().await? {
//!     println!("{chunk:?}");
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A failure of the protocol or of verification is
//! [`InvalidData`](std::io::ErrorKind::InvalidData), and its
//! [`source`](std::error::Error::source) is the [`rustls::Error`].

// Each module imports only from those above it.
mod error;

mod sections;

mod pem;

mod config;

mod collector;

mod session;

mod records;

mod stream;

mod handshake;

#[cfg(feature = "tonic")]
mod lend;

pub use config::{ClientBuilder, ClientConfig, ServerBuilder, ServerConfig};
pub use handshake::Handshake;
pub use pem::{Identity, Roots};
pub use rustls;
pub use stream::TlsStream;
