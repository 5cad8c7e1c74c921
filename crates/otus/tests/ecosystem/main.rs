//! TLS and the adapters. Each part runs when its feature is on.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "futures-io")]
mod adapters;
#[cfg(feature = "hyper")]
mod http;
#[cfg(feature = "hyper")]
mod http_closing;
#[cfg(all(feature = "hyper", feature = "sim"))]
mod http_defaults;
#[cfg(feature = "tower-http")]
mod http_files;
#[cfg(feature = "hyper")]
mod http_idle;
#[cfg(feature = "hyper")]
mod http_peers;
#[cfg(feature = "hyper")]
mod http_rig;
#[cfg(feature = "hyper")]
mod http_shutdown;
#[cfg(feature = "hyper")]
mod http_streams;

#[cfg(feature = "_tls")]
mod authority;
#[cfg(feature = "quinn")]
mod quic;
#[cfg(feature = "_tls")]
mod tls_deadlines;
#[cfg(feature = "_tls")]
mod tls_handshake;
#[cfg(feature = "_tls")]
mod tls_queueing;
#[cfg(feature = "_tls")]
mod tls_stream;
