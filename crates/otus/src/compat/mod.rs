//! Adapters to other crates' traits. They need no other runtime.
//!
//! | Feature | Adds |
//! |---|---|
//! | `tokio-io` | tokio's `AsyncRead`, `AsyncBufRead` and `AsyncWrite` on `Compat` and its halves |
//! | `futures-io` | The same three traits of the futures crate |
//! | `hyper` | hyper's I/O traits on `Compat`, and a server and a client in `compat::hyper` |
//! | `quinn` | quinn's runtime and sockets, in `compat::quinn` |
//!
//! Code that calls `tokio::spawn`, `tokio::time` or `tokio::net` needs the feature `tokio` as well,
//! and a context that was built `with_tokio`.

#[cfg(any(feature = "tokio-io", feature = "futures-io", feature = "hyper"))]
mod stream;

#[cfg(any(feature = "hyper", feature = "quinn"))]
mod wait;

#[cfg(feature = "hyper")]
pub mod hyper;

#[cfg(feature = "quinn")]
pub mod quinn;

#[cfg(any(feature = "tokio-io", feature = "futures-io", feature = "hyper"))]
pub use stream::{Compat, CompatReader, CompatWriter};
