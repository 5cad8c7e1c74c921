//! The end of a connection whose function has succeeded.

use std::io;

use super::unwind::first;
use crate::base::error::is_cancelled;
use crate::driver::is_peers_doing;
use crate::driver::stream::QUIET;
use crate::executor::Handle;
use crate::io::Stream;
use crate::io::ending::{Parting, close_in_stages, progress};

/// Closes in stages, unless `interrupted` ends first. It fails only if bytes may not have arrived.
/// With `is_hurried`, a peer that has everything and has sent nothing more is not waited for.
pub(crate) async fn deliver_rest(
    handle: &Handle,
    stream: &impl Stream,
    is_hurried: impl Fn() -> bool,
    interrupted: impl Future<Output = io::Error>,
) -> io::Result<()> {
    let had_queued = stream.queued() > 0;
    let is_enough = |Parting { progress, quiet, has_discarded }| {
        !progress.is_at_risk && (quiet >= QUIET || !has_discarded && is_hurried())
    };
    let mut was_interrupted = false;
    let interrupted = async {
        let error = interrupted.await;
        was_interrupted = true;
        Err(error)
    };
    let Err(error) = first(close_in_stages(&handle.core, stream, is_enough), interrupted).await
    else {
        return Ok(());
    };
    let is_loss = if was_interrupted || error.kind() == io::ErrorKind::TimedOut {
        let progress = progress(stream);
        stream.queued() > 0 || progress.is_at_risk && progress.unsent.is_some()
    } else {
        !is_cancelled(&error) && (had_queued || !is_peers_doing(&error))
    };
    if is_loss { Err(error) } else { Ok(()) }
}
