//! A connection that no acceptor accepted.

use std::io;
use std::time::Duration;

use super::activity::Activity;
use super::connection::Cut;
use super::shutdown::ShutdownSignal;
use super::unwind::first;
use super::{Connection, Control};
use crate::executor::Handle;
use crate::time;

/// Runs `serve` in the caller's task, with a [`Connection`] that is draining once `signal` has
/// come, and fails `shutdown_timeout` later. `serve` must itself wait for [`Connection::idle`].
pub(crate) async fn serve_single<Served: Future<Output = io::Result<()>>>(
    handle: &Handle,
    idle_timeout: Duration,
    signal: ShutdownSignal,
    shutdown_timeout: Duration,
    serve: impl FnOnce(Connection<()>) -> Served,
) -> io::Result<()> {
    let control = Control::new();
    let member = control.register(1, (), Activity::new(handle, Some(idle_timeout)));
    let shutdown = async {
        signal.wait().await;
        control.shutdown(shutdown_timeout);
        time::sleep(handle, shutdown_timeout).await?;
        control.cut_all(Cut::Overdue);
        Err(member.connection.disconnected().await)
    };
    first(shutdown, serve(member.connection.clone())).await
}
