//! A connection that no acceptor accepted.

use std::future::pending;
use std::time::Duration;

use super::activity::Activity;
use super::shutdown::ShutdownSignal;
use super::unwind::first;
use super::{Connection, Control};
use crate::executor::Handle;

/// Runs `serve` in the caller's task, with a [`Connection`] that is draining once `signal` has
/// come. `serve` must itself wait for [`Connection::idle`].
pub(crate) async fn serve_single<S, Served: Future>(
    handle: &Handle,
    stream: S,
    idle_timeout: Option<Duration>,
    signal: ShutdownSignal,
    serve: impl FnOnce(S, Connection<()>) -> Served,
) -> Served::Output {
    let control = Control::new();
    let member = control.register(1, (), Activity::new(handle, idle_timeout));
    let shutdown = async {
        signal.wait().await;
        control.shutdown(Duration::MAX);
        pending().await
    };
    first(shutdown, serve(stream, member.connection.clone())).await
}
