//! hyper on Otus: a server for any tower service, such as an axum `Router` or a tonic service, and
//! a client.
//!
//! ```no_run
//! use axum::{Router, routing::get};
//! use otus::{IoContext, compat::hyper::serve, net::TcpListener};
//!
//! let ctx = IoContext::new()?;
//! let listener = TcpListener::bind(&ctx, ([127, 0, 0, 1], 8080).into())?;
//! let app = Router::new().route("/", get(|| async { "hello" }));
//! ctx.block_on(serve(listener, app))??;
//! # std::io::Result::Ok(())
//! ```
//!
//! Each request has its client's [`Peer`] among its extensions. With the feature `axum` it also has
//! `ConnectInfo<SocketAddr>`. With the feature `tonic`, a gRPC call has its `remote_addr` and
//! `peer_certs`, and is held to its `grpc-timeout`.
//!
//! To use hyper's own builders, give them a [`Runtime`] and a [`Compat`](super::Compat).

mod runtime;

mod transport;

mod client;

mod service;

#[cfg(feature = "tonic")]
mod channel;

#[cfg(all(feature = "tonic", feature = "_tls"))]
mod grpc_tls;

mod peer;

mod frames;

mod streams;

mod progress;

mod observed;

#[cfg(feature = "tonic")]
mod grpc;

mod exchange;

mod connection;

mod server;

mod serve;

#[cfg(feature = "tower-http")]
mod files;

pub use client::Connector;
#[cfg(feature = "tower-http")]
pub use files::{Files, serve_dir};
pub use peer::Peer;
pub use runtime::Runtime;
pub use serve::{Serve, serve};
pub use server::Server;
pub use service::HttpService;
pub use transport::Transport;

/// The application protocols that both sides speak, the preferred one first.
#[cfg(feature = "_tls")]
const ALPN: [&[u8]; 2] = [b"h2", b"http/1.1"];
