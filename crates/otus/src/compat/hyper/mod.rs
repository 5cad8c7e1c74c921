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
//! To use hyper's own builders, give them a [`Runtime`] and a [`Compat`](super::Compat).

mod runtime;

mod transport;

mod client;

mod service;

mod server;

pub use client::Connector;
pub use runtime::Runtime;
pub use server::{Server, serve};
pub use service::HttpService;
pub use transport::Transport;

/// The application protocols that both sides speak, the preferred one first.
#[cfg(feature = "tls")]
const ALPN: [&[u8]; 2] = [b"h2", b"http/1.1"];
