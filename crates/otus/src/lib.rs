//! A proactor: you start an operation, the system does it, and a handler gets the result.
//!
//! Your own threads run an [`IoContext`], or one thread owns a [`LocalContext`]. An operation is a
//! future: await it, [`submit`](Executor::submit) it with a callback, or block on it with
//! [`wait_for`](Handle::wait_for). Dropping a read loses no data, and [cancelling](FutureExt) any
//! operation gives its buffer back with the count that moved.
//!
//! ```no_run
//! use otus::net::{TcpListener, TcpStream};
//! use otus::server::Acceptor;
//! use std::io;
//!
//! async fn echo(stream: TcpStream) -> io::Result<()> {
//!     while let Some(chunk) = stream.recv().await? {
//!         stream.queue(chunk).await?;
//!     }
//!     Ok(())
//! }
//!
//! fn main() -> io::Result<()> {
//!     otus::run(async |io| {
//!         let listener = TcpListener::bind(&io, ([127, 0, 0, 1], 7000).into())?;
//!         Acceptor::new(listener).serve(|stream, _client| echo(stream)).await
//!     })
//! }
//! ```
//!
//! # Features
//!
//! Only `tokio-budget` is on by default.
//!
//! | Feature | Gives |
//! |---|---|
//! | `tls` | The module `tls`, on rustls and aws-lc |
//! | `tls-ring` | The same on *ring*, for targets that aws-lc does not build for |
//! | `hyper` | `compat::hyper`: a server for any tower service, and a client |
//! | `tokio` | `Builder::with_tokio`, with which jobs can use tokio's timers, sockets and `spawn` |
//! | `axum`, `tonic` | `hyper`, and what those crates' own servers give a request; a tonic channel |
//! | `tower-http` | `hyper`, and `compat::hyper::serve_dir`: that crate's `ServeDir` on Otus's files |
//! | `quinn` | `tls`, and `compat::quinn`: QUIC endpoints |
//! | `tokio-io`, `futures-io` | Those crates' `AsyncRead` and `AsyncWrite`, on `compat::Compat` |
//! | `tokio-budget` | tokio's futures go on inside a `block_on` that is called from a tokio task |
//! | `stackful` | The module `stackful`: coroutines with stacks of their own |
//! | `sim` | The module `sim`: hosts, a network, disks and time that replay from a seed |
//! | `tracing` | A span for each handler and task |

// Each module imports only from those above it.
mod base;

pub mod buf;

mod scheduler;

mod driver;

mod executor;

mod context;

pub mod sync;

pub mod scope;

pub mod time;

pub mod io;

pub mod group;

pub mod blocking;

#[cfg(feature = "stackful")]
pub mod stackful;

pub mod net;

pub mod fs;

pub mod pipe;

pub mod serial;

pub mod signal;

pub mod process;

pub mod server;

#[cfg(feature = "_tls")]
pub mod tls;

pub mod compat;

#[cfg(feature = "sim")]
pub mod sim;

pub use base::error::{CancelReason, cancel_reason, cancelled_error, is_cancelled};
pub use base::job::Job;
pub use base::token::CancelToken;
pub use context::*;
pub use driver::{Backend, ParseBackendError};
pub use executor::*;
pub use scheduler::Priority;
pub use scheduler::task::TaskError;
pub use scope::FutureExt;
