//! Noticing that something a connection waits for makes no progress.

use futures_util::FutureExt;
use otus::{Handle, time};
use std::io;
use std::task::Context;
use std::time::{Duration, Instant};

/// Looks at a count of progress once a period. Brief waits are common, so its timer is left to run
/// out instead of being set for each.
pub(super) struct StallTimer {
    period: Duration,
    watch: Option<Watch>,
}

struct Watch {
    tick: time::Sleep,
    progress: u64,
    since: Instant,
}

impl StallTimer {
    pub(super) fn new(period: Duration) -> Self {
        Self { period: period.max(Duration::from_millis(1)), watch: None }
    }

    /// Whether the task will be woken at the end of a period that has begun.
    #[inline]
    pub(super) fn is_ticking(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        let Some(watch) = &mut self.watch else { return Ok(false) };
        Ok(watch.tick.poll_unpin(cx)?.is_pending())
    }

    /// `progress` is the count while the connection is waiting, and `None` while it is not. At the
    /// end of each period of waiting this gives the time for which the count has stood still.
    #[inline]
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        handle: &Handle,
        progress: Option<u64>,
    ) -> io::Result<Option<Duration>> {
        let mut stalled = None;
        loop {
            if self.is_ticking(cx)? {
                return Ok(stalled);
            }
            let (last, Some(progress)) = (self.watch.take(), progress) else { return Ok(None) };
            let now = time::now(handle);
            let since = last.filter(|last| last.progress == progress).map(|last| last.since);
            stalled = since.map(|since| now - since);
            let tick = time::sleep(handle, self.period);
            self.watch = Some(Watch { tick, progress, since: since.unwrap_or(now) });
        }
    }
}
