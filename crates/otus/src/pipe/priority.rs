//! Waiting for priority events.

use std::io;
use std::pin::Pin;
use std::task::Poll;

use super::{Ready, Watcher};
use crate::base::named::operation;

impl Watcher {
    /// Waits until `poll` would report `POLLPRI`, an error or a hang-up: a GPIO line in sysfs has had
    /// an edge, another attribute has changed, or a socket has urgent data. It completes again until
    /// the owner takes the event, which for an attribute is to read it from the start.
    ///
    /// ```no_run
    /// use std::os::unix::fs::FileExt;
    ///
    /// let ctx = otus::IoContext::new()?;
    /// let line = std::fs::File::open("/sys/class/gpio/gpio17/value")?;
    /// let (watcher, mut level) = (otus::pipe::Watcher::new(&ctx, &line)?, [0]);
    /// while line.read_at(&mut level, 0)? == 1 && level != *b"1" {
    ///     ctx.block_on(watcher.priority_event())??;
    /// }
    /// # std::io::Result::Ok(())
    /// ```
    ///
    /// A cancel or a drop has no effect on the descriptor. This does not serve for a file that shows
    /// each event to one `poll` only, as `/proc/mounts` and `/proc/pressure` do.
    pub fn priority_event(&self) -> PriorityEvent {
        let wait = self.object.priority().map(|notice| Ready::new(&notice));
        PriorityEvent { wait: wait.map_err(Some), _watcher: self.clone() }
    }
}

/// The operation of [`Watcher::priority_event`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct PriorityEvent {
    wait: Result<Ready, Option<io::Error>>,
    /// Keeps the descriptor open, which the wait itself does not.
    _watcher: Watcher,
}

operation!(PriorityEvent => io::Result<()>, |this, cx| match &mut this.wait {
    Ok(wait) => Pin::new(wait).poll(cx),
    Err(error) => Poll::Ready(Err(error.take().expect("an operation was polled after it completed"))),
});
