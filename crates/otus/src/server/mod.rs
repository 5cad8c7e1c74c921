//! The shape of a server: an [`Acceptor`] gives each connection a task, and keeps count of them. A
//! [`Connector`] keeps an outgoing one up. Both serve it with an `async fn` or a [`ServiceHandler`].
//!
//! ```no_run
//! use otus::{net::TcpListener, server::Acceptor};
//!
//! otus::run(async |io| {
//!     let listener = TcpListener::bind(&io, ([127, 0, 0, 1], 7000).into())?;
//!     let serving = Acceptor::new(listener).serve(async |stream, _connection| {
//!         while let Some(chunk) = stream.recv().await? {
//!             stream.queue(chunk).await?;
//!         }
//!         Ok(())
//!     });
//!     serving.await
//! })?;
//! # std::io::Result::Ok(())
//! ```

mod acceptor;
mod activity;
mod backoff;
mod closing;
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

pub use acceptor::Acceptor;
pub use activity::Busy;
pub use connection::Connection;
pub use connector::Connector;
pub use control::Control;
pub use handler::{Completion, Link, ServiceHandler, TimerId};
pub use listener::Listener;

#[cfg(feature = "hyper")]
pub(crate) use {
    acceptor::SHUTDOWN_TIMEOUT,
    activity::idleness,
    closing::deliver_rest,
    connector::socket_under,
    shutdown::{ShutdownSignal, let_arrivals_in},
    single::serve_single,
    unwind::first,
};
