//! Connecting to a local listener that is full, when no event will tell of room.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use crate::driver::Gate;
use crate::executor::Handle;
use crate::time::{Sleep, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(64);

/// Repeats an attempt, ever less often, for as long as it would block.
pub(crate) struct Retry {
    handle: Handle,
    pause: Option<Sleep>,
    next_pause: Duration,
}

impl Retry {
    pub(crate) fn new(handle: &Handle) -> Self {
        Self { handle: handle.clone(), pause: None, next_pause: FIRST_PAUSE }
    }

    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut attempt: impl FnMut(&Handle) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        // The attempts are on Unix sockets and named pipes.
        crate::base::thread::refuse_if_simulated("local sockets or pipes")?;
        loop {
            match &mut self.pause {
                Some(pause) => ready!(Pin::new(pause).poll(cx))?,
                None => ready!(Gate::admit(&self.handle.core, cx))?,
            }
            match attempt(&self.handle) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
            self.pause = Some(sleep(&self.handle, self.next_pause));
            self.next_pause = LONGEST_PAUSE.min(self.next_pause * 2);
        }
    }
}
