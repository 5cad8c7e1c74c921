//! Ending a connection in good order.

use std::io;

use super::Stream;

/// Shuts the writing side of `stream` down, and discards what it receives until the peer does the
/// same. Closing a socket with input unread resets it, which can destroy the last write.
///
/// A peer can make this wait for ever, so give it a [deadline](crate::FutureExt::cancel_after). A
/// cancel or a drop does what it does to the shutdown, and then only ends the wait.
pub async fn shutdown_and_wait(stream: &impl Stream) -> io::Result<()> {
    stream.shutdown().await?;
    while stream.recv().await?.is_some() {}
    Ok(())
}
