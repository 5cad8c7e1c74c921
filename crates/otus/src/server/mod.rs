//! The shape of a server: an [`Acceptor`] gives each connection a task, and keeps count of them. A
//! [`Connector`] keeps an outgoing one up. Both serve it with an `async fn` or a [`ServiceHandler`].
//!
//! ```no_run
//! use otus::io::{ReadStream, WriteStream};
//! use otus::{IoContext, net::TcpListener, server::Acceptor};
//! use std::time::Duration;
//!
//! let ctx = IoContext::new()?;
//! let listener = TcpListener::bind(&ctx, ([127, 0, 0, 1], 7000).into())?;
//! let acceptor = Acceptor::new(listener).idle_timeout(Duration::from_secs(60));
//! ctx.block_on(acceptor.serve(|stream, _connection| async move {
//!     while let Some(chunk) = stream.recv().await? {
//!         stream.write_all(chunk).await?;
//!     }
//!     Ok(())
//! }))??;
//! # std::io::Result::Ok(())
//! ```

mod accepted;
mod acceptor;
mod activity;
mod backoff;
mod connection;
mod connector;
mod control;
mod handler;
mod latch;
mod listener;
mod shutdown;
#[cfg(feature = "hyper")]
mod single;
mod unwind;

pub use accepted::{Accepted, Tracked};
pub use acceptor::Acceptor;
pub use activity::Busy;
pub use connection::Connection;
pub use connector::Connector;
pub use control::Control;
pub use handler::{Completion, Link, ServiceHandler, TimerId};
pub use listener::Listener;

#[cfg(feature = "hyper")]
pub(crate) use {accepted::as_tcp, shutdown::ShutdownSignal, single::serve_single, unwind::first};
